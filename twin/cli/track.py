"""The command `twin track`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from twin.cli import console
from twin.cli.options import Json, SiteFolder, open_tracked_site


def track(
    site: SiteFolder,
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE...]", help="Recordings. By default, what is new in the store."),
    ] = None,
    frequencies: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A table of modes identified elsewhere, with a column in Hz for each."),
    ] = None,
    every_hour: Annotated[bool, Option("--every-hour", help="Take over 30 days of backlog at once.")] = False,
    json: Json = False,
) -> None:
    """Follow the bridge's modes through time, and check them for structural change."""
    from twin.jobs.track import track, track_frequencies
    from twin.util.state_codec import to_tagged

    with console.progress() as progress:
        if frequencies:  # A shell turns `--frequencies *.csv` into one option and further arguments.
            tracked = track_frequencies(open_tracked_site(site), [*frequencies, *(files or ())], progress)
        else:
            tracked = track(open_tracked_site(site), files or (), progress, every_hour=every_hour)
    alarm = tracked.standing.alarm
    if json:
        modes = [to_tagged(frequency) for frequency in tracked.frequencies]
        result = {
            "windows": tracked.windows,
            "modes": modes,
            "alarm": alarm and to_tagged(alarm),
            "notes": tracked.notes,
        }
        return console.as_json(result)
    console.out.print(f"New windows: {tracked.windows}.")
    if tracked.frequencies:
        console.out.print("Frequencies are corrected for the weather. Each ± is one standard deviation.")
        rows = [
            (
                frequency.mode,
                f"{frequency.frequency_hz:.4f} ± {frequency.std_hz:.4f}",
                f"{100 * (frequency.frequency_hz / frequency.baseline_hz - 1):+z.2f}"
                if frequency.baseline_hz
                else "",
            )
            for frequency in tracked.frequencies
        ]
        console.table(("Mode", "Frequency, Hz", "From the baseline, %"), rows)
    if alarm:
        console.out.print(f"Structural change ({alarm.level}). {alarm.message}", style="red")
    else:
        console.out.print("No structural-change alarm stands.")
    if reason := tracked.standing.unarmed_reason:
        console.out.print(f"The alarm is not armed. {reason}", style="yellow")
    return console.notes(tracked.notes)
