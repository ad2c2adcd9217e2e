"""Checks that a table of frequencies continues those imported before, and says which modes it lacks."""

from dataclasses import replace

import numpy as np

from fem.tracking.observations import ModeHistory
from fem.tracking.robust_averages import median
from streams.block import Floats
from streams.errors import RecordingError
from streams.times import DAY_NS
from twin.tracking.database import ModeDatabase
from twin.tracking.frequency_tables import FrequencyTable
from twin.util.formatting import listed, moment

_SAME_MODE = 0.15  # in ln(frequency); a column this near to one that is missing may be that one, renamed
_MISSING_AFTER_NS = 7 * DAY_NS
_AFRESH = "move the site's tracking folder away, and give all the files in one call"


def continuing(table: FrequencyTable, modes_db: ModeDatabase) -> FrequencyTable:
    """Returns the rows that may be stored. They are tested in that order, so time must not go back."""
    if not len(known_ns := np.array(sorted(modes_db.imported_rows()), np.int64)):
        return table
    _refuse_renamed_columns(table, modes_db)
    is_late = ~np.isin(table.start_ns, known_ns) & (table.start_ns < known_ns[-1] - DAY_NS)
    if not is_late.any():
        return table
    if table.start_ns[0] < known_ns[0] - DAY_NS or is_late.all():
        raise RecordingError(
            f"The table begins at {moment(int(table.start_ns[0]))}, but frequencies up to "
            f"{moment(int(known_ns[-1]))} have already been judged. To add earlier ones, {_AFRESH}."
        )
    note = f"Left out: {is_late.sum():,} new rows among those already judged. To include them, {_AFRESH}."
    return replace(
        table,
        start_ns=table.start_ns[~is_late],
        temperature_c=table.temperature_c[~is_late],
        wind_m_s=table.wind_m_s[~is_late],
        frequency_hz=table.frequency_hz[~is_late],
        notes=[*table.notes, note],
    )


def missing_notes(modes_db: ModeDatabase, history: ModeHistory) -> list[str]:
    """Names the imported modes that have no value in the last week of the imported rows."""
    time_ns = history.time_ns
    is_recent = time_ns > time_ns[list(modes_db.imported_rows().values())].max() - _MISSING_AFTER_NS
    columns = _columns(modes_db, history)
    if missing := [name for name, log_hz in columns.items() if np.isnan(log_hz[is_recent]).all()]:
        return [
            f"Not watched, having no value in the last week: {listed(missing)}. A mode that has changed "
            "greatly may have left the band in which it is looked for."
        ]
    return []


def _columns(modes_db: ModeDatabase, history: ModeHistory) -> dict[str, Floats]:
    """Returns ln(frequency) in every window, for each column that has been imported."""
    tracks = modes_db.read_value("imported_tracks") or {}
    return {
        name: history.log_hz[:, history.modes.index(track)]
        for name, track in tracks.items()
        if track in history.modes
    }


def _refuse_renamed_columns(table: FrequencyTable, modes_db: ModeDatabase) -> None:
    """A renamed column would begin a new baseline, which would hide any change up to then."""
    stored = _columns(modes_db, modes_db.history())
    missing = {name: median(log_hz) for name, log_hz in stored.items() if name not in table.names}
    for name, log_hz in zip(table.names, median(np.log(table.frequency_hz)).tolist(), strict=True):
        near = [old for old, old_log_hz in missing.items() if abs(log_hz - old_log_hz) < _SAME_MODE]
        if near and name not in stored:
            raise RecordingError(
                f"The column {name} is new, and the table lacks {listed(near)}, of about the same frequency. "
                "If it is the same mode, give it its earlier name. If not, give both columns in one call."
            )
