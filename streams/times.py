"""Spans of time in nanoseconds, and the conversions of a time stamp."""

from datetime import UTC, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from streams.block import SECOND_NS

MINUTE_NS = 60 * SECOND_NS
HOUR_NS = 60 * MINUTE_NS
DAY_NS = 24 * HOUR_NS
WEEK_NS = 7 * DAY_NS


def to_ns(moment: datetime, timezone: str = "UTC") -> int:
    """Nanoseconds since 1970. A moment that has no zone of its own is in `timezone`."""
    zoned = moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone))
    return (zoned - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1) * 1000


def iso(time_ns: int, unit: Literal["s", "ms"] = "s") -> str:
    """Formats a time as ISO 8601 in UTC, truncated to the unit: 2027-01-02T03:04:05Z."""
    return str(np.datetime_as_string(np.datetime64(int(time_ns), "ns"), unit, "UTC"))
