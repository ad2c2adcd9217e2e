"""`twin simulate`: a record of the site's sensors, and the truth behind it."""

import re
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path, PurePath

import pyarrow as pa
import pyarrow.parquet as pq

from fem.scenarios import ScenarioName
from streams.block import Block, concatenate
from twin.intake import to_columns
from twin.progress import Progress, quietly
from twin.rehearsal import rehearse, true_bridge
from twin.sensors import Sensor
from twin.site import Site
from twin.staging import staged
from twin.tables import TruthWriter


def simulate(
    site: Site,
    scenario: ScenarioName,
    minutes: float,
    seed: int,
    out: Path,
    bridge_seed: int = 0,
    progress: Progress = quietly,
) -> None:
    """Writes `sensors/*.parquet`, as the site's loggers would have, and `truth.parquet` in `out`."""
    progress("Solving the bridge", None)
    bridge = true_bridge(site, bridge_seed)
    files: dict[Path, list[Sensor]] = defaultdict(list)
    for sensor in site.sensors:
        files[out / "sensors" / f"{_file_stem(sensor)}.parquet"].append(sensor)

    with ExitStack() as stack:
        truth = stack.enter_context(TruthWriter(out / "truth.parquet"))
        writers: dict[Path, pq.ParquetWriter] = {}
        start_ns = None
        for passage in rehearse(site, bridge, scenario, 60 * minutes, seed):
            truth.write(passage.truth_ns, site.series(with_model=True), passage.truth_m)
            for path, sensors in files.items():
                logged = (to_columns(site, block, sensors) for block in passage.blocks)
                table = _table(concatenate([block for block in logged if block.channels]))
                if path not in writers:
                    scratch = stack.enter_context(staged(path))
                    writers[path] = stack.enter_context(
                        pq.ParquetWriter(scratch, table.schema, use_dictionary=False)
                    )
                writers[path].write_table(table)
            start_ns = start_ns or passage.truth_ns[0]
            progress("Simulating", (passage.truth_ns[-1] - start_ns) / (60e9 * minutes))


def _file_stem(sensor: Sensor) -> str:
    """A name that the sensor's `file` pattern matches."""
    pattern = str(PurePath(sensor.file or "*").with_suffix(""))
    return re.sub(r"\[(.)[^]]*]", r"\1", pattern).replace("*", sensor.kind).replace("?", "0")


def _table(block: Block) -> pa.Table:
    time = pa.array(block.time_ns, pa.timestamp("ns", "UTC"))
    return pa.table([time, *block.values.T], names=["time", *block.channels])
