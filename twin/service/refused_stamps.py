"""Finds the stamps that lay in the future only because the machine's clock was behind."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from streams.block import Block
from twin.config.site import Site
from twin.journal.entries import BelievedSpan, ClockCorrected, Samples
from twin.service.source_progress import FURTHEST_AHEAD_NS

# A logger's lead and the step of the machine's clock count as equal within this. It allows for uploads.
_TOLERANCE_NS = FURTHEST_AHEAD_NS // 2


class _Run(NamedTuple):
    """One sensor's stamps that have been refused since it last had one accepted."""

    span: BelievedSpan
    lead_ns: int  # of its last stamp over the machine's clock, when that stamp came
    offset_ns: int  # of the machine's clock from the monotonic clock, at the same moment


class RefusedStamps:
    """A run of refused stamps is believed once the machine's clock has been put forward by their lead."""

    def __init__(self, site: Site, date_ns: Callable[[], int], monotonic_ns: Callable[[], int]) -> None:
        self._clocks = {sensor.name: sensor.clock for sensor in site.sensors}
        self._date_ns, self._monotonic_ns = date_ns, monotonic_ns
        self._runs: dict[str, _Run] = {}
        self._believed: list[BelievedSpan] = []  # They wait until the monitor has passed them.

    def note(self, samples: Samples, accepted: Sequence[Block]) -> None:
        """`accepted` has each block of the samples without its rows in the future."""
        self._believe_explained_runs()
        for (sensors, sent), block in zip(samples.blocks, accepted, strict=True):
            for sensor in sensors:
                run = self._runs.pop(sensor, None)
                if len(block) == len(sent):
                    continue
                time_ns = self._clocks[sensor].true_ns(sent.time_ns)
                if len(time_ns := time_ns[time_ns > samples.latest_ns]):
                    first_ns, last_ns = int(time_ns.min()), int(time_ns.max())
                    span = BelievedSpan(
                        sensor, min(first_ns, run.span.first_ns if run else first_ns), last_ns
                    )
                    self._runs[sensor] = _Run(span, last_ns - self._date_ns(), self._offset_ns())

    def due_correction(self, released_ns: int | None) -> ClockCorrected | None:
        """`released_ns` is the monitor's. A revision can judge only what that has passed."""
        self._believe_explained_runs()
        if not self._believed or (released_ns or 0) < max(span.last_ns for span in self._believed):
            return None
        believed, self._believed = self._believed, []
        return ClockCorrected(believed)

    def _believe_explained_runs(self) -> None:
        for sensor, run in list(self._runs.items()):
            if abs(self._offset_ns() - run.offset_ns - run.lead_ns) <= _TOLERANCE_NS:
                self._believed.append(self._runs.pop(sensor).span)

    def _offset_ns(self) -> int:
        return self._date_ns() - self._monotonic_ns()
