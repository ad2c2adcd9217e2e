"""The command `twin score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from fem.simulation.scenarios import SCENARIOS
from twin.cli import console
from twin.cli.options import Json, Out, SiteFolder, open_site

if TYPE_CHECKING:
    from twin.scoring.score_table import ScoreTable


def score(
    site: SiteFolder,
    out: Out,
    files: Annotated[
        list[Path] | None,
        Argument(
            metavar="[FILE...]", help="Folders from twin simulate, or recordings. By default, fresh records."
        ),
    ] = None,
    method: Annotated[
        list[str] | None,
        Option(
            metavar="NAME,...",
            help="fused, filter, fused-accelerometers, filter-accelerometers; gnss-modes, gnss-regression, "
            "kalman, fir; mha-bilstm, lstm, gru, transformer, bnn, mfnn-SHAPE.",
        ),
    ] = None,
    against: Annotated[
        str | None,
        Option(metavar="SENSOR", help="For recordings: the sensor to withhold, or each for all in turn."),
    ] = None,
    scenario: Annotated[
        list[str] | None, Option(metavar="NAME,...", help="By default storm, earthquake and mixed.")
    ] = None,
    records: Annotated[int | None, Option(min=1, max=100, help="Of each scenario; by default 10.")] = None,
    minutes: Annotated[float | None, Option(min=1.1, max=120, help="Of each record; by default 10.")] = None,
    seed: Annotated[int | None, Option(min=0, max=2**31, help="Of the first storm; by default 101.")] = None,
    bridges: Annotated[
        int | None, Option(min=1, max=100, help="How many bridges make the records; by default 5.")
    ] = None,
    training_records: Annotated[
        int, Option(min=1, max=100, help="For the sequence networks. The paper has one.")
    ] = 1,
    thoroughness: Annotated[float, Option(min=0.0001, max=20, help="Scales the methods' training.")] = 1,
    json: Json = False,
) -> None:
    """Score the product, the papers' networks and classical baselines on the same records."""
    from twin.jobs.score import Files, score
    from twin.scoring.record_sources import Simulation
    from twin.scoring.score_table import COLUMNS
    from twin.scoring.withheld import WITHHELD_COLUMNS

    named = [name.strip().lower() for entry in scenario or () for name in entry.split(",")]
    if unknown := set(named) - set(SCENARIOS):
        raise BadParameter(f"There is no scenario '{min(unknown)}'. Use {', '.join(SCENARIOS)}.")
    scenarios = [name for name in SCENARIOS if name in named] or None
    asked = {"scenarios": scenarios, "records": records, "minutes": minutes, "seed": seed, "bridges": bridges}
    given: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
    if files and given:
        raise BadParameter(
            "--scenario, --records, --minutes, --seed and --bridges are for fresh records, not files."
        )
    if against and not files:
        raise BadParameter("--against needs the recordings: twin score SITE FILE... --against SENSOR")

    opened, source = open_site(site), Files(files, against) if files else Simulation(**given)
    out.mkdir(parents=True, exist_ok=True)  # before the long work, in case it cannot be made
    with console.progress() as progress:
        result = score(opened, source, method or (), training_records, thoroughness, progress)
    result.write(out)
    if json:
        summary = {"simulated": result.is_simulated, "training_s": result.training_s, "notes": result.notes}
        scores = [dict(zip(COLUMNS, line, strict=True)) for line in result.lines]
        withheld = [dict(zip(WITHHELD_COLUMNS, line, strict=True)) for line in result.withheld]
        return console.as_json(summary | {"scores": scores, "withheld": withheld})
    _print_tables(result)
    console.notes(result.notes)
    return console.out.print(f"Wrote {out / 'scores.csv'} and {out / 'scores.html'}")


def _print_tables(result: "ScoreTable") -> None:
    if rows := result.withheld_table:
        console.out.print("Withheld, and predicted from the other sensors", style="bold")
        console.table(rows[0], rows[1:])
        console.out.print()
    for kind in result.scores:
        for part, title in (("whole", "whole, RMSE in mm"), ("dynamic", "dynamic part, RMSE in mm")):
            if rows := result.table(kind, part):
                console.out.print(
                    f"{kind.capitalize()}{' (simulated)' * result.is_simulated}: {title}", style="bold"
                )
                console.table(rows[0], rows[1:])
                console.out.print()
