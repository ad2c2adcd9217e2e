"""Simulated records of a site: the bridge that makes them, and its sensors' signals as blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fem.modal import ModalModel, Probe
from fem.scenarios import ScenarioName
from fem.simulation import Chunk, Instrument, simulate, simulate_means
from models.scoring import SETTLING_S
from streams.block import SECOND_NS, Block, Floats, Times
from streams.grid import USUAL_RATE_HZ
from twin.layout import Layout
from twin.predictors import read_current
from twin.results import Estimates, Series
from twin.site import Site
from twin.tables import staged

Seed = int | tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Passage:
    """A stretch of a record: one block for each kind of sensor, and the true displacement of each series."""

    blocks: list[Block]
    truth_ns: Times
    truth_m: Floats


def true_bridge(site: Site, bridge_seed: int) -> ModalModel:
    """A bridge that differs from the twin as a real one would. It is solved once, and kept in the site."""
    layout, commissioned = Layout.of(site), read_current(site).layout
    if commissioned and not commissioned.lacks(layout):
        layout = commissioned  # so that removing a sensor needs no new solve
    path = site.folder / "bridges" / f"{layout.fingerprint}-{bridge_seed}.npz"
    if not path.exists():
        bridge = layout.solve(bridge_seed)
        with staged(path) as scratch, scratch.open("wb") as file:
            bridge.save(file)
    return ModalModel.load(path)


def rehearse(
    site: Site, bridge: ModalModel, scenario: ScenarioName, duration_s: float, seed: Seed
) -> Iterator[Passage]:
    rate_hz = max(site.estimate.rate_hz or 0, USUAL_RATE_HZ)
    chunks = simulate(bridge, scenario, duration_s, seed, _instruments(site), _outputs(site), rate_hz)
    return (_passage(site, chunk) for chunk in chunks)


def rehearse_means(site: Site, bridge: ModalModel, days: float, seed: Seed) -> Passage:
    """Ten-minute means of wind, weather and displacement."""
    return _passage(site, simulate_means(bridge, days, seed, _instruments(site), _outputs(site)))


def against_truth(
    estimates: list[Estimates], record: list[Passage], series: Sequence[Series]
) -> tuple[Floats, ...]:
    """The value, its standard deviation and the truth of one record, (rows, estimated series), once settled.

    `series` are those of the truth.
    """
    time_ns, truth_ns = (
        np.concatenate([each.time_ns for each in estimates]),
        np.concatenate([each.truth_ns for each in record]),
    )
    time_ns, estimated, known = np.intersect1d(time_ns, truth_ns, return_indices=True)
    settled = time_ns >= truth_ns[0] + SETTLING_S * SECOND_NS
    columns = [series.index(each) for each in estimates[0].series]
    return (
        np.concatenate([each.value_m for each in estimates])[estimated[settled]],
        np.concatenate([each.std_m for each in estimates])[estimated[settled]],
        np.concatenate([each.truth_m for each in record])[known[settled]][:, columns],
    )


def _instruments(site: Site) -> list[Instrument]:
    spans_m = site.structure.spans_m if site.structure else ()
    middle = (sum(spans_m) / 2, 0.0, 0.0)  # for an anemometer that the site file does not place
    return [
        Instrument(each.kind, each.place, each.component, site.positions_m.get(each.place, middle))
        for each in site.channels
    ]


def _outputs(site: Site) -> list[Probe]:
    return [Probe._make(series) for series in site.series(with_model=True)]


def _passage(site: Site, chunk: Chunk) -> Passage:
    blocks = [
        Block(
            tuple(each.name for each in site.channels if each.kind == kind), samples.time_ns, samples.values
        )
        for kind, samples in chunk.readings.items()
    ]
    return Passage(blocks, chunk.truth.time_ns, chunk.truth.values)
