"""Reads the archived samples back as the site's channels, in order of time, for a monitor to take again."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from streams.block import Block
from twin.config.clock import Clock
from twin.config.sensors import Sensor
from twin.journal.entries import BelievedSpan
from twin.site.conversion import to_channels
from twin.store import parts
from twin.store.store import Store


def archived_channels(
    store: Store,
    start_ns: int,
    end_ns: int,
    on_unknown_sensor: Callable[[], None] = lambda: None,
    believed: Sequence[BelievedSpan] = (),
) -> Iterator[list[Block]]:
    """Yields successive stretches of a range of the site's time, each with a block for each sensor.

    Where a column has several values for one stamp, the first counts, since a clock may have been put back.
    Samples that lay in the future when they came are left out unless they are now `believed`, and so are
    those of a sensor that the site file no longer has.
    """
    by_clock: dict[Clock, dict[str, Sensor]] = defaultdict(dict)
    for sensor in store.site.sensors:
        by_clock[sensor.clock][sensor.name] = sensor
    known = {sensor.name for sensor in store.site.sensors}
    for window in store.windows("raw", start_ns, end_ns):
        blocks = []
        for clock, sensors in by_clock.items():
            first_ns, stop_ns = clock.stamp_ns(np.array(window)).tolist()
            table, refused = store.raw(first_ns, stop_ns, with_repeats=True), store.refused(first_ns, stop_ns)
            for span in believed:
                edges_ns = clock.stamp_ns(np.array([span.first_ns, span.last_ns])).tolist()
                refused = refused.remove(
                    pl.col("time").cast(pl.Int64).is_between(*edges_ns), sensor=span.sensor
                )
            for (name,), samples in table.partition_by("sensor", as_dict=True).items():
                if name not in known:
                    on_unknown_sensor()
                elif name in sensors and len(usable := _usable(samples, refused.filter(sensor=name))):
                    blocks.append(to_channels(store.site, parts.to_block(usable), [sensors[name]]))
        if blocks := [block for block in blocks if block.channels]:
            yield blocks


def _usable(samples: pl.DataFrame, refused: pl.DataFrame) -> pl.DataFrame:
    key = pl.struct("time", "column")
    if len(refused):  # Of the samples that share a stamp, the refused ones came first.
        refusals = refused.group_by("time").len("refusals")
        counted = samples.join(refusals, on="time", how="left", maintain_order="left")
        samples = counted.filter(pl.int_range(pl.len()).over(key) >= pl.col("refusals").fill_null(0))
    return samples.filter(key.is_first_distinct())
