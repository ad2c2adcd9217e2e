"""Converts local time to UTC, including the hours that daylight saving repeats or skips."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from streams.block import SECOND_NS, Mask, Times

NO_TIME = int(np.iinfo(np.int64).min)  # NumPy's NaT

# What a file calls its zone.
ZONE_KEY = re.compile(r"time ?zone|tz(?: cd)?|zeitzone|(?:utc|gmt) ?offset|时区")

_QUARTER_HOUR_S = 900  # clocks change only on a quarter hour
_ZONE_HOURS = {"": 0, "z": 0, "utc": 0, "gmt": 0, "cet": 1, "mez": 1, "cest": 2, "mesz": 2, "jst": 9}
_ZONE = re.compile(r"([a-z]*) ?(?:([+-])(\d\d?):?(\d\d)?)?(?: utc)?")


def offset_s(zone: str) -> int | None:
    """Parses `z`, `+01:00` or `utc-5` as seconds ahead of UTC. An ambiguous name, like `cst`, gives None."""
    match = _ZONE.fullmatch(zone)
    if not match or match[1] not in _ZONE_HOURS:
        return None
    stated = int(match[3] or 0) * 3600 + int(match[4] or 0) * 60
    return _ZONE_HOURS[match[1]] * 3600 + (-stated if match[2] == "-" else stated)


def named_zone(name: str) -> tzinfo | None:
    """Parses `Europe/Berlin`, `UTC` or `+01:00`. CET or EST may include summer time or not, so it is None."""
    if re.fullmatch(r"[A-Za-z]+/[\w/+-]+", name):
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(name)
    if re.fullmatch(r"(?:utc|gmt|z)|(?:utc|gmt) ?[+-][\d:]+|[+-]\d\d?:\d\d", name.lower()):
        ahead_s = offset_s(name.lower())
        return timezone(timedelta(seconds=ahead_s)) if ahead_s is not None and abs(ahead_s) < 86400 else None
    return None


def utc_readings(wall_ns: Times, zone: tzinfo) -> tuple[Times, Times]:
    """Converts to UTC twice: by the offset before, and by the offset after, the nearest change of the clocks.

    The two are equal except in the repeated hour (first < second) and the skipped hour (first > second).
    """
    quarters, which = np.unique(wall_ns // (_QUARTER_HOUR_S * SECOND_NS), return_inverse=True)
    walls = [datetime.fromtimestamp(int(quarter) * _QUARTER_HOUR_S, UTC) for quarter in quarters]
    offsets = [[zone.utcoffset(wall.replace(tzinfo=None, fold=fold)) for wall in walls] for fold in (0, 1)]
    before, after = np.array(offsets, dtype="timedelta64[ns]").astype(np.int64)
    return wall_ns - before[which], wall_ns - after[which]


def second_pass(wall_ns: Times, repeated: Mask, shift_ns: int) -> Mask | None:
    """Marks the rows of the second pass through a repeated hour. Returns None if their order does not tell.

    `wall_ns` holds that hour's rows, marked by `repeated`, and the rows next to them, in the file's order.
    """
    if np.sign(np.diff(wall_ns)).sum() < 0:
        backwards = _second_pass_forwards(wall_ns[::-1], repeated[::-1], shift_ns)
        return None if backwards is None else np.flip(backwards)
    return _second_pass_forwards(wall_ns, repeated, shift_ns)


def _second_pass_forwards(wall_ns: Times, repeated: Mask, shift_ns: int) -> Mask | None:
    if not repeated[1:-1].all():
        return None
    steps = np.diff(wall_ns)
    hourly = len(steps) > 1 and bool((steps % shift_ns == 0).all())
    (turns,) = np.nonzero(steps == 0 if hourly else steps <= -shift_ns // 2)
    if len(turns) == 1 and repeated[turns[0] : turns[0] + 2].all():
        return np.arange(len(wall_ns)) > int(turns[0])
    if len(turns) == 0 and repeated[0] != repeated[-1]:  # the file starts or ends within the hour
        return np.full(len(wall_ns), repeated[0])
    if len(turns) == 0 and steps.size and steps.max() > shift_ns:  # nothing was logged in one of the passes
        gap = int(steps.argmax())
        return np.arange(len(wall_ns)) > gap if (steps > shift_ns).sum() == 1 else None
    return None
