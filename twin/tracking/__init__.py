"""Mode tracking and the guard against structural change. See docs/reference/modes.md.

hours (`windows`) -> tracks (`following`) -> `logbook` -> `features` -> `environment` -> `contrast` -> `guard`

`twin.jobs.track` runs that, and `twin.jobs.accept` is how a person answers.
"""

from twin.tracking.history import Alarm
from twin.tracking.readings import Standing, TrackedMode, mark_retrained, standing, tracked_modes

__all__ = ["Alarm", "Standing", "TrackedMode", "mark_retrained", "standing", "tracked_modes"]
