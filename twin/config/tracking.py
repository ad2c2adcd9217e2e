"""The site file's `[tracking]` table."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from twin.config.base import ONE_OR_MORE, Name, Settings


class TrackingSettings(Settings):
    """The sensors and the band in which modes are tracked, and the changes that raise an alarm."""

    enabled: bool = True
    """Whether `twin run` tracks the modes every hour."""
    sensors: Annotated[tuple[Name, ...], ONE_OR_MORE] = ()
    """The sensors to find them in; by default as for `twin identify`."""
    lowest_hz: float = Field(default=0.04, ge=0.001)
    """The band's low edge."""
    highest_hz: float = 20.0
    """Its high edge."""
    least_change: float = Field(default=0.005, ge=0, le=0.1)
    """A frequency or a gauge that changes by a smaller share raises nothing."""
    critical_change: float = Field(default=0.05, gt=0, le=0.5)
    """From this share of a frequency on, the alarm is critical."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.lowest_hz >= self.highest_hz:
            raise ValueError("lowest_hz must be below highest_hz")
        if self.least_change >= self.critical_change:
            raise ValueError("least_change must be below critical_change. Both are shares: 0.01 is 1 %")
        return self
