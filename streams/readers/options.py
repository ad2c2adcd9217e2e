"""Settings for what a file does not say about itself."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal
from zoneinfo import ZoneInfo

from streams.errors import RecordingError


class AmbiguousOption(RecordingError):
    """A file can be read in two ways, and `setting` must decide. With the value `trial` it can be opened."""

    def __init__(self, error: RecordingError, setting: str, trial: Any) -> None:
        super().__init__(*error.args)
        self.setting, self.trial = setting, trial


@dataclass(frozen=True)
class ReadOptions:
    """The site file's `[files]` table and its `timezone`."""

    timezone: str = "UTC"
    """The zone of the files' stamps. The site's own zone replaces this default."""
    time_column: str | tuple[str, str] | None = None
    """The time column; or a date and a time column, or a GPS week and its seconds."""
    day_first: bool | None = None
    """How to read `01/02/2024`, if no date in the file settles it."""
    start: datetime | None = None
    """When every file without dates begins, such as `2024-05-31T14:30:00`."""
    rate_hz: float | None = None
    """The rate of a file with no time column."""
    time_unit: Literal["ns", "us", "ms", "s", "min", "h", "d"] | None = None
    """The unit of a count since `start`, from `"ns"` to `"d"`; by default seconds."""
    time_scale: Literal["gps", "civil"] | None = None
    """`"gps"` or `"civil"`, for `time_column` or a heading such as `GPS time`."""
    swap_day_month: bool = False
    """Whether every table has 11 April written as `2022-11-04`."""
    columns: tuple[str, ...] = ()
    """The names of all the columns of a file with no header."""
    separator: Literal[",", ";", "\t", "|", " "] | None = None
    """A comma, semicolon, tab, vertical bar or space."""
    decimal: Literal[".", ","] | None = None
    """`"."` or `","`, where `1,234` could be either."""
    encoding: str | None = None
    """Such as `"cp1252"` or `"gbk"`; by default Unicode."""
    missing: tuple[float | str, ...] = ()
    """More words and numbers that mean no value, such as `["ERR", 9999]`."""
    # It is left out of a site's dumps, whose digests stored monitors are compared with.
    id_column: str | tuple[str, ...] | None = field(default=None, metadata={"exclude": True})
    """The column or columns that tell the sensors of a long table apart; `[]` for none."""

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise RecordingError(
                f'timezone "{self.timezone}" is unknown. Use a name such as "Europe/Berlin" or "UTC".'
            ) from None
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise RecordingError(
                f'[files] encoding "{self.encoding}" is unknown. Use a name such as "cp1252" or "gbk".'
            ) from None
        if self.rate_hz is not None and not 0 < self.rate_hz < 1e9:
            raise RecordingError(f"[files] rate_hz is {self.rate_hz}. Give the samples per second, above 0.")
