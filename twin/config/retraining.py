"""The site file's `[retrain]` table."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import Field, field_validator

from twin.config.base import ONE_OR_MORE, Name, Settings

NEVER = "never"


class RetrainSettings(Settings):
    """When the service starts a retraining pass, how much work it does, and which sensors it leaves out."""

    schedule: str = Field(default="0 3 * * sun", max_length=200)
    """A cron expression in the site's time zone, or `"never"`."""
    drift: float = Field(default=0.005, gt=0, le=1)
    """A pass also starts, at most daily, when the frequencies have moved by this share."""
    thoroughness: float = Field(default=1.0, ge=0.01, le=20)
    """A factor on the amount of simulation and training."""
    without: Annotated[tuple[Name, ...], ONE_OR_MORE] = ()
    """Sensors that nothing is learned from, such as one that awaits repair."""

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, schedule: str) -> str:
        schedule = " ".join(schedule.lower().split())
        if schedule == NEVER:
            return schedule
        try:
            if len(schedule.split()) != 5:
                raise CronSimError("it needs five fields")
            next(CronSim(schedule, datetime(2000, 1, 1, tzinfo=UTC)))
        except (CronSimError, StopIteration) as error:
            raise ValueError(
                f"this is not a cron expression ({str(error).lower() or 'it never comes round'}). Give the "
                f'minute, hour, day, month and weekday, as in "0 3 * * sun", or "{NEVER}"'
            ) from None
        return schedule

    def check(self, sensors: Collection[str]) -> None:
        """Raises unless every name under `without` is one of the site's `sensors`."""
        if unknown := set(self.without) - set(sensors):
            raise ValueError(
                f"[retrain] without lists '{min(unknown)}', which no [[sensor]] is named. Correct the name"
            )
