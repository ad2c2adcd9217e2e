"""Reads the archived samples back as the site's channels, in order of time, for a monitor to take again."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from streams.block import Block
from twin.config.clock import Clock
from twin.config.sensors import Sensor
from twin.site.conversion import to_channels
from twin.store import parts
from twin.store.store import Store


def archived_channels(
    store: Store, start_ns: int, end_ns: int, on_unknown_sensor: Callable[[], None] = lambda: None
) -> Iterator[list[Block]]:
    """Yields successive stretches of a range of the site's time, each with a block for each sensor.

    Where a column has several values for one stamp, the first counts, since a clock may have been put back.
    Samples that lay in the future when they came are left out, and so are those of a sensor that the site
    file no longer has.
    """
    by_clock: dict[Clock, dict[str, Sensor]] = defaultdict(dict)
    for sensor in store.site.sensors:
        by_clock[sensor.clock][sensor.name] = sensor
    known = {sensor.name for sensor in store.site.sensors}
    for window in store.windows("raw", start_ns, end_ns):
        blocks = []
        for clock, sensors in by_clock.items():
            stamps_ns = clock.stamp_ns(np.array(window)).tolist()
            table, refused = store.raw(*stamps_ns), store.refused(*stamps_ns)
            for (name,), samples in table.partition_by("sensor", as_dict=True).items():
                if name not in known:
                    on_unknown_sensor()
                elif name in sensors and len(usable := _usable(samples, refused.filter(sensor=name))):
                    blocks.append(to_channels(store.site, parts.to_block(usable), [sensors[name]]))
        if blocks := [block for block in blocks if block.channels]:
            yield blocks


def _usable(samples: pl.DataFrame, refused: pl.DataFrame) -> pl.DataFrame:
    key = pl.struct("time", "column")
    if len(refused):  # A refused sample came before any true one with the same stamp.
        is_refused = pl.Series(np.isin(parts.stamps(samples), parts.stamps(refused)))
        samples = samples.filter(~(is_refused & key.is_first_distinct()))
    return samples.filter(key.is_first_distinct())
