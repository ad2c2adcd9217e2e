"""The command `twin check`."""

from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from twin.cli import console
from twin.cli.options import Json, SiteFolder, open_site

if TYPE_CHECKING:
    from streams.timing.sampling_summary import ChannelSummary


def check(
    site: SiteFolder,
    files: Annotated[list[Path] | None, Argument(metavar="[FILE...]")] = None,
    json: Json = False,
) -> None:
    """Validate the site, and any files against it."""
    from twin.jobs.check import check
    from twin.util.formatting import counted
    from twin.util.state_codec import to_tagged

    loaded = open_site(site)
    checked = check(loaded, files or ())
    if json:
        return console.as_json(to_tagged(checked))
    sensors = counted(len(loaded.sensors), "sensor")
    console.out.print(f"{loaded.path} is valid: {sensors}, {checked.series} series to estimate.")
    if checked.predictors:
        console.out.print(f"Predictors, version {checked.version}: {', '.join(checked.predictors)}.")
    if checked.modes:
        modes = ", ".join(f"{mode.frequency_hz:#.3g} {mode.kind}" for mode in checked.modes)
        console.out.print(
            f"The deck is {checked.deck_length_m:,.0f} m long. Its lowest modes, in Hz: {modes}."
        )
    if checked.drawing:
        console.out.print(f"Drew the structure, its sensors and its modes in {checked.drawing}.")
    if checked.channels:
        headings = ("Sensor", "", "Samples", "Hz", "Drift, ppm", "Jitter, ms", "From, UTC", "To")
        console.table(headings, _sampling_rows(checked.channels))
    if checked.gigabytes_a_day is not None:
        console.out.print(f"At these rates twin run would store {checked.gigabytes_a_day:.2g} GB a day.")
    if checked.fit:
        console.out.print(checked.fit.message, style="yellow" if checked.fit.verdict == "poor" else None)
    return console.notes(checked.notes)


def _sampling_rows(channels: list["ChannelSummary"]) -> list[tuple[str, ...]]:
    """The channels of a sensor share a row where they were sampled alike."""
    groups = groupby(channels, lambda channel: (channel.name.rpartition(".")[0], _sampling_cells(channel)))
    return [
        (sensor, " ".join(channel.name.rpartition(".")[2] for channel in group), *cells)
        for (sensor, cells), group in groups
    ]


def _sampling_cells(channel: "ChannelSummary") -> tuple[str, ...]:
    first_day, start = channel.start.removesuffix("Z").split("T")
    last_day, end = channel.end.removesuffix("Z").split("T")
    return (
        f"{channel.samples:,}",
        f"{channel.rate_hz:.3g}" if channel.rate_hz else "",
        f"{round(channel.drift_ppm or 0)}",
        f"{1000 * (channel.jitter_s or 0):.1f}",
        f"{first_day} {start}",
        end if last_day == first_day else f"{last_day} {end}",
    )
