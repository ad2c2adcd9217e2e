"""Sorts the results of a revision into ten-minute periods, and writes those."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from streams.block import Mask, Times
from twin.monitor.period_statistics import PERIOD_NS
from twin.results import Results
from twin.store.batch import StoreBatch
from twin.store.history import STORED_WIDTHS_S
from twin.store.indicators import indicator_rows
from twin.store.revisions import Revisions


class PeriodWriter:
    """Leaves out the results from before `start_ns`, which begins a period, and from `until_ns` on."""

    def __init__(self, revisions: Revisions, start_ns: int, until_ns: int) -> None:
        self._revisions, self._start_ns, self._until_ns = revisions, start_ns, until_ns
        self._batches: dict[int, StoreBatch] = defaultdict(StoreBatch)
        self._left_out: set[int] = set()
        # The summaries wait for the end, since an indicator may come any time after its period.
        self._summaries: dict[int, dict[str, list[tuple[object, ...]]]] = defaultdict(
            lambda: {"extremes": [], "statistics": [], "indicators": []}
        )

    def add(self, results: Results) -> None:
        for estimates in results.outputs:
            for batch, rows in self._split(estimates.time_ns):
                batch.estimates.append(estimates.rows(rows))
        for wind in results.wind:
            for batch, rows in self._split(wind.time_ns):
                batch.wind.append(wind.rows(rows))
        for statistics in results.statistics:
            if self._start_ns <= statistics.start_ns and statistics.end_ns <= self._until_ns:
                self._batches[statistics.start_ns].statistics.append(statistics)
        for row in indicator_rows(results.indicators):
            if self._start_ns <= (time_ns := row[0]) < self._until_ns:
                self._summaries[time_ns - time_ns % PERIOD_NS]["indicators"].append(row)
        # The statistics of a period wait for its most delayed estimates, so they come last.
        self._write_before(min((statistics.start_ns for statistics in results.statistics), default=0))

    def leave_out(self, start_ns: int) -> None:
        """Writes nothing of this period, so that it keeps the estimates that it has."""
        self._left_out.add(start_ns)

    def finish(self) -> None:
        self._write_before(self._until_ns)
        for start_ns, rows_by_table in sorted(self._summaries.items()):
            if start_ns not in self._left_out:
                until_ns = min(start_ns + PERIOD_NS, self._until_ns)
                self._revisions.write_summary(start_ns, until_ns, rows_by_table)

    def _write_before(self, end_ns: int) -> None:
        for start_ns in sorted(start_ns for start_ns in self._batches if start_ns < end_ns):
            batch, summary = self._batches.pop(start_ns), self._summaries[start_ns]
            if start_ns not in self._left_out:
                self._revisions.write(start_ns, batch)
            summary["extremes"] += (row for row in batch.extreme_rows() if row[0] == STORED_WIDTHS_S[0])
            summary["statistics"] += batch.statistic_rows()

    def _split(self, time_ns: Times) -> Iterator[tuple[StoreBatch, Mask]]:
        starts_ns = time_ns - time_ns % PERIOD_NS
        is_inside = (time_ns >= self._start_ns) & (time_ns < self._until_ns)
        for start_ns in np.unique(starts_ns[is_inside]).tolist():
            yield self._batches[start_ns], is_inside & (starts_ns == start_ns)
