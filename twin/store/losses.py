"""What the store has lost for good, and the sentences that tell a person so."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from streams.times import DAY_NS, HOUR_NS
from twin.util.formatting import listed, moment

_NAMED_FILES = 3
_WHAT = {
    "raw": "samples",
    "refused": "the list of the stamps that lay in the future",
    "journal": "the last samples that it acknowledged",
    "revised": "hindsight estimates",
    "records": "alarm events, statistics and extremes",
}


class Loss(NamedTuple):
    """One kind of data that one batch lacks. It is a row of the table `losses`."""

    kind: str  # that of a part, "journal" or "revised"
    batch: int  # or the start of a revised period
    path: str  # of the file that is missing or damaged
    first_ns: int | None  # None where it is not known
    last_ns: int | None
    found_day: float

    def reaches(self, start_ns: int, end_ns: int) -> bool:
        """Where its end is not known, it lies before the loss was found, but for a clock that runs ahead."""
        latest_ns = max(round(self.found_day * DAY_NS), self.first_ns or 0) + HOUR_NS
        return (self.first_ns or start_ns) < end_ns and (self.last_ns or latest_ns) >= start_ns


def describe(losses: Iterable[Loss]) -> list[str]:
    """Returns one sentence for each kind of data, with its period and its files."""
    by_kind: dict[str, list[Loss]] = defaultdict(list)
    for loss in losses:
        by_kind[loss.kind].append(loss)
    return [
        f"The store lacks {_WHAT.get(kind, kind.replace('estimates_', 'estimates of '))}{_period(of_kind)}. "
        f"Missing or damaged: {listed((loss.path for loss in of_kind), _NAMED_FILES)}."
        for kind, of_kind in by_kind.items()
    ]


def _period(losses: list[Loss]) -> str:
    firsts_ns = [loss.first_ns for loss in losses if loss.first_ns is not None]
    lasts_ns = [loss.last_ns for loss in losses if loss.last_ns is not None]
    if not firsts_ns:
        return ""
    if not lasts_ns:
        return f", after {moment(min(firsts_ns))} UTC"
    return f" between {moment(min(firsts_ns))} and {moment(max(lasts_ns))} UTC"
