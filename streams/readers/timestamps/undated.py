"""Files that do not say when they were recorded."""

from datetime import datetime
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from streams.errors import RecordingError
from streams.readers.options import ReadOptions

# What a file lacks: the date of its times of day, the start that it counts from, or any time at all.
Lack = Literal["date", "start", "time"]


class Undated(RecordingError):
    """A file does not say when it was recorded, and `[files]` must."""

    def __init__(self, message: str, lacks: Lack = "start") -> None:
        super().__init__(message)
        self.lacks = lacks


def stated_start(path: Path, options: ReadOptions, reason: str, lacks: Lack = "start") -> datetime:
    """Returns the user's `start`, or raises `Undated`. `reason` says why the file needs it."""
    start = options.start
    if start is None:
        raise Undated(f"{path}: {reason}. Set [files] start, such as 2024-05-31T14:30:00.", lacks)
    return start if start.tzinfo else start.replace(tzinfo=ZoneInfo(options.timezone))
