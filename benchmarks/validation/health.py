"""Sensor faults planted in a simulated Sutong storm, and sound records that must raise none."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks import real_records, simulated_records
from benchmarks.figures import Figure
from fem.modal import ModalModel
from fem.simulation.scenarios import ScenarioName
from streams.block import SECOND_NS, Block, Floats, concatenate
from streams.quality.faults import Fault, HealthChange
from streams.readers import ReadOptions, open_all
from streams.timing.grid import Grid, choose_grid
from streams.timing.whole_record import aligned
from twin.config.site import Site
from twin.config.site_file import load_site
from twin.estimation.offsets import OffsetEstimator
from twin.jobs.init import EXAMPLES
from twin.quality.sensor_health import HealthChecks
from twin.registry.storage import load_predictors
from twin.site.alignment import aligner_for
from twin.site.labelled_record import LabelledRecord
from twin.site.recordings import Recordings

ONSET_S = 90.0
GRID = Grid.at(10)
_MUNICH = {
    "name": "munich",
    "sensor": [
        {"name": "acc", "kind": "accelerometer", "point": "p", "unit": "g", "columns": {"z": "ACC01_z"}},
        {"name": "gauge", "kind": "strain", "unit": "um/m", "columns": {"value": "DMS_AS"}},
    ],
}


@dataclass(frozen=True)
class Planted:
    """A fault to plant in one channel. `spoil` takes its values, and the seconds since the fault began."""

    channel: str
    fault: Fault | None  # None where it is too small to be named
    spoil: Callable[[Floats, Floats], Floats]

    def into(self, record: Sequence[LabelledRecord]) -> list[LabelledRecord]:
        onset_ns = record[0].truth_ns[0] + round(ONSET_S * SECOND_NS)
        return [
            replace(chunk, blocks=[self._spoilt(block, onset_ns) for block in chunk.blocks])
            for chunk in record
        ]

    def _spoilt(self, block: Block, onset_ns: int) -> Block:
        if self.channel not in block.channels:
            return block
        values, since_s = block.values.copy(), (block.time_ns - onset_ns) / SECOND_NS
        column = values[:, block.channels.index(self.channel)]
        column[:] = np.where(since_s >= 0, self.spoil(column, since_s), column)
        return replace(block, values=values)


_GAUGE, _ACCELEROMETER, _GNSS = "strain-4-top-left.value", "acc-4-left.z", "gnss-deck-4.z"
PLANTED = {
    "a gauge steps by 100 µm/m": Planted(_GAUGE, "jumped", lambda x, _: x + 100e-6),
    "a gauge drifts by 30 µm/m a minute": Planted(_GAUGE, "drifting", lambda x, s: x + 0.5e-6 * s),
    "a gauge reads 2.5 times too much": Planted(_GAUGE, "at-odds", lambda x, s: x * np.minimum(1 + s, 2.5)),
    "a gauge spikes": Planted(_GAUGE, "spiking", lambda x, s: x + 1e-3 * (s % 0.5 < 0.01)),
    # In a storm's shaking, a small knock shows only in the mean.
    "an accelerometer is knocked by 0.5 m/s²": Planted(_ACCELEROMETER, "jumped", lambda x, _: x + 0.5),
    "an accelerometer is knocked by 0.05 m/s²": Planted(_ACCELEROMETER, None, lambda x, _: x + 0.05),
    "an accelerometer is knocked by 3 m/s²": Planted(_ACCELEROMETER, "jumped", lambda x, _: x + 3),
    "an accelerometer is reversed": Planted(_ACCELEROMETER, "at-odds", lambda x, _: -x),
    "an accelerometer clips": Planted(_ACCELEROMETER, "clipped", lambda x, _: np.clip(x, -0.1, 0.1)),
    "an accelerometer's axis dies": Planted(_ACCELEROMETER, "silent", lambda x, _: x * np.nan),
    "GNSS fixes 0.4 m wrong": Planted(_GNSS, "jumped", lambda x, _: x + 0.4),
    "GNSS is stuck": Planted(_GNSS, "stuck", lambda x, _: 0 * x + 0.1),
    "GNSS is reversed": Planted(_GNSS, "at-odds", lambda x, _: -x),
}


def screened(
    site: Site, slices: Iterable[Sequence[Block]], model: ModalModel | None = None, grid: Grid = GRID
) -> tuple[list[HealthChange], Block]:
    """The changes of health, and for each aligned reading 1 if it was withheld and 0 if not."""
    zeros, health = OffsetEstimator(site, {}), HealthChecks(site, grid, model)
    changes: list[HealthChange] = []
    withheld = []
    for rows in aligned(aligner_for(site, grid), slices):
        checked = health.screen(rows, zeros.apply(rows))
        changes += checked.changes
        lost = np.where(np.isnan(rows.values), np.nan, np.isnan(checked.rows.values))
        withheld.append(Block(rows.channels, rows.time_ns, lost))
    return changes, concatenate(withheld)


def earthquakes(records: Path) -> Iterator[tuple[str, Block]]:
    """Each recorded earthquake in m/s², made raw again: a minute of rest on each side, bias and noise."""
    rng = np.random.default_rng(0)
    for path in sorted([*(records / "earthquakes").iterdir(), *(records / "ground-motions").iterdir()]):
        channels = []
        for recording, _ in open_all(path, ReadOptions()):
            units = {
                column.name: {"g": 9.80665, "cm/s2": 0.01}.get(column.unit or "")
                for column in recording.columns
            }
            for name, size in units.items() if len(units) < 4 else ():  # an archive repeats them in one file
                if size:
                    block = concatenate(list(recording.blocks([name])))
                    step_ns = int(block.time_ns[1] - block.time_ns[0])
                    channels.append(np.pad(size * block.values[:, 0], 60 * SECOND_NS // step_ns))
        values = np.column_stack([channel[: min(map(len, channels))] for channel in channels])
        names = tuple(f"acc-{number}.z" for number in range(len(channels)))
        yield path.stem, Block(names, np.arange(len(values)) * step_ns, rng.normal(values + 0.02, 0.001))


def lost_of_earthquake(record: Block) -> tuple[int, float]:
    """The faults raised, and the most seconds withheld of any channel: all together, and each on its own."""
    faults, rows = 0, 0.0
    for names in {record.channels, *((name,) for name in record.channels)}:
        sensor = {"kind": "accelerometer", "unit": "m/s2"}
        sensors = [sensor | {"name": name[:-2], "point": name, "columns": {"z": name}} for name in names]
        site = Site.model_validate({"name": "quake", "sensor": sensors})
        changes, withheld = screened(site, [[Block(names, record.time_ns, record.columns(names))]])
        faults, rows = faults + len(changes), max(rows, np.nansum(withheld.values, axis=0).max())
    return faults, rows * GRID.step_s


def faults_in_real_records(records: Path, folder: Path) -> dict[str, set[tuple[str, Fault]]]:
    sites = {
        name: real_records.example_site(name, folder) for name in ("gnss-accelerometer", "openlab", "puyi")
    }
    faults = {}
    for name, site in (sites | {"munich": Site.model_validate(_MUNICH)}).items():
        recordings = Recordings(site, [records / name])
        changes, _ = screened(site, recordings.slices(), grid=choose_grid(recordings.fastest, None)[0])
        faults[name] = {(change.channel, change.fault) for change in changes if change.fault}
    return faults


def faults_in_settlement(records: Path) -> tuple[int, int]:
    """The faults raised, and the readings withheld, while a support of the Munich bridge is lowered."""
    faults = withheld = 0
    gauge = {"name": "gauge", "kind": "strain", "unit": "um/m", "columns": {"value": "DMS_CN"}}
    site = Site.model_validate({"name": "munich", "sensor": [gauge]})
    for path in sorted((records / "munich-settlement").glob("*lowering*")):
        changes, lost = screened(site, Recordings(site, [path]).slices())
        faults, withheld = faults + len(changes), withheld + int(np.nansum(lost.values))
    return faults, withheld


def _planted(site: Site) -> Iterator[Figure]:
    predictors = load_predictors(site)
    (record,) = simulated_records.Trial(seeds=[101], minutes=5).records(site)
    sound = simulated_records.score(site, simulated_records.estimate(site, predictors, record), record)["all"]
    for name, planted in PLANTED.items():
        spoilt = planted.into(record)
        changes, _ = screened(site, (chunk.blocks for chunk in spoilt), predictors.model)
        named = [
            change.time_ns
            for change in changes
            if (change.channel, change.fault) == (planted.channel, planted.fault)
        ]
        after_s = (min(named, default=np.inf) - record[0].truth_ns[0]) / SECOND_NS - ONSET_S
        score = simulated_records.score(site, simulated_records.estimate(site, predictors, spoilt), record)[
            "all"
        ]
        if planted.fault:
            yield Figure(f"{name}: named after, s", after_s, at_least=-1, at_most=120)
        yield Figure(
            f"{name}: others flagged", sum(change.channel != planted.channel for change in changes), at_most=0
        )
        yield Figure(f"{name}: RMSE over that with no fault", score.rmse_m / sound.rmse_m)
        yield Figure(f"{name}: coverage", score.coverage, at_least=0.9)


def figures(folder: Path) -> Iterator[Figure]:
    for name, record in earthquakes(real_records.RECORDS) if real_records.RECORDS.is_dir() else ():
        faults, lost_s = lost_of_earthquake(record)
        yield Figure(f"{name}, {len(record.channels)} channels: faults", faults, at_most=0)
        yield Figure(f"{name}: most withheld of one channel, s", lost_s, at_most=0)
    if real_records.RECORDS.is_dir():
        faults, withheld = faults_in_settlement(real_records.RECORDS)
        yield Figure("A support of the Munich bridge is lowered: faults", faults, at_most=0)
        yield Figure("A support of the Munich bridge is lowered: readings withheld", withheld, at_most=0)
    site = load_site(EXAMPLES / "sutong")
    yield from _planted(site)
    scenarios: tuple[ScenarioName, ...] = ("storm", "earthquake", "traffic", "ambient", "mixed")
    for scenario in scenarios:
        sound = simulated_records.Trial(scenario, seeds=range(101, 104), bridges=1).records(site)
        model = load_predictors(site).model
        results = [screened(site, (chunk.blocks for chunk in record), model) for record in sound]
        yield Figure(
            f"Sound {scenario}, 30 min: faults", sum(len(changes) for changes, _ in results), at_most=0
        )
        yield Figure(
            f"Sound {scenario}: readings withheld", sum(np.nansum(withheld.values) for _, withheld in results)
        )
