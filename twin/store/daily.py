"""Sums up a day of the store's statistics and indicators in SQLite, which spares reading every row."""

import json
from collections.abc import Iterable

from streams.times import HOUR_NS
from twin.store.index import StoreIndex

# The group or quantity, the place and the component; the number of values, their sum and that of their
# deviations, the lowest and the highest; and one bit for each hour of the day that has any.
DayRow = tuple[str, str, str, int, float, float, float, float, int]

_OF_STATISTICS = f"""
SELECT "of", name, component, count(*), total(mean), total(std), min(low), max(high),
    sum(DISTINCT 1 << ((start_ns - ?) / {HOUR_NS}))
FROM statistics WHERE start_ns >= ? AND start_ns < ? AND count > 0
    AND +"of" IN (SELECT value FROM json_each(?))
GROUP BY name, component, "of"
"""
_OF_INDICATORS = """
SELECT quantity, point, component, count(*), total(value), total(std), min(value), max(value), 0
FROM indicators WHERE time_ns >= ? AND time_ns < ? AND NOT is_replaced
    AND +quantity IN (SELECT value FROM json_each(?))
GROUP BY point, component, quantity
"""


def day_rows(index: StoreIndex, start_ns: int, end_ns: int, groups: Iterable[str]) -> list[DayRow]:
    """Returns a row for each series of these groups of statistics, or quantities of indicators."""
    wanted = json.dumps(sorted(groups))
    rows = index.rows(_OF_STATISTICS, start_ns, start_ns, end_ns, wanted)
    return rows + index.rows(_OF_INDICATORS, start_ns, end_ns, wanted)
