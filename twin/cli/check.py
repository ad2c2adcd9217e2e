from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument

from twin import console
from twin.cli.options import Json, SiteFolder, open_site


def check(
    site: SiteFolder,
    files: Annotated[list[Path] | None, Argument(metavar="[FILE...]")] = None,
    json: Json = False,
) -> None:
    """Validate the site, and any files against it."""
    from twin.jobs.check import check

    loaded = open_site(site)
    checked = check(loaded, files or ())
    if json:
        return console.as_json(asdict(checked))
    console.out.print(
        f"{loaded.path} is valid: {len(loaded.sensors)} sensors, {checked.series} series to estimate."
    )
    if checked.predictors:
        console.out.print(f"Predictors, version {checked.version}: {', '.join(checked.predictors)}.")
    if checked.drawing:
        console.out.print(f"Drew the structure, its sensors and its modes in {checked.drawing}.")
    if checked.channels:
        rows = [
            (
                each.name,
                f"{each.samples:,}",
                f"{each.rate_hz or 0:.3g}",
                f"{round(each.drift_ppm or 0)}",
                f"{1000 * (each.jitter_s or 0):.1f}",
                each.start.removesuffix("Z"),
                each.end.removesuffix("Z"),
            )
            for each in checked.channels
        ]
        console.table(("Channel", "Samples", "Hz", "ppm", "Jitter, ms", "From, UTC", "To"), rows)
    if checked.gigabytes_a_day is not None:
        console.out.print(f"At these rates twin run would store {checked.gigabytes_a_day:.2g} GB a day.")
    return console.notes(checked.notes)
