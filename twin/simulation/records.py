"""Simulated records of a site: the bridge that makes them, and its sensors' signals as blocks."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fem.modal import ModalModel, Probe
from fem.simulation.records import Chunk, Instrument, simulate, simulate_means
from fem.simulation.scenarios import Scenario, ScenarioName, named
from fem.simulation.sensors import DATASHEETS
from fem.simulation.solvers import MODAL, Solver
from models.evaluation.scores import SETTLING_S
from streams.block import SECOND_NS, Block, Floats
from streams.timing.grid import Grid, choose_grid
from twin.config.base import Position
from twin.config.channels import Channel
from twin.config.site import Site
from twin.errors import CORRUPT_FILE_ERRORS, SiteError
from twin.layout import Layout, Seed
from twin.registry.storage import read_current
from twin.results import Estimates, Series
from twin.site.labelled_record import LabelledRecord
from twin.util.atomic_write import atomic_write

_FINEST_NS = 5_000_000  # at a rate that the simulation cannot give, the truth is interpolated from this step


def true_layout(site: Site) -> Layout:
    """The layout about which simulated bridges scatter: the site file's, fitted to the modes that it lists.

    Without listed modes an update leaves it alone, or the twin would chase a bridge that moves with it.
    With them it has the commissioned factors, even if those came from recordings, and never retrained ones.
    """
    layout, current = Layout.of(site), read_current(site)
    commissioned, factors = current.layout, current.provenance.commissioned_factors
    if not commissioned or commissioned.mismatch(layout):
        return layout
    # With the commissioned places, removing a sensor needs no new solve.
    layout = layout.model_copy(update={"points": commissioned.points, "gauges": commissioned.gauges})
    return layout.with_factors(commissioned.factors if factors is None else factors) if site.modes else layout


def true_bridge(site: Site, bridge_seed: int) -> ModalModel:
    """A bridge that differs from the twin as a real one would. It is solved once, and kept in the site."""
    layout = true_layout(site)
    path = site.folder / "bridges" / f"{layout.fingerprint}-{bridge_seed}.npz"
    if not path.exists():
        bridge = layout.solve(bridge_seed)
        with atomic_write(path) as scratch, scratch.open("wb") as file:
            bridge.save(file)
    try:
        return ModalModel.load(path)
    except CORRUPT_FILE_ERRORS as error:
        raise SiteError(f"{path} cannot be read ({error}). Delete it, and it is solved again.") from error


def solve_bridges(layout: Layout, seeds: Sequence[Seed]) -> Generator[ModalModel, None, None]:
    """The modal model for each seed. Two are solved at a time."""
    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(layout.solve, seeds)


def simulate_site(
    site: Site,
    bridge: ModalModel,
    scenario: ScenarioName | Scenario,
    duration_s: float,
    seed: Seed,
    solver: Solver = MODAL,
) -> Iterator[LabelledRecord]:
    """Simulates one record of all the site's sensors on `bridge`, with the truth on the estimates' grid."""
    grid, _ = choose_grid(None, site.estimate.rate_hz)
    is_round = SECOND_NS % grid.step_ns == 0
    truth_hz = SECOND_NS / (grid.step_ns if is_round else _FINEST_NS)
    loads = named(scenario).carrying(site.traffic)
    chunks = simulate(
        bridge, loads, duration_s, seed, instruments_of(site, bridge), _outputs(site), truth_hz, solver=solver
    )
    site_chunks = (_as_blocks(site, chunk) for chunk in chunks)
    return site_chunks if is_round else (_with_truth_on(grid, chunk) for chunk in site_chunks)


def simulate_site_means(site: Site, bridge: ModalModel, days: float, seed: Seed) -> LabelledRecord:
    """Ten-minute means of wind, weather and displacement."""
    means = simulate_means(
        bridge, days, seed, instruments_of(site, bridge), _outputs(site), flow=site.traffic
    )
    return _as_blocks(site, means)


def against_truth(
    estimates: list[Estimates], record: list[LabelledRecord], series: Sequence[Series]
) -> tuple[Floats, ...]:
    """The estimated value, its standard deviation and the truth of one record, once the filter has settled.

    Each is (rows, estimated series). `series` names the columns of the truth.
    """
    time_ns = np.concatenate([part.time_ns for part in estimates])
    truth_ns = np.concatenate([chunk.truth_ns for chunk in record])
    time_ns, estimated, known = np.intersect1d(time_ns, truth_ns, return_indices=True)
    settled = time_ns >= truth_ns[0] + SETTLING_S * SECOND_NS
    columns = [series.index(estimated_series) for estimated_series in estimates[0].series]
    return (
        np.concatenate([part.value_m for part in estimates])[estimated[settled]],
        np.concatenate([part.std_m for part in estimates])[estimated[settled]],
        np.concatenate([chunk.truth_m for chunk in record])[known[settled]][:, columns],
    )


def _with_truth_on(grid: Grid, chunk: LabelledRecord) -> LabelledRecord:
    """The chunk with its truth interpolated onto `grid`."""
    first_ns, last_ns = int(chunk.truth_ns[0]), int(chunk.truth_ns[-1])
    time_ns = grid.times(grid.index(first_ns - 1) + 1, grid.index(last_ns + _FINEST_NS - 1) + 1)
    truth_m = [np.interp(time_ns - first_ns, chunk.truth_ns - first_ns, column) for column in chunk.truth_m.T]
    return LabelledRecord(chunk.blocks, time_ns, np.column_stack(truth_m), chunk.series)


def position_m(site: Site, bridge: ModalModel, place: str) -> Position:
    """The coordinates of a place. An anemometer that the site file does not place is at mid-deck."""
    x_m, y_m, z_m = np.average(bridge.stations_m, axis=0, weights=bridge.deck_length_m).tolist()
    stated = bridge.places_m.get(place) or site.positions_m.get(place)
    return stated if isinstance(stated, tuple) else (x_m, y_m, z_m)


def instruments_of(site: Site, bridge: ModalModel, channels: Sequence[Channel] = ()) -> list[Instrument]:
    """The simulated instrument of each of `channels`, which are by default all that the site measures.

    The model has no cracks, load cells or vibrating cables, so sensors of those are left out.
    """
    return [
        Instrument(channel.kind, channel.place, channel.component, position_m(site, bridge, channel.place))
        for channel in channels or site.measured_channels
        if channel.kind in DATASHEETS
    ]


def _outputs(site: Site) -> list[Probe]:
    return [Probe._make(series) for series in site.displacement_series]


def _as_blocks(site: Site, chunk: Chunk) -> LabelledRecord:
    blocks = [
        Block(
            tuple(channel.name for channel in site.measured_channels if channel.kind == kind),
            samples.time_ns,
            samples.values,
        )
        for kind, samples in chunk.readings.items()
    ]
    return LabelledRecord(blocks, chunk.truth.time_ns, chunk.truth.values, site.displacement_series)
