"""The route behind the Channels view: every channel and every indicator over time."""

import math
from collections.abc import Sequence
from typing import Annotated

import polars as pl
from fastapi import APIRouter, Query

from streams.times import DAY_NS
from twin.monitor.period_statistics import PERIOD_NS
from twin.store import Store
from twin.util.formatting import Z_95, significant
from twin.views.slow_series import CHANNELS, SlowSeries, slow_series
from twin.web.messages import MILLISECOND_NS
from twin.web.running import NamedSite
from twin.web.schema import Message

router = APIRouter(prefix="/api")

_MOST_BUCKETS = 200
_KEY = ("of", "name", "component")


class SlowTrace(Message):
    """One channel or indicator, in its `unit`. An empty bucket is left out."""

    heading: str
    label: str
    unit: str
    is_channel: bool
    """If so, `low` and `high` are the range of its readings. Otherwise they enclose its 95 % intervals."""
    latest: str | None = None
    """The value of the last ten-minute period, or an indicator's last value with its interval."""
    latest_time: int | None = None
    time: Sequence[int] = ()
    value: Sequence[float] = ()
    """The mean of each bucket."""
    low: Sequence[float] = ()
    high: Sequence[float] = ()


class SlowTraces(Message):
    start: int
    end: int
    width: int
    series: list[SlowTrace]


@router.get("/channels")
def channels(
    running: NamedSite,
    days: Annotated[float, Query(gt=0, le=366, description="How far back from the newest data.")] = 1,
) -> SlowTraces:
    """The ten-minute statistics of every channel, and every indicator."""
    store = running.archive
    end_ns = (store.monitored_period() or (0, 0))[1]
    start_ns = end_ns - round(days * DAY_NS)
    width_ns = PERIOD_NS * math.ceil((end_ns - start_ns) / (_MOST_BUCKETS * PERIOD_NS))
    rows = _rows(store, start_ns, end_ns + PERIOD_NS).partition_by(_KEY, as_dict=True)
    return SlowTraces(
        start=start_ns // MILLISECOND_NS,
        end=end_ns // MILLISECOND_NS,
        width=width_ns // MILLISECOND_NS,
        series=[_trace(series, rows.get(series.key), width_ns) for series in slow_series(store.site)],
    )


def _rows(store: Store, start_ns: int, end_ns: int) -> pl.DataFrame:
    """Returns the columns of `_KEY`, `time`, `value`, `low` and `high`, in time order for each series."""
    periods = store.statistics(start_ns, end_ns).filter(of=CHANNELS)
    half_width = Z_95 * pl.col("std").fill_null(0)
    indicators = store.indicators(start_ns, end_ns).select(
        pl.col("quantity").alias("of"),
        pl.col("point").alias("name"),
        "component",
        "time",
        "value",
        low=pl.col("value") - half_width,
        high=pl.col("value") + half_width,
    )
    of_channels = periods.rename({"start": "time", "mean": "value"}).select(indicators.columns)
    return pl.concat([of_channels, indicators]).drop_nulls().cast({"time": pl.Int64})


def _trace(series: SlowSeries, rows: pl.DataFrame | None, width_ns: int) -> SlowTrace:
    facts = {
        "heading": series.heading,
        "label": series.label,
        "unit": series.unit,
        "is_channel": series.is_channel,
    }
    if rows is None:
        return SlowTrace.model_validate(facts)
    rows = rows.select("time", pl.col("value", "low", "high") * series.scale)
    time_ns, value, low, high = rows.row(-1)
    half_width = (high - low) / 2
    latest = significant(value, half_width)
    if half_width and not series.is_channel:
        latest += f" ± {significant(half_width, half_width)}"
    buckets = rows.group_by(
        pl.col("time") // width_ns * (width_ns // MILLISECOND_NS), maintain_order=True
    ).agg(pl.col("value").mean(), pl.col("low").min(), pl.col("high").max())
    return SlowTrace.model_validate(
        facts
        | buckets.with_columns(pl.col(pl.Float64).round_sig_figs(9)).to_dict(as_series=False)
        | {"latest": latest, "latest_time": time_ns // MILLISECOND_NS}
    )
