"""A user's recordings as loads: the wind at the site's anemometers, and the ground in an earthquake."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fem.errors import StructureError
from fem.loads.ground import GroundRecord
from fem.loads.measured_wind import MEAN_OVER_S, Mast, WindRecord
from fem.modal import Floats, ModalModel
from streams.block import SECOND_NS, Times, concatenate
from streams.errors import RecordingError
from streams.readers import ReadOptions, Recording, open_undated
from streams.units import ACCELERATION, to_si
from twin.config.sensor_kinds import AXES
from twin.config.site import Site
from twin.errors import SiteError
from twin.simulation.records import position_m
from twin.site.recordings import Recordings
from twin.util.formatting import listed

_LONGEST_SHAKING_S = 3600


def read_wind(site: Site, bridge: ModalModel, paths: Sequence[Path], needed_s: float = np.inf) -> WindRecord:
    """Reads the wind at the site's anemometers, as `twin replay` would, and no further than `needed_s`."""
    channels = {channel.name: channel for channel in site.wind_channels}
    if not channels:
        raise SiteError(
            f'{site.path} has no sensor of kind = "anemometer". Add one that names the columns and the unit '
            f"of {paths[0]}."
        )
    samples: dict[str, list[tuple[Times, Floats]]] = defaultdict(list)
    across_ns: list[int] = []  # the start of each block of wind across the deck, which sets the record's span
    for blocks in Recordings(site, paths).slices():
        for block in blocks:
            for name, values in zip(block.channels, block.values.T, strict=True):
                if name in channels and (known := np.isfinite(values)).any():
                    samples[name].append((block.time_ns[known], values[known]))
                    if channels[name].component == "y":
                        across_ns.append(int(block.time_ns[known].min()))
        if across_ns and (max(across_ns) - min(across_ns)) / SECOND_NS > needed_s + MEAN_OVER_S:
            break

    start_s, masts = min(across_ns, default=0) // SECOND_NS, []
    for name, pieces in samples.items():
        time_ns, values = map(np.concatenate, zip(*pieces, strict=True))
        time_ns, first_rows = np.unique(time_ns, return_index=True)
        if len(first_rows) > 1:
            at_m, axis = position_m(site, bridge, channels[name].place), AXES.index(channels[name].component)
            masts.append(Mast(at_m, axis, (time_ns - start_s * SECOND_NS) / SECOND_NS, values[first_rows]))
    try:
        return WindRecord(start_s, tuple(masts))
    except StructureError as error:
        raise RecordingError(f"{listed(paths)}: {error}.") from error


def read_ground(sources: Mapping[str, str], unit: str | None = None) -> GroundRecord:
    """Reads a ground motion, from a FILE or a FILE#COLUMN for any of x, y and z.

    The first samples of all are taken to coincide. `unit` is for files that state none.
    """
    series = {AXES.index(axis): _acceleration(source, unit) for axis, source in sources.items()}
    step_s = min(float(np.median(np.diff(time_s))) for time_s, _ in series.values())
    common_s = np.arange(round(max(time_s[-1] for time_s, _ in series.values()) / step_s) + 1) * step_s
    common_s = common_s.round(9)  # as the stamps are, or the last sample may fall outside
    acceleration = np.zeros((len(common_s), 3))
    for axis, (time_s, values) in series.items():
        # The ground ends at rest, so a mean is the instrument's bias, or gravity.
        acceleration[:, axis] = np.interp(common_s, time_s, values - values.mean(), right=0)
    try:
        return GroundRecord(step_s, acceleration)
    except StructureError as error:
        raise RecordingError(f"{listed(sources.values())}: {error}.") from error


def _acceleration(source: str, unit: str | None) -> tuple[Floats, Floats]:
    """The times (s, from the first sample) and the accelerations (m/s²) of a FILE or a FILE#COLUMN."""
    path, column = source, ""
    if "#" in source and not Path(source).exists():
        path, _, column = source.rpartition("#")
    recording, undated = open_undated(Path(path), ReadOptions())
    if undated and undated.lacks == "time":
        raise RecordingError(f"{path}: it has no times. Add a column of seconds, headed 'time'.")
    column = _chosen_column(recording, path, column)
    stated = recording.unit(column) or unit
    if not (scale := to_si(stated or "", ACCELERATION)):
        problem = f"is in {stated}, which is no acceleration" if stated else "has no unit. Give --ground-unit"
        raise RecordingError(f"{path}: {column} {problem} ({', '.join(ACCELERATION.units)}).")

    blocks = []
    for block in recording.blocks([column]):
        blocks.append(block.rows(np.isfinite(block.values[:, 0])))
        if (block.time_ns.max() - blocks[0].time_ns.min(initial=2**62)) / SECOND_NS > _LONGEST_SHAKING_S:
            raise RecordingError(f"{path}: it lasts over an hour. Cut it down to the earthquake.")
    if sum(map(len, blocks)) < 2:
        raise RecordingError(f"{path}: {column} has no values. Name another, as FILE#COLUMN.")
    whole = concatenate(blocks)
    time_ns, first_rows = np.unique(whole.time_ns, return_index=True)
    time_s = (time_ns - time_ns[0]) / SECOND_NS
    if (steps_s := np.diff(time_s)).max() > 3.5 * np.median(steps_s):
        raise RecordingError(
            f"{path}: {column} has a gap {time_s[steps_s.argmax()]:g} s after its start. Use a whole record."
        )
    return time_s, scale * whole.values[first_rows, 0]


def _chosen_column(recording: Recording, path: str, wanted: str) -> str:
    if wanted and recording.has(wanted):
        return wanted
    names = [column.name for column in recording.columns if to_si(column.unit or "", ACCELERATION)]
    names = names or [column.name for column in recording.columns]
    if wanted or len(names) != 1:
        problem = f"it has no column '{wanted}'" if wanted else "say which column is the ground's"
        raise RecordingError(f"{path}: {problem}. Write FILE#COLUMN with one of {listed(names)}.")
    return names[0]
