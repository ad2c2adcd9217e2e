"""GPS time, which counts weeks from 1980 and ignores leap seconds."""

import re
from functools import cache
from importlib.resources import files

import numpy as np

from streams.block import SECOND_NS, Floats, Times
from streams.times import DAY_NS, WEEK_NS

ROLLOVER_NS = 1024 * WEEK_NS  # satellites send the week in ten bits
GPS_EPOCH_NS = int(np.datetime64("1980-01-06", "ns").astype(np.int64))

_LEAP = re.compile(r"^Leap\s+(\d{4})\s+(\w{3})\s+(\d+)\s+\S+\s+([+-])", re.MULTILINE)
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"


def leap_seconds(table: str) -> tuple[Times, Times]:
    """Reads the IANA time zone database's file `leapseconds`.

    Returns the GPS time of each leap since 1980, and GPS time's lead on UTC in seconds before and after each.
    """
    midnights_ns, signs = [], []
    for year, month, day, sign in _LEAP.findall(table):
        if int(year) >= 1980:
            last_day = np.datetime64(f"{year}-{_MONTHS.split().index(month) + 1:02}-{day}", "ns")
            midnights_ns.append(last_day.astype(np.int64) + DAY_NS)
            signs.append(int(f"{sign}1"))
    ahead_s = np.cumsum([0, *signs], dtype=np.int64)
    return np.array(midnights_ns, np.int64) + SECOND_NS * ahead_s[1:], ahead_s


@cache
def _known_leap_seconds() -> tuple[Times, Times]:
    return leap_seconds((files("tzdata") / "zoneinfo" / "leapseconds").read_text(encoding="utf-8"))


def gps_to_utc(gps_ns: Times) -> Times:
    """Converts GPS time, in nanoseconds since 1970, to UTC. A leap second repeats the second after it."""
    since_ns, ahead_s = _known_leap_seconds()
    return gps_ns - SECOND_NS * ahead_s[np.searchsorted(since_ns, gps_ns, side="right")]


def week_to_calendar(weeks: Floats, seconds: Floats) -> Times:
    """Converts a week and the seconds into it to nanoseconds since 1970, on the same clock."""
    within_ns = np.rint(seconds * 1e6).astype(np.int64) * 1000
    return np.asarray(GPS_EPOCH_NS + weeks.astype(np.int64) * WEEK_NS + within_ns)


def rollovers_behind(time_ns: int, reference_ns: int) -> int:
    """Counts the periods of 1,024 weeks that bring a date within a year of a later reference, or gives 0."""
    periods = round((reference_ns - time_ns) / ROLLOVER_NS)
    fits = abs(reference_ns - time_ns - periods * ROLLOVER_NS) < 366 * DAY_NS
    return max(periods, 0) if fits else 0
