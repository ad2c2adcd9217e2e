"""The records that methods are scored on: what the sensors said, and the truth to compare with."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from fem.simulation.scenarios import SCENARIOS, ScenarioName
from streams.block import Block, Floats, Times, concatenate
from streams.grid import Grid, choose_grid
from twin import clocks
from twin.errors import SiteError
from twin.estimation.zeros import Zeros
from twin.predictors import ProvisionalZero
from twin.rehearsal import Passage, rehearse, true_bridge
from twin.results import Series
from twin.sensors import POSITION_KINDS
from twin.site import Site

MOST_RECORDS = 100  # of a scenario, and so the distance between the scenarios' seeds
_MOST_SAMPLES = 100_000_000  # a record is held in memory; this is over two hours of the Sutong example


@dataclass(frozen=True, eq=False)
class Case:
    site: Site
    slices: list[list[Block]]
    truth_ns: Times
    series: tuple[Series, ...]
    truth_m: Floats  # (times, series), NaN where it is unknown
    fastest: Grid | None = None
    zeros: Mapping[str, ProvisionalZero] = field(default_factory=dict)

    @classmethod
    def simulated(cls, site: Site, passages: Iterable[Passage]) -> "Case":
        record = list(passages)
        return cls(
            site.with_zeros_known(),
            [each.blocks for each in record],
            np.concatenate([each.truth_ns for each in record]),
            site.series(with_model=True),
            np.concatenate([each.truth_m for each in record]),
        )

    @property
    def grid(self) -> Grid:
        return choose_grid(self.fastest, self.site.estimate.rate_hz)[0]

    @cached_property
    def rows(self) -> Block:
        """Every channel on the monitor's grid, less its zero."""
        zeros = Zeros(self.site, self.zeros)
        runs = clocks.aligned(clocks.aligner_for(self.site, self.grid), self.slices)
        return concatenate([zeros.apply(each) for each in runs])

    def samples(self, channel: str) -> tuple[Times, Floats]:
        """At the sensor's own rate, in order, without repeats or missing values."""
        blocks = [block for each in self.slices for block in each if channel in block.channels]
        time_ns = np.concatenate([self.truth_ns[:0], *(each.time_ns for each in blocks)])
        values = np.concatenate(
            [np.empty(0), *(each.values[:, each.channels.index(channel)] for each in blocks)]
        )
        time_ns, first = np.unique(time_ns[np.isfinite(values)], return_index=True)
        return time_ns, values[np.isfinite(values)][first]

    def hearing(self, channels: Iterable[str]) -> "Case":
        """As if all other channels were silent."""
        heard = set(channels)

        def kept(blocks: list[Block]) -> Iterator[Block]:
            for block in blocks:
                if names := tuple(name for name in block.channels if name in heard):
                    yield Block(names, block.time_ns, block.columns(names))

        return replace(self, slices=[list(kept(each)) for each in self.slices])


@dataclass(frozen=True)
class Simulation:
    """Fresh records. Record n of a scenario is made by bridge n modulo `bridges`."""

    scenarios: Sequence[ScenarioName] = ("storm", "earthquake", "mixed")
    records: int = 10
    minutes: float = 10
    seed: int = 101  # of the first storm; each later scenario of `SCENARIOS` starts 100 higher
    bridges: int = 5

    def cases(self, site: Site, scenario: ScenarioName) -> Iterator[Case]:
        first = self.seed + MOST_RECORDS * list(SCENARIOS).index(scenario)
        for number in range(self.records):
            bridge = true_bridge(site, number % self.bridges)
            yield Case.simulated(site, rehearse(site, bridge, scenario, 60 * self.minutes, first + number))


def stored(site: Site, folder: Path, zeros: Mapping[str, ProvisionalZero]) -> Case:
    """A folder that `twin simulate` wrote."""
    import polars as pl

    path = folder / "truth.parquet"
    if not path.is_file():
        raise SiteError(
            f"{folder} has no truth.parquet. Give a folder that twin simulate wrote, or for measured "
            "records name the sensor to score against: --against SENSOR"
        )
    try:
        table = pl.read_parquet(path).select(
            pl.col("time").dt.epoch("ns"),
            pl.col("point", "axis").cast(pl.String),
            pl.col("value_m").cast(float),
        )
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0]
        raise SiteError(f"{path} is no table of time, point, axis and value_m ({reason}).") from error
    table = table.fill_nan(None).drop_nulls()
    known = table.partition_by("point", "axis", as_dict=True)
    series = tuple(each for each in site.series(bool(site.structure)) if each in known)
    if not series:
        raise SiteError(f"{path} has no value at any point of {site.path}. Is it another site's?")
    time_ns = np.unique(table["time"].to_numpy())
    truth_m = np.full((len(time_ns), len(series)), np.nan)
    for column, each in enumerate(series):
        truth_m[np.searchsorted(time_ns, known[each]["time"]), column] = known[each]["value_m"]
    slices, fastest = _read(site, [folder / "sensors"])
    return Case(site, slices, time_ns, series, truth_m, fastest, zeros)


def measured(site: Site, files: Sequence[Path], against: str, zeros: Mapping[str, ProvisionalZero]) -> Case:
    """One record, whose truth is a position sensor that no method then hears."""
    positions = site.channels_of(*POSITION_KINDS)
    if not (reference := [each for each in positions if each.sensor == against]):
        names = ", ".join(dict.fromkeys(each.sensor for each in positions)) or "none"
        raise SiteError(f"{site.path} has no gnss or displacement sensor '{against}'. It has: {names}.")
    slices, fastest = _read(site, files)
    series = tuple(Series(each.point or "", each.component) for each in reference)
    whole = Case(site, slices, np.empty(0, np.int64), series, np.empty((0, len(series))), fastest, zeros)
    truth_m = whole.rows.columns([each.name for each in reference])
    if np.isnan(truth_m).all():
        raise SiteError(f"{files[0]}: these records have no readings of '{against}' to score against.")
    others = (each.name for each in site.channels if each.sensor != against)
    return replace(whole, truth_ns=whole.rows.time_ns, truth_m=truth_m).hearing(others)


def _read(site: Site, files: Sequence[Path]) -> tuple[list[list[Block]], Grid | None]:
    from twin.recordings import Recordings

    recordings, slices, samples = Recordings(site, files), [], 0
    for blocks in recordings.slices():
        slices.append(blocks)
        if (samples := samples + sum(each.values.size for each in blocks)) > _MOST_SAMPLES:
            raise SiteError(
                f"{files[0]}: a record to score holds at most {_MOST_SAMPLES:,} values. Give fewer."
            )
    if not samples:
        raise SiteError(f"{files[0]}: these records hold no samples.")
    return slices, recordings.fastest
