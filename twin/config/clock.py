"""The `clock` table of a `[[sensor]]`."""

from typing import Self

import numpy as np
from pydantic import AwareDatetime, Field, model_validator

from streams.block import SECOND_NS, Times
from twin.config.base import Settings


class Clock(Settings):
    """How a logger's stamps differ from the site's time."""

    offset_s: float = Field(default=0.0, ge=-4e9, le=4e9)
    """What to add to each stamp."""
    drift_ppm: float = Field(default=0.0, ge=-1e5, le=1e5)
    """How fast the clock runs."""
    at: AwareDatetime | None = None
    """The stamp for which `offset_s` alone is right; a drift needs it."""
    steady: bool = True
    """Whether the logger samples evenly, so that uneven stamps are jitter."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.drift_ppm and not self.at:
            raise ValueError(
                "drift_ppm needs the time that it counts from, such as at = 2025-06-01T00:00:00Z"
            )
        return self

    def true_ns(self, stamp_ns: Times) -> Times:
        """The site's time at each of the logger's stamps."""
        return stamp_ns + self._correction_ns(stamp_ns) if self.offset_s or self.drift_ppm else stamp_ns

    def stamp_ns(self, true_ns: Times) -> Times:
        """The inverse of `true_ns`, by fixed-point iteration."""
        first_guess_ns = true_ns - round(self.offset_s * SECOND_NS)
        return true_ns - self._correction_ns(true_ns - self._correction_ns(first_guess_ns))

    def _correction_ns(self, stamp_ns: Times) -> Times:
        since_ns = stamp_ns - (self.at.timestamp() * SECOND_NS if self.at else 0.0)
        gained_ns = since_ns * self.drift_ppm / (1e6 + self.drift_ppm)
        return round(self.offset_s * SECOND_NS) - np.rint(gained_ns).astype(np.int64)
