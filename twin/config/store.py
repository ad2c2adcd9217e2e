"""The site file's `[store]` table."""

from typing import Annotated

from pydantic import Field

from twin.config.base import Settings

_Days = Annotated[float | None, Field(ge=1)]


class Retention(Settings):
    """For how many days each kind of data is kept. Without a number it is kept for ever."""

    raw_days: _Days = None
    """Raw samples, unless a capture or `journal_days` still needs them."""
    estimates_days: _Days = None
    """Estimates and wind. The page's history goes on from the extremes."""
    statistics_days: _Days = None
    """Ten-minute statistics, and the extremes."""
    events_days: _Days = None
    """The history of alarms and of the sensors' health."""
    captures_days: _Days = None
    """The raw data around alarms."""
    journal_days: _Days = None
    """The journal, once its contents are in the store."""

    def days_of(self, kind: str) -> float | None:
        """Returns for how long the store keeps its files of one kind."""
        if kind in ("raw", "refused"):  # The journal reads its samples from these files.
            return self.raw_days and max(self.raw_days, self.journal_days or 0)
        if kind == "records":  # They are a copy of rows, so they go with the first of those.
            return min(filter(None, (self.statistics_days, self.events_days)), default=None)
        return self.estimates_days  # Wind, and the estimates of every quantity, are kept equally long.
