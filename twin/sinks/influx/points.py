"""Converts results to InfluxDB's points, in line protocol.

A point's tags and stamp depend on the result alone, so writing it again changes nothing. Live results are
converted through the store's tables, so that they give exactly the points that the backlog would.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, get_args

import polars as pl

from models.outputs import Quantity
from twin.results import CAVEAT_COLUMNS, PARTS, AlarmEvent, ConditionName, Results, SensorHealth
from twin.sinks.influx.protocol import Value, line, table_lines
from twin.sinks.influx.status import SENSOR_STATES, level_number
from twin.store import Store, parts
from twin.store.batch import StoreBatch
from twin.store.indicators import IndicatorRow, indicator_rows
from twin.store.result_tables import load_columns
from twin.util.state_codec import to_tagged

if TYPE_CHECKING:
    from twin.tracking import TrackedMode

Lines = Iterator[list[str]]

# This is one more bit of the field `caveats`. It says that the value is relative to a provisional zero.
PROVISIONAL_ZERO = 8

_OPERATOR_EVENTS = ("acknowledged", "shelved", "unshelved")


def measurement_of(quantity: Quantity) -> str:
    """Names the measurement that holds a quantity's estimates, such as `twin_displacement`."""
    return f"twin_{quantity.name}"


def size_of(results: Results) -> int:
    """Counts the estimated values, with an allowance for all else, as a measure of the memory they take."""
    return 10 + sum(estimates.value.size for estimates in results.outputs)


def of_results(site: str, all_results: Sequence[Results]) -> Lines:
    """Yields the points of results in memory, with the alarm events first."""
    yield [_alarm_event(site, event) for results in all_results for event in results.alarms]
    yield [_sensor_event(site, change) for results in all_results for change in results.health]
    outputs = [estimates for results in all_results for estimates in results.outputs]
    for quantity in dict.fromkeys(estimates.quantity for estimates in outputs):
        yield from _estimates(site, quantity, parts.estimate_frame(outputs, quantity))
    for results in all_results:
        yield _statistics(site, StoreBatch(statistics=list(results.statistics)).statistic_rows())
    yield _indicators(site, indicator_rows(one for results in all_results for one in results.indicators))
    winds = [wind for results in all_results for wind in results.wind]
    for sensors in dict.fromkeys(wind.sensors for wind in winds):
        of_these_sensors = [wind for wind in winds if wind.sensors == sensors]
        yield from _wind(site, parts.as_frame("wind", parts.wind_tables(of_these_sensors)))


def of_store(store: Store, start_ns: int, end_ns: int, statistics_from_ns: int) -> Lines:
    """Yields the points of a stored period. Statistics have their own start, as they are stamped earlier."""
    site = store.site.name
    yield [_alarm_event(site, event) for event in store.events(start_ns, end_ns)]
    yield [_sensor_event(site, change) for change in store.health(start_ns, end_ns)]
    yield from of_revisable(store, start_ns, end_ns, statistics_from_ns)


def of_revisable(store: Store, start_ns: int, end_ns: int, statistics_from_ns: int) -> Lines:
    """Yields those of them that a revision changes. They overwrite the live points with the same stamps."""
    site = store.site.name
    for quantity in store.quantities():
        yield from _estimates(site, quantity, store.estimates(start_ns, end_ns, quantity=quantity))
    periods = store.statistics(statistics_from_ns, end_ns)
    yield _statistics(site, periods.cast(dict.fromkeys(("start", "end"), pl.Int64)).rows())
    best, live = (store.indicators(statistics_from_ns, end_ns, live) for live in (False, True))
    replaced = live.join(best, ["time", "quantity", "point", "component"], "anti")
    for table in (best, replaced):
        yield _indicators(site, table.cast({"time": pl.Int64}).rows(), is_replaced=table is replaced)
    yield from _wind(site, store.wind(start_ns, end_ns))


def of_modes(site: str, modes: Iterable["TrackedMode"]) -> list[str]:
    return [
        line(
            "twin_mode",
            {"site": site, "mode": mode.mode},
            {
                "frequency_hz": float(mode.frequency_hz),
                "std_hz": float(mode.std_hz),
                "damping_ratio": float(mode.damping_ratio),
                "corrected_hz": float(mode.corrected_hz),
                "baseline_hz": float(mode.baseline_hz),
            },
            mode.time_ns,
        )
        for mode in modes
    ]


def _estimates(site: str, quantity: Quantity, table: pl.DataFrame) -> Lines:
    caveats = [pl.col(name) * flag.value for name, flag in CAVEAT_COLUMNS.items()]
    figures = [quantity.column(stem) for stem in ("value", "std", *PARTS)] + [*load_columns(quantity)]
    selected = table.select(
        "time",
        "point",
        "axis",
        pl.col(figures).round(parts.decimal_places(quantity)),
        "version",
        hindsight=pl.when("hindsight").then(True),  # The live points are spared this field.
        site=pl.lit(site),
        caveats=pl.sum_horizontal(*caveats, pl.col("relative_to").is_not_null() * PROVISIONAL_ZERO),
    )
    return table_lines(measurement_of(quantity), selected, ("site", "point", "axis"))


def _wind(site: str, table: pl.DataFrame) -> Lines:
    selected = table.with_columns(pl.col(pl.Float64).round(4), site=pl.lit(site))
    return table_lines("twin_wind", selected, ("site", "sensor"))


def _statistics(site: str, rows: Iterable[tuple[Any, ...]]) -> list[str]:
    return [
        line(
            "twin_statistics",
            {"site": site, "of": of, "subject": name, "component": component},
            dict(zip(("count", "mean", "std", "low", "high"), figures, strict=True)),
            start_ns,
        )
        for start_ns, _, of, name, component, *figures in rows
    ]


def _indicators(site: str, rows: Iterable[IndicatorRow], is_replaced: bool = False) -> list[str]:
    """A live point is marked as replaced if its revision has no point to overwrite it."""
    return [
        line(
            "twin_indicator",
            {"site": site, "quantity": quantity, "point": point, "component": component},
            {"value": value, "std": std, "unit": unit, "hindsight": hindsight, "replaced": is_replaced},
            time_ns,
        )
        for time_ns, quantity, point, component, value, std, unit, hindsight in rows
    ]


def _alarm_event(site: str, event: AlarmEvent) -> str:
    tagged, texts = to_tagged(event), ("subject", "message", "operator", "id", "alarm_id")
    fields: dict[str, Value] = {"level": level_number(event.level), "shelved": event.shelved}
    fields |= {name: tagged[name] for name in texts}
    # An operator or the service can cause two like events while the monitor's clock stands still. Their ids
    # shift them apart, since a point with the same tags and stamp would overwrite the other.
    is_external = event.event in _OPERATOR_EVENTS or event.rule in get_args(ConditionName)
    shift_ns = int(event.id[:4] or "0", 16) if is_external else 0
    tags = {"site": site, "rule": event.rule, "event": event.event}
    return line("twin_event", tags, fields, event.time_ns + shift_ns)


def _sensor_event(site: str, change: SensorHealth) -> str:
    fields: dict[str, Value] = {"state": SENSOR_STATES.index(change.state), "reason": change.reason}
    return line("twin_sensor_event", {"site": site, "sensor": change.sensor}, fields, change.time_ns)
