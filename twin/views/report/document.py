"""The report: a summary of a record that can write itself as one HTML file."""

from collections.abc import Sequence
from pathlib import Path

from twin.views.report.record import RecordSummary
from twin.views.report.sections import write_report


class Report(RecordSummary):
    """One self-contained HTML file about a record of any length. `add` the results, and then `write` it."""

    def write(
        self, path: Path, notes: Sequence[str] = (), score_rows: Sequence[tuple[str, str]] = ()
    ) -> None:
        """`notes` join the summary. `score_rows` are (label, figure), and are marked as simulated."""
        write_report(self, path, notes, score_rows)
