"""`twin simulate`: a record of the site's sensors, and the truth behind it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from fem.direct import DirectSolver
from fem.loads.ground import GroundRecord
from fem.loads.measured_wind import WindRecord
from fem.loads.vortex import describe_shedding
from fem.modal import ModalModel
from fem.simulation.scenarios import Scenario, ScenarioName, named
from fem.simulation.sensors import DATASHEETS
from fem.simulation.solvers import MODAL, Solver
from fem.structure.parameters import Builder
from streams.block import SECOND_NS, Block, concatenate
from twin.config.sensors import Sensor
from twin.config.site import Site
from twin.errors import SiteError
from twin.estimation.rate import at_rate_of
from twin.load_mix import LoadMix, SolverName
from twin.registry.storage import read_current
from twin.registry.version import ModelVersion
from twin.simulation.records import simulate_site, true_bridge, true_layout
from twin.site.conversion import to_columns
from twin.site.labelled_record import LabelledRecord
from twin.store.recordings import file_name
from twin.store.result_tables import TRUTH_SCHEMA, RowGroups, parquet_writer, truth_columns
from twin.util.atomic_write import atomic_write
from twin.util.formatting import listed
from twin.util.progress import Progress, ignore_progress

_DEFAULT_DURATION_S = 600.0


def simulate(
    site: Site,
    scenario: ScenarioName | Scenario,
    minutes: float | None,
    seed: int,
    out: Path,
    bridge_seed: int = 0,
    progress: Progress = ignore_progress,
    mix: LoadMix | None = None,
    solver: SolverName = "modal",
    time_limit_s: float = DirectSolver.time_limit_s,
) -> list[str]:
    """Writes `sensors/*.parquet`, as the site's loggers would have, and `truth.parquet` in `out`.

    Without `minutes` a record lasts ten, or as long as its measured wind. The result is notes for the user.
    """
    progress("Solving the bridge", None)
    bridge = true_bridge(site, bridge_seed)
    site = at_rate_of(site, current if (current := read_current(site)).model else ModelVersion(model=bridge))
    loads = (mix or LoadMix()).applied_to(named(scenario), site, bridge, 60 * (minutes or math.inf))
    if (
        loads.moves_supports_unevenly and not bridge.supports
    ):  # an earlier release kept this bridge without them
        bridge = true_layout(site).solve(bridge_seed)
    default_s = loads.wind.duration_s if isinstance(loads.wind, WindRecord) else _DEFAULT_DURATION_S
    duration_s = default_s if minutes is None else 60 * minutes
    chunks = simulate_site(
        site, bridge, loads, duration_s, seed, _solver(site, solver, bridge_seed, time_limit_s)
    )
    progress("Simulating", None)
    _write(site, chunks, duration_s, out, progress)
    return list(_notes(site, bridge, loads, duration_s))


def _solver(site: Site, name: SolverName, bridge_seed: int, time_limit_s: float) -> Solver:
    if name == "modal":
        return MODAL
    layout, strengths = true_layout(site), site.strengths if name == "nonlinear" else None
    if not isinstance(layout.structure, Builder):
        raise SiteError(
            f"{site.path}: direct integration needs the members of a parametric structure, which a "
            f"{layout.structure.type} does not give. Use --solver modal."
        )
    frame = layout.frame(bridge_seed)
    return DirectSolver(frame, layout.points, layout.gauges, strengths, time_limit_s=time_limit_s)


def _notes(site: Site, bridge: ModalModel, loads: Scenario, duration_s: float) -> Iterator[str]:
    if left_out := [sensor.name for sensor in site.sensors if sensor.kind not in DATASHEETS]:
        yield f"Not simulated, since the model does not give what they read: {listed(left_out)}."
    if isinstance(ground := loads.earthquake, GroundRecord):
        yield (
            f"The ground motion peaks at {np.abs(ground.acceleration).max():.3g} m/s2, "
            f"starts {ground.onset_in(duration_s):g} s into the record and lasts {ground.duration_s:.0f} s."
        )
    for shedding in loads.vortices:
        yield describe_shedding(bridge, shedding)


def _write(
    site: Site, chunks: Iterator[LabelledRecord], duration_s: float, out: Path, progress: Progress
) -> None:
    """Writes the record chunk by chunk. No file takes its name until it is complete."""
    files: dict[Path, list[Sensor]] = defaultdict(list)
    for sensor in site.sensors:
        if sensor.kind in DATASHEETS:
            files[out / "sensors" / f"{file_name(sensor, sensor.kind)}.parquet"].append(sensor)

    with ExitStack() as stack:

        def opened(path: Path, schema: pa.Schema) -> RowGroups:
            scratch = stack.enter_context(atomic_write(path))
            return stack.enter_context(parquet_writer(scratch, schema, own_format=path not in files))

        truth = opened(out / "truth.parquet", TRUTH_SCHEMA)
        writers: dict[Path, RowGroups] = {}
        start_ns = None
        for chunk in chunks:
            truth.append(truth_columns(chunk.truth_ns, site.displacement_series, chunk.truth_m))
            for path, sensors in files.items():
                logged = (to_columns(site, block, sensors) for block in chunk.blocks)
                batch = _batch(concatenate([block for block in logged if block.channels]))
                if path not in writers:
                    writers[path] = opened(path, batch.schema)
                writers[path].append(batch.columns)
            start_ns = start_ns or chunk.truth_ns[0]
            progress("Simulating", (chunk.truth_ns[-1] - start_ns) / (SECOND_NS * duration_s))


def _batch(block: Block) -> pa.RecordBatch:
    time = pa.array(block.time_ns, pa.timestamp("ns", "UTC"))
    return pa.record_batch([time, *block.values.T], names=["time", *block.channels])
