"""`twin track`: identifies the modes of new hours, tracks them, and tests them for structural change."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fem.static.shapes import Shape
from fem.tracking.observations import ModeHistory
from fem.tracking.weather_correction import correct_for_weather
from fem.updating.pairing import Measured
from twin.config.site import Site
from twin.errors import USER_ERRORS
from twin.site.recordings import Recordings
from twin.store import Store, data_folder
from twin.tracking import database
from twin.tracking.archive import untracked_hours, windows_of_archive
from twin.tracking.change_alarm import modal_evidence, reference_model, update_change_alarm
from twin.tracking.channels import tracked_channels
from twin.tracking.coverage import modal_notes, static_notes, unarmed_reason
from twin.tracking.database import Window
from twin.tracking.frequency_tables import read_frequency_table
from twin.tracking.imported_history import continuing, missing_notes
from twin.tracking.latest import Frequency, latest_modes, newest_rows, store_levels
from twin.tracking.static_evidence import static_evidence
from twin.tracking.static_table import StaticTable
from twin.tracking.status import ChangeStatus, change_status, standing
from twin.tracking.windows import search_band_hz, windows_of_files
from twin.util.formatting import moment
from twin.util.progress import Progress, ignore_progress


@dataclass(frozen=True)
class Tracked:
    """The result of `track`."""

    windows: int  # how many new windows were stored
    frequencies: list[Frequency]
    modes: list[Measured]  # the same, with their shapes, as updating takes them
    standing: ChangeStatus
    notes: list[str]
    shapes: list[Shape] = field(default_factory=list)  # the static evidence of the same days as `modes`


def track(
    site: Site,
    files: Sequence[Path] = (),
    progress: Progress = ignore_progress,
    until_ns: int | None = None,
    every_hour: bool = False,
) -> Tracked:
    """Tracks the modes in `files`, or else in what is new in the store. Data that it has seen counts once.

    The result's modes are those of the newest days of that data before `until_ns`. The test for structural
    change covers all of it.
    """
    if not (channels := tracked_channels(site)):
        return Tracked(0, [], [], standing(site), ["No sensor can show modes."])
    if not files and not site.tracking.enabled:
        return Tracked(0, [], [], standing(site), [f"Tracking is switched off in {site.path}."])
    recordings = Recordings(site, files) if files else None
    with database.writing(site.folder) as modes_db:
        windows_before, notes = len(modes_db), recordings.notes if recordings else []
        band_hz = partial(search_band_hz, site, modes_db)
        windows: Iterable[Window] = ()
        if recordings:
            windows = windows_of_files(site, recordings, channels, band_hz, until_ns)
        elif (data_folder(site) / "store.sqlite").exists():
            store = Store(site, create=False)
            hours = untracked_hours(store, modes_db, until_ns, every_hour)
            windows = windows_of_archive(store, modes_db, hours, channels, band_hz, notes)
        rows = _stored(site, modes_db, windows, bool(files), progress)

        history = modes_db.history()
        if not files and not len(history):
            notes.append("The store holds no whole hour of vibration yet, so nothing has been judged.")
        elif (files or rows) and not history.mode_count[rows].any():
            notes.append(
                "No mode was found, so no frequency has been judged. It needs a longer record of "
                f"{channels[0].kind} sensors, or more wind or traffic."
            )
        if not files and (backlog := modes_db.read_value("due_hours")):
            notes.append(f"{len(backlog):,} later hours are left for the next call, or for --every-hour.")
        wanted = rows if files else range(len(history))
        wanted = wanted if until_ns is None else sorted(modes_db.rows_until(until_ns) & set(wanted))
        return _judge(site, modes_db, history, len(modes_db) - windows_before, wanted, notes, progress)


def _stored(
    site: Site,
    modes_db: database.ModeDatabase,
    windows: Iterable[Window],
    are_from_files: bool,
    progress: Progress,
) -> list[int]:
    """Stores the windows, and returns their rows.

    One from the store takes the place of an earlier one for its hour, which lacked some late samples.
    """
    rows, static_table = [], StaticTable(site, modes_db.connection)
    progress("Tracking modes", None)
    for window in windows:
        if not are_from_files or (row := modes_db.find_duplicate(window)) is None:
            row = modes_db.add(window, None if are_from_files else modes_db.find_within(window))
            if window.static:
                static_table.add(row, window.static)
        rows.append(row)
        modes_db.commit()
        progress(f"Tracking modes, at {moment(window.end_ns)}", None)
    return rows


def track_frequencies(site: Site, files: Sequence[Path], progress: Progress = ignore_progress) -> Tracked:
    """Tracks frequencies that were identified elsewhere. A time that it has seen before counts once."""
    progress("Reading the frequencies", None)
    table = read_frequency_table(site, files)
    with database.writing(site.folder) as modes_db:
        windows_before, table = len(modes_db), continuing(table, modes_db)
        rows = sorted(modes_db.add_imported(table))
        progress("Testing for structural change", None)
        added, history = len(modes_db) - windows_before, modes_db.history()
        notes = table.notes + missing_notes(modes_db, history)
        return _judge(site, modes_db, history, added, rows, notes, progress)


def _judge(
    site: Site,
    modes_db: database.ModeDatabase,
    history: ModeHistory,
    added: int,
    rows: Sequence[int],
    notes: list[str],
    progress: Progress,
) -> Tracked:
    """Tests the whole history for structural change, and returns the modes of the newest of `rows`."""
    static_table = StaticTable(site, modes_db.connection)
    static = static_table.history(len(history))
    evidence, has_static = static_evidence(site, modes_db, static, history)
    modes_db.write_value("unarmed_reason", unarmed_reason(modes_db, history, has_static))
    notes += static_notes(static_table, history, has_static)
    shapes = static.medians(newest_rows(modes_db, history, rows)) if rows else []
    if not history.modes:
        update_change_alarm(site, modes_db, [evidence])
        return Tracked(added, [], [], change_status(modes_db), notes, shapes)
    model = None
    try:
        if history.mode_count.any():  # Imported modes have no shapes by which to find them in the model.
            model = reference_model(site, modes_db, history, tracked_channels(site), progress)
    except USER_ERRORS as error:  # the measured baseline needs no model
        notes.append(str(error))
    update_change_alarm(site, modes_db, [modal_evidence(site, modes_db, history, model), evidence])
    notes += modal_notes(site, modes_db, history, model)
    corrected = correct_for_weather(history, modes_db.detector_state())
    store_levels(modes_db, history, corrected)
    frequencies, modes = latest_modes(site, modes_db, history, corrected, rows)
    with_shapes = [mode for mode in modes if mode.shape and mode.shape.probes]
    return Tracked(added, frequencies, with_shapes, change_status(modes_db), notes, shapes)
