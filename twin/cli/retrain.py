"""The command `twin retrain`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from twin.cli import console
from twin.cli.options import Json, SiteFolder, open_site

if TYPE_CHECKING:
    from twin.registry.provenance import Comparison


def retrain(
    site: SiteFolder,
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE...]", help="Without any, the site's archive is used.")
    ] = None,
    background: Annotated[
        bool, Option("--background", help="At the lowest priority, on one thread.")
    ] = False,
    if_due: Annotated[
        bool, Option("--if-due", help="Only if the site's [retrain] table calls for it.")
    ] = False,
    json: Json = False,
) -> None:
    """Update the model and the predictors from recent records, if that makes them better."""
    from twin.util.state_codec import to_tagged

    if background:
        from twin.cli.background import lower_priority

        lower_priority()
    from twin.jobs.retrain import retrain
    from twin.registry.registry import ModelRegistry

    opened = open_site(site)
    with console.progress() as progress:
        result = retrain(opened, files or (), progress, if_due)
    in_use = ModelRegistry(opened.folder).current
    if json:
        console.as_json(
            {"promoted": result.promoted, "version": in_use}
            | to_tagged(result)
            | {"contests": [comparison.model_dump() for comparison in result.comparisons]}
        )
    else:
        show_comparisons(result.comparisons)
        if result.factors:
            console.table(
                ("Parameter", "Factor"), [(name, f"{factor:.3f}") for name, factor in result.factors.items()]
            )
            console.out.print()
        verdict = f"Promoted version {in_use}." if result.promoted else "Nothing is promoted."
        console.out.print(f"{verdict} {result.reason}", style="bold")
        if result.candidate and not result.promoted:
            console.out.print(f"The candidate is kept as version {result.candidate}.")
        if result.alarm:
            console.out.print(f"Structural change: {result.alarm}", style="bold red")
        console.notes(result.notes)
    raise Exit(1 if result.outcome == "failed" else 0)


def show_comparisons(comparisons: Iterable["Comparison"]) -> None:
    """Prints the comparisons of two versions as a table, if there are any."""
    rows = [
        (
            f"{'Simulated' if comparison.is_simulated else 'Measured'}: {comparison.name}",
            *(
                f"{error:.1%}" if comparison.is_relative else f"{1000 * error:.3g} mm"
                for error in (comparison.current_m, comparison.candidate_m)
            ),
            f"{comparison.change:+.1%}",
        )
        for comparison in comparisons
    ]
    if rows:
        console.table(("RMS error", "Before", "After", "Change"), rows)
        console.out.print()
