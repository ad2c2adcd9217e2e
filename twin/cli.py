"""The `twin` command. Each command parses, calls one job and prints.

Jobs are imported inside the commands, so that `twin --help` waits for no numerical library.
"""

import contextlib
import sys
import threading
import time
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fem.scenarios import ScenarioName
from twin import console
from twin.errors import USER_ERRORS

if TYPE_CHECKING:
    from twin.lessons import Trained
    from twin.results import Estimates
    from twin.site import Site

app = typer.Typer(
    help="A streaming digital twin for bridges: displacement with honest error bars.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

SiteFolder = Annotated[Path, Argument(metavar="SITE", help="The folder with site.toml.")]
Files = Annotated[list[Path], Argument(metavar="FILE...", help="Recordings, or folders of them.")]
Out = Annotated[Path, Option(help="The folder to write to.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int, Option(min=0, max=2**31)]
Moment = Annotated[datetime | None, Option(parser=datetime.fromisoformat, metavar="TIME", help="ISO 8601.")]


def main() -> None:
    console.escape_what_cannot_be_encoded()
    try:
        app()
    except USER_ERRORS as error:
        console.err.print(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        console.err.print(f"Error: {error}. Check the path, its permissions and the room on its disk.")
        sys.exit(2)


def _site(folder: Path) -> "Site":
    from twin.site_file import load_site

    return load_site(folder)


@app.command()
def demo(
    minutes: Annotated[float, Option(min=1.5, max=60, help="How long the storm lasts.")] = 5,
    speed: Annotated[float, Option(min=0.5, max=1000, help="Times real time.")] = 10,
    seed: Seed = 0,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    out: Out = Path("twin-demo"),
) -> None:
    """Play a simulated storm on the Sutong example, with the live page."""
    from twin.jobs.demo import Storm, demo_site, play
    from twin.report.wording import interval, millimetres, moment
    from twin.results import Series
    from twin.web import LiveFeed, serve

    site = demo_site()
    feed = LiveFeed(site.name, {point.name: point.at for point in site.points}, simulated=True)
    shown_ns = 0

    def show(estimates: "Estimates") -> None:
        nonlocal shown_ns
        if (time_ns := int(estimates.time_ns[-1])) >= shown_ns + 30e9:
            shown_ns, column = time_ns, estimates.series.index(Series("deck-4-left", "z"))
            value_m, std_m = estimates.value_m[-1, column], estimates.std_m[-1, column]
            figure = f"{millimetres(value_m, std_m)} mm (95 %: {interval(value_m, std_m)})"
            console.out.print(f"{moment(time_ns)}  midspan displacement in z: {figure}")

    with serve(feed, port) as url:
        console.out.print(f"A simulated storm on the Sutong example. Watch it at {url}", style="bold")
        figures = play(site, Storm(minutes, seed, speed), feed, out, show)
        console.out.print("\nError against the simulated truth, after the first minute:", style="bold")
        console.table(("", ""), figures)
        console.out.print(f"\nThe report is {out / 'report.html'}")
        if sys.stdout.isatty():
            with contextlib.suppress(KeyboardInterrupt):
                console.out.print(f"The page stays up at {url} until Ctrl-C.")
                threading.Event().wait()
        else:
            time.sleep(1)  # an open page learns that the record has ended


@app.command()
def init(site: SiteFolder, example: Annotated[str | None, Option(help="sutong")] = None) -> None:
    """Start a site, from an example or from a site file to fill in."""
    from twin.jobs.init import init

    path = init(site, example)
    console.out.print(
        f"Wrote {path}. "
        + (f"Try: twin simulate {site} --out storm" if example else "Describe your sensors in it.")
    )


@app.command()
def check(
    site: SiteFolder,
    files: Annotated[list[Path] | None, Argument(metavar="[FILE...]")] = None,
    json: Json = False,
) -> None:
    """Validate the site, and any files against it."""
    from twin.jobs.check import check

    loaded = _site(site)
    checked = check(loaded, files or ())
    if json:
        return console.as_json(asdict(checked))
    console.out.print(
        f"{loaded.path} is valid: {len(loaded.sensors)} sensors, {checked.series} series to estimate."
    )
    if checked.predictors:
        console.out.print(f"Predictors, version {checked.version}: {', '.join(checked.predictors)}.")
    if checked.channels:
        rows = [
            (each.name, f"{each.samples:,}", f"{each.rate_hz or 0:.3g}", each.start, each.end)
            for each in checked.channels
        ]
        console.table(("Channel", "Samples", "Hz", "From", "To"), rows)
    return console.notes(checked.notes)


@app.command()
def simulate(
    site: SiteFolder,
    out: Out,
    scenario: Annotated[ScenarioName, Option(case_sensitive=False)] = "storm",
    minutes: Annotated[float, Option(min=0.01, max=100_000)] = 10,
    seed: Seed = 0,
    bridge_seed: Annotated[
        int, Option(min=0, max=2**31, help="Picks how the bridge differs from the twin.")
    ] = 0,
) -> None:
    """Simulate the site's sensors, and the true displacement."""
    from twin.jobs.simulate import simulate

    with console.progress() as progress:
        simulate(_site(site), scenario, minutes, seed, out, bridge_seed, progress)
    console.out.print(f"Wrote {out / 'sensors'} and {out / 'truth.parquet'} (simulated).")


@app.command()
def commission(
    site: SiteFolder,
    thoroughness: Annotated[float, Option(min=0.01, max=20, help="Scales simulation and training.")] = 1,
    json: Json = False,
) -> None:
    """Solve the FE model, simulate it and train the predictors."""
    from twin.jobs.commission import commission

    with console.progress() as progress:
        trained = commission(_site(site), thoroughness, progress)
    _show_trained(trained, json)


@app.command()
def train(site: SiteFolder, files: Files, json: Json = False) -> None:
    """Learn predictors from records that include GNSS or displacement sensors."""
    from twin.jobs.train import train

    with console.progress() as progress:
        trained = train(_site(site), files, progress)
    _show_trained(trained, json)


def _show_trained(trained: "Trained", json: bool) -> None:
    errors_m = {each.name: each.held_out_rmse_m for each in trained.predictors}
    if json:
        return console.as_json(
            {"version": trained.version, "held_out_rmse_m": errors_m, "notes": trained.notes}
        )
    console.out.print(f"Stored predictors, version {trained.version}.")
    console.table(
        ("Predictor", "Held-out RMSE"), [(name, f"{1000 * error:.2f} mm") for name, error in errors_m.items()]
    )
    return console.notes(trained.notes)


@app.command()
def zero(
    site: SiteFolder,
    files: Files,
    start: Moment = None,
    end: Moment = None,
    sensor: Annotated[list[str] | None, Option(help="Set only this sensor, after it was replaced.")] = None,
    json: Json = False,
) -> None:
    """Set the zeros of GNSS and strain from a calm period."""
    from twin.jobs.zero import zero

    loaded = _site(site)
    zeroed = zero(loaded, files, start, end, sensor or ())
    if json:
        return console.as_json(asdict(zeroed))
    console.out.print(f"Wrote these zeros to {loaded.path}, each in its sensor's unit:")
    console.table(("", ""), [(name, f"{value:.12g}") for name, value in zeroed.zeros.items()])
    return console.notes(zeroed.notes)


@app.command()
def replay(site: SiteFolder, files: Files, out: Out, json: Json = False) -> None:
    """Estimate displacement from recorded files."""
    from twin.jobs.replay import replay

    with console.progress() as progress:
        replayed = replay(_site(site), files, out, progress)
    if json:
        return console.as_json(asdict(replayed))
    console.out.print(
        f"Wrote {replayed.estimates:,} estimates, {replayed.alarms} alarms and a report to {out}"
    )
    return console.notes(replayed.notes)
