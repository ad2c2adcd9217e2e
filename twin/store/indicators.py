"""The store's table of indicators. A revision adds its own, and the live ones that they replace stay."""

import json
import sqlite3
from collections.abc import Iterable, Iterator

from twin.assessments import FATIGUE_FIELDS
from twin.results import Indicator
from twin.store.index import StoreIndex

COLUMNS = ("time", "quantity", "point", "component", "value", "std", "unit", "hindsight")

IndicatorRow = tuple[int, str, str, str, float, float, str, bool]  # the `COLUMNS`, with `time` in nanoseconds

# The live monitor alone keeps the totals of fatigue. A revision hands it the cycles of late samples.
_NEVER_REPLACED = json.dumps([quantity.name for quantity, *_ in FATIGUE_FIELDS.values()])
_IN_RANGE = "time_ns >= ? AND time_ns < ?"


def indicator_rows(indicators: Iterable[Indicator]) -> Iterator[IndicatorRow]:
    for one in indicators:
        figures = float(one.value), float(one.std), one.quantity.unit
        yield int(one.time_ns), one.quantity.name, one.place, one.component, *figures, one.hindsight


def stored_indicators(index: StoreIndex, start_ns: int, end_ns: int, live: bool) -> list[IndicatorRow]:
    """Returns the best indicators of a range, or else the `live` ones."""
    query = (
        "SELECT time_ns, quantity, point, component, value, std, unit, hindsight FROM indicators "
        f"WHERE {_IN_RANGE} AND NOT {'hindsight' if live else 'is_replaced'}"
    )
    return index.rows(query, start_ns, end_ns)


def replace_range(database: sqlite3.Connection, start_ns: int, end_ns: int) -> None:
    """Removes an earlier revision's indicators of a range, and marks the live ones as replaced."""
    database.execute(f"DELETE FROM indicators WHERE {_IN_RANGE} AND hindsight", (start_ns, end_ns))
    database.execute(
        f"UPDATE indicators SET is_replaced = 1 WHERE {_IN_RANGE} "
        "AND quantity NOT IN (SELECT value FROM json_each(?))",
        (start_ns, end_ns, _NEVER_REPLACED),
    )
