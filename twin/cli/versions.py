"""The command `twin versions` and its subcommands."""

import getpass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from twin.cli import console
from twin.cli.options import Json, SiteFolder, open_site
from twin.cli.retrain import show_comparisons

if TYPE_CHECKING:
    from twin.registry.provenance import Span
    from twin.retraining.versions import Version

app = Typer(help="List, compare, promote, pin and roll back the site's predictors.", no_args_is_help=True)

Number = Annotated[str, Argument(metavar="VERSION")]
NumberOrCurrent = Annotated[str | None, Argument(metavar="[VERSION]", help="By default, the one in use.")]
By = Annotated[str, Option(default_factory=lambda: _login(), show_default=False, help="Who does it.")]
Note = Annotated[str, Option(help="Why, for the history.")]


@app.command("list")
def list_(site: SiteFolder, json: Json = False) -> None:
    """Every version, and why it was promoted or not."""
    from twin.retraining.versions import list_versions

    versions = list_versions(open_site(site))
    if json:
        return console.as_json({"versions": [_as_json(version) for version in versions]})
    rows = (
        (version.version, _state(version), _date(version.created_ns), version.made_by, version.reason)
        for version in versions
    )
    return console.table(("Version", "", "Made, UTC", "By", "Verdict"), rows)


@app.command()
def history(site: SiteFolder, json: Json = False) -> None:
    """Every pass, promotion, pin and rollback."""
    from twin.registry.registry import ModelRegistry

    events = ModelRegistry(open_site(site).folder).history()
    if json:
        return console.as_json({"events": [event.model_dump() for event in events]})
    rows = ((_date(event.time_ns), event.event, event.version, event.by, event.reason) for event in events)
    return console.table(("Time, UTC", "Event", "Version", "By", "Reason"), rows)


@app.command()
def compare(site: SiteFolder, version: Number, other: NumberOrCurrent = None, json: Json = False) -> None:
    """Two versions side by side: their data, FE parameters and scores."""
    from twin.retraining.versions import describe

    opened = open_site(site)
    pair = [describe(opened, version), describe(opened, other)]
    if json:
        return console.as_json({"versions": [_as_json(described) for described in pair]})
    columns = [_facts(described) for described in pair]
    names = dict.fromkeys(name for column in columns for name in column)
    console.table(
        ("", *(described.version for described in pair)),
        ((name, *(column.get(name, "") for column in columns)) for name in names),
    )
    for described in pair:
        if not described.provenance.comparisons:
            continue
        console.out.print(
            f"\nOn held-out records, from {described.provenance.parent or 'none'} to {described.version}:"
        )
        show_comparisons(described.provenance.comparisons)
    return None


@app.command()
def promote(site: SiteFolder, version: Number, by: By, note: Note = "") -> None:
    """Put a version in use, even if retraining rejected it. A running service follows."""
    from twin.retraining.versions import promote

    console.out.print(f"Version {promote(open_site(site), version, by, note)} is in use.")


@app.command()
def rollback(site: SiteFolder, by: By, note: Note = "") -> None:
    """Go back to the version that was in use before."""
    from twin.retraining.versions import roll_back

    version = roll_back(open_site(site), by, note)
    console.out.print(f"Version {version} is in use. To keep it through retraining: twin versions pin {site}")


@app.command()
def pin(site: SiteFolder, by: By, version: NumberOrCurrent = None, note: Note = "") -> None:
    """Keep a version in use, whatever retraining finds."""
    from twin.retraining.versions import pin

    console.out.print(f"Version {pin(open_site(site), version, by, note)} is in use, and pinned.")


@app.command()
def unpin(site: SiteFolder, by: By, note: Note = "") -> None:
    """Let retraining promote again."""
    from twin.retraining.versions import unpin

    unpin(open_site(site), by, note)
    console.out.print("No version is pinned.")


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""


def _as_json(version: "Version") -> dict[str, object]:
    from twin.util.state_codec import to_tagged

    return to_tagged(version) | {"provenance": version.provenance.model_dump()}


def _state(version: "Version") -> str:
    return "pinned" if version.is_pinned else "in use" if version.is_current else ""


def _date(time_ns: int) -> str:
    return f"{datetime.fromtimestamp(time_ns // 10**9, UTC):%Y-%m-%d %H:%M}" if time_ns else ""


def _period(span: "Span | None") -> str:
    return f"{_date(span.start_ns)} to {_date(span.end_ns)}" if span else ""


def _facts(version: "Version") -> dict[str, str]:
    """One version's column of `twin versions compare`, by the rows' headings."""
    provenance = version.provenance
    return {
        "State": version.damage or _state(version),
        "Made, UTC": _date(version.created_ns),
        "By": version.made_by,
        "From version": provenance.parent,
        "Records": ", ".join(provenance.sources[:3]) + " ..." * (len(provenance.sources) > 3),
        "Learned from": _period(provenance.learned),
        "Held out": _period(provenance.held_out),
        "Gap alarm's BNN from": version.accepted_from,
        **{name: f"× {factor:.3f}" for name, factor in version.factors.items()},
        **{
            f"{name}, held-out RMSE": f"{1000 * rmse_m:.2f} mm"
            for name, rmse_m in version.held_out_rmse_m.items()
        },
    }
