"""The site file's `[report]` table."""

from pydantic import Field

from twin.config.base import Settings


class ReportSettings(Settings):
    """Whether `twin run` makes the monthly report, and on which day of the next month."""

    enabled: bool = True
    """Whether `twin run` makes the monthly report."""
    day: int = Field(default=1, ge=1, le=28)
    """The day of the next month, up to 28, on which it does so at 06:00."""
