"""Mode tracking and structural-change alarms for a site. The numerical methods are in `fem.tracking`.

`windows` and `archive` identify the modes of each hour, `database` stores them, `change_alarm` tests them for
a change, and `status` and `latest` read the results. `twin.jobs.track` runs these steps, and
`twin.jobs.accept` records a person's decision on an alarm. See docs/how-to/modes.md.
"""

from fem.tracking.observations import ChangeAlarm
from twin.tracking.status import ChangeStatus, TrackedMode, mark_retrained, standing, tracked_modes

__all__ = ["ChangeAlarm", "ChangeStatus", "TrackedMode", "mark_retrained", "standing", "tracked_modes"]
