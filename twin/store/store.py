"""The store as a whole: how it is opened and healed, what it lacks, and a period as the monitor gave it."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from models.outputs import DISPLACEMENT, Quantity
from twin.config.outputs import OUTPUT_KINDS
from twin.config.sensor_kinds import READING_QUANTITIES
from twin.config.site import Site
from twin.journal.input_log import Journal
from twin.monitor.period_statistics import PERIOD_NS
from twin.results import Estimates, Results
from twin.store import parts, revision_index
from twin.store.healing import Healer, Survey
from twin.store.history_reader import HistoryReader
from twin.store.journal_tail import JournalTail
from twin.store.losses import Loss
from twin.store.opening import index_for_reading, index_for_writing, revisions_lock
from twin.store.revisions import Revisions
from twin.store.row_reader import to_indicators, to_statistics
from twin.store.time_range import EARLIEST_NS, LATEST_NS

_WINDOW_CELLS = 1_000_000  # a row of raw samples has 4 cells, and takes some 470 bytes while it is sorted
_LOST_REVISIONS = """
SELECT batch FROM losses AS lost WHERE kind = 'revised'
AND EXISTS (SELECT 1 FROM parts WHERE kind = 'raw' AND last_ns >= lost.first_ns AND first_ns <= lost.last_ns)
AND NOT EXISTS (
    SELECT 1 FROM losses WHERE kind = 'raw' AND last_ns >= lost.first_ns AND first_ns <= lost.last_ns)
"""


def data_folder(site: Site) -> Path:
    return site.folder / "data"


class Store(HistoryReader):
    """All that a site has measured and estimated. Ranges include their start and not their end.

    Any thread may read. Reads include what this object has not yet taken to the disk. Without `create` it is
    a reader beside the service, and its reads include what that has acknowledged and not yet stored. A long
    range is read in `windows` of about `window_cells` table cells each.
    """

    def __init__(
        self, site: Site, folder: Path | None = None, create: bool = True, window_cells: int = _WINDOW_CELLS
    ) -> None:
        folder = folder or data_folder(site)
        self.site, self.journal = site, Journal(folder / "journal")
        index, is_copy = (
            (index_for_writing(folder), False) if create else index_for_reading(site, folder, self.journal)
        )
        tail = None if create else JournalTail(site, self.journal, index)
        if tail and is_copy:
            tail.freeze()
        super().__init__(folder, index, tail, window_cells)
        self.lost_revisions: frozenset[int] = frozenset()  # the periods that can be revised once more

    def heal(self, stored_before: int | None = None) -> None:
        """Reconciles the index with the files and the journal, as the service does at its start.

        The batches from `stored_before` on, by default the checkpoint, are left for the journal to complete.
        """
        with self.writing:
            first = self.journal.stored_before() if stored_before is None else stored_before
            survey = Survey(self.folder, self.index, self.journal, first, self.files.garbled.copy())
            if survey.unlisted or not survey.is_in_order:
                healer = Healer(self.site, self.folder, self.journal, survey, self.folder)
                healer.mend(self.index)
                healer.clear_away()
            self.files.unreadable, self.files.garbled = {}, set()
            self.lost_revisions = frozenset(start_ns for (start_ns,) in self.index.rows(_LOST_REVISIONS))

    def adopt(self, written: Revisions, start_ns: int, end_ns: int) -> None:
        """Stores revised periods, but none that has lost samples, since its live estimates had them all."""
        lacking = [loss for loss in self.losses() if loss.kind == "raw" and loss.first_ns is not None]
        with revisions_lock(self.folder), self.writing:
            for first_ns in range(start_ns, end_ns, PERIOD_NS):
                if not any(loss.reaches(first_ns, first_ns + PERIOD_NS) for loss in lacking):
                    revision_index.adopt(written, first_ns, self.revisions.folder, self.index)

    def losses(self, start_ns: int = EARLIEST_NS, end_ns: int = LATEST_NS) -> list[Loss]:
        """Returns what the store knows that it lacks of a range, since a file is missing or damaged."""
        losses = list(map(Loss._make, self.index.rows("SELECT * FROM losses")))
        losses += chain.from_iterable(self.files.unreadable.copy().values())
        return [loss for loss in losses if loss.reaches(start_ns, end_ns)]

    def quantities(self) -> list[Quantity]:
        """Returns displacement, and each other quantity that the site reports or the store holds."""
        return [
            quantity
            for quantity in (*OUTPUT_KINDS, *READING_QUANTITIES)
            if quantity == DISPLACEMENT or quantity in self.site.reported or self._spans(quantity)
        ]

    def monitored_period(self) -> tuple[int, int] | None:
        """Returns the range of the data that the monitor has worked through, with or without estimates.

        Samples that still wait for their estimates lie after it, and stray time stamps lie outside it.
        """
        batches = self._unstored()
        [(first_ns, last_ns)] = self.index.rows("SELECT min(time_ns), max(time_ns) FROM health")
        [(closed_ns,)] = self.index.rows("SELECT max(start_ns) FROM statistics")
        changes_ns = [first_ns, last_ns, *(change.time_ns for batch in batches for change in batch.health)]
        starts_ns = [closed_ns, *(period.start_ns for batch in batches for period in batch.statistics)]
        times_ns = [*(self.span("estimates") or ()), *(self.span("wind") or ())]
        # The monitor's clock runs on in a silence, so its other results count only as far as samples go.
        if raw := self.span("raw"):
            times_ns += [min(max(at_ns, raw[0]), raw[1]) for at_ns in changes_ns if at_ns]
            times_ns += [min(at_ns, raw[1]) for at_ns in starts_ns if at_ns and at_ns > min(times_ns or raw)]
        return (min(times_ns), max(times_ns) + 1) if times_ns else None

    def results(self, start_ns: int = EARLIEST_NS, end_ns: int = LATEST_NS) -> Iterator[Results]:
        """Yields a period as the monitor gave it, in bounded memory."""
        quantities = self.quantities()
        for window in self.windows("estimates", start_ns, end_ns):
            outputs: list[Estimates] = []
            for quantity in quantities:
                outputs += parts.to_estimates(self.estimates(*window, quantity=quantity), quantity)
            wind = self.wind(*window)
            yield Results(
                outputs=tuple(outputs),
                alarms=tuple(self.events(*window)),
                wind=(parts.to_wind(wind, self.site.bearing_deg),) if len(wind) else (),
                health=tuple(self.health(*window)),
                statistics=tuple(to_statistics(self.statistics(*window))),
                indicators=tuple(to_indicators(self.indicators(*window))),
            )
