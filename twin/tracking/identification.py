"""Identifies the modes in a site's recordings, and names their shapes by channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np

from fem.identification.automated_ssi import MOST_CHANNELS, Identification, identify
from fem.identification.stabilisation import Mode
from streams.block import Floats
from streams.timing.grid import Grid
from streams.timing.whole_record import aligned_runs, consecutive_rows
from twin.config.channels import Channel
from twin.config.site import Site
from twin.errors import SiteError
from twin.site.ambient_records import channel_groups, own_grid
from twin.site.recordings import Recordings
from twin.util.formatting import listed
from twin.util.progress import Progress

# Tracking and updating use only the lowest modes, and only those whose channels move in phase, as a model's
# do. Higher modes say more about the mesh and single members than about the bridge.
MOST_MODES = 20
LEAST_COLLINEARITY = 0.8


@dataclass(frozen=True)
class IdentifiedMode:
    """One identified mode, with its shape by the names of the channels."""

    TAG: ClassVar[str] = "IdentifiedMode"
    frequency_hz: Annotated[float, "frequency_hz"]
    frequency_std_hz: Annotated[float, "frequency_std_hz"]
    damping_ratio: Annotated[float, "damping_ratio"]
    damping_std: Annotated[float, "damping_std"]
    collinearity: Annotated[float, "collinearity"]
    shape: Annotated[dict[str, float], "shape"]  # by channel, 1 at its largest
    shape_std: Annotated[dict[str, float], "shape_std"]


@dataclass(frozen=True)
class Identified:
    """The modes of some recordings, with the channels that were used and those that were ignored."""

    TAG: ClassVar[str] = "Identified"
    modes: Annotated[list[IdentifiedMode], "modes"]
    channels: Annotated[list[str], "channels"]
    ignored: Annotated[list[str], "ignored"]
    duration_s: Annotated[float, "duration_s"]
    notes: Annotated[list[str], "notes"]


def identify_recordings(
    site: Site,
    files: Sequence[Path],
    sensors: Sequence[str],
    band_hz: tuple[float, float],
    progress: Progress,
) -> tuple[Identified, Identification]:
    """Returns the modes by channel name, and the identification itself, which has the diagrams."""
    recordings = Recordings(site, files, need_date=False)
    names = [channel.name for channel in _recorded_channels(site, recordings, sensors, files[0])]
    grid = own_grid(recordings, names)
    progress("Identifying modes", None)
    identification = identify(
        lambda: consecutive_rows(aligned_runs(recordings.slices(), names, grid), grid),
        1 / grid.step_s,
        band_hz,
    )
    if not identification.diagrams:
        raise SiteError(f"{files[0]}: {_why_no_result(identification, names, grid, band_hz)}")

    ignored = [name for name, used in zip(names, identification.used, strict=True) if not used]
    notes = list(recordings.notes)
    if ignored:
        notes.append(f"Ignored, being dead, often missing or showing none of the modes: {listed(ignored)}.")
    if not identification.modes:
        notes.append(
            "No mode stands out from the noise. Try a longer record, or one with more wind or traffic."
        )
    modes = [_named(mode, names) for mode in identification.modes]
    used_names = [name for name in names if name not in ignored]
    return Identified(modes, used_names, ignored, identification.duration_s, notes), identification


def _recorded_channels(
    site: Site, recordings: Recordings, sensors: Sequence[str], path: Path
) -> list[Channel]:
    """Chooses the recorded channels to use, which must all measure one quantity."""
    held = (
        [channel for channel in group if channel.name in recordings.sampling]
        for group in channel_groups(site, sensors)
    )
    groups = [group for group in held if group]
    if absent := set(sensors) - {channel.sensor for group in groups for channel in group}:
        raise SiteError(
            f"{path} has no motion or strain from a sensor named '{min(absent)}'. Check --sensor."
        )
    if not groups:
        raise SiteError(
            f"{path} has no acceleration, displacement or strain to find modes in. Give other files."
        )
    if sensors and len(groups) > 1:
        raise SiteError(
            "--sensor must name sensors that measure one thing: acceleration, position or strain."
        )
    if len(groups[0]) > MOST_CHANNELS:
        raise SiteError(f"{path} has over {MOST_CHANNELS} channels, the limit. Choose some with --sensor.")
    return groups[0]


def _why_no_result(
    identification: Identification, names: list[str], grid: Grid, band_hz: tuple[float, float]
) -> str:
    if not identification.used.any():
        return f"every channel is empty or stuck at one value ({listed(names)}). Give other files."
    return (
        f"{identification.duration_s:.0f} s at {1 / grid.step_s:.3g} Hz, with all channels reading at once, "
        f"is too little to show modes from {band_hz[0]:g} to {band_hz[1]:g} Hz. Give a longer record "
        "without gaps, sampled at least three times a period, or choose sensors with --sensor."
    )


def _named(mode: Mode, names: list[str]) -> IdentifiedMode:
    def by_channel(values: Floats) -> dict[str, float]:
        return {name: float(value) for name, value in zip(names, values, strict=True) if np.isfinite(value)}

    return IdentifiedMode(
        mode.frequency_hz,
        mode.frequency_std_hz,
        mode.damping_ratio,
        mode.damping_std,
        mode.collinearity,
        by_channel(mode.shape),
        by_channel(mode.shape_std),
    )
