"""`SITE/tracking/modes.sqlite`: every window's modes, the structural-change alarms, and the decisions."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fem.tracking.association import ModeTracker, are_same_frequencies
from fem.tracking.observations import ChangeAlarm, DetectorState, ModeHistory, Observations
from streams.block import Floats
from twin.tracking.static_windows import StaticWindow
from twin.util.locks import locked
from twin.util.sqlite_file import SqliteFile, SqliteFormat
from twin.util.state_codec import from_tagged, to_tagged

if TYPE_CHECKING:
    from twin.tracking.frequency_tables import FrequencyTable

FORMAT_VERSION = 1

_SCHEMA = """
CREATE TABLE IF NOT EXISTS windows (
    row INTEGER PRIMARY KEY, start_ns INTEGER, end_ns INTEGER, temperature_c REAL, wind_m_s REAL,
    activity REAL, channels TEXT);
CREATE INDEX IF NOT EXISTS windows_by_time ON windows (end_ns);
CREATE TABLE IF NOT EXISTS sightings (
    row INTEGER, mode INTEGER, frequency_hz REAL, std_hz REAL, damping_ratio REAL,
    PRIMARY KEY (row, mode)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS shapes (row INTEGER, mode INTEGER, shape BLOB, PRIMARY KEY (row, mode));
CREATE TABLE IF NOT EXISTS alarms (
    number INTEGER PRIMARY KEY, onset INTEGER, onset_ns INTEGER, raised_ns INTEGER, level TEXT, size REAL,
    subject TEXT, message TEXT);
CREATE TABLE IF NOT EXISTS decisions (
    time_ns INTEGER, decision TEXT, person TEXT, note TEXT, alarm INTEGER, rows INTEGER, baseline INTEGER,
    version TEXT);
CREATE TABLE IF NOT EXISTS memory (name TEXT PRIMARY KEY, value TEXT);
"""
_FORMAT = SqliteFormat(
    FORMAT_VERSION,
    _SCHEMA,
    "Make room on its disk, or restore it from a backup; deleting it would lose the baseline.",
)

Verdict = Literal["accepted", "dismissed"]
EvidenceKind = Literal["frequencies", "static"]  # Each has a baseline of its own.
# These are the keys of the table `memory`, whose values are JSON:
#   follower          the `ModeTracker`
#   imported_tracks   the track of each column of the imported tables of frequencies
#   archive_ns        the time up to which the store's hours have been put in `due_hours`
#   archive_batch     the store's newest batch of samples at that time
#   due_hours         the start and the end of each hour of the store that has yet to be tracked
#   alarm_evidence    the kinds of evidence behind each alarm, by its number
#   unarmed_reason    why nothing is being tested, or ""
#   not_judged        the first row and the stop of each run of windows whose weather was too new to judge
#   survey            the `ModelModes` of the commissioned FE model
#   levels            the latest corrected ln(frequency) of each track
#   retrained_levels  the same, as it was at the last retraining
ValueName = Literal[
    "follower",
    "imported_tracks",
    "archive_ns",
    "archive_batch",
    "due_hours",
    "alarm_evidence",
    "unarmed_reason",
    "not_judged",
    "survey",
    "levels",
    "retrained_levels",
]


@dataclass(frozen=True, eq=False)
class Window:
    """The weather and the identified modes of one period, usually an hour.

    Arrays are (modes,) unless marked. An unknown value is NaN.
    """

    start_ns: int
    end_ns: int
    temperature_c: float
    wind_m_s: float
    vibration_rms: float
    channels: Sequence[str]
    frequency_hz: Floats
    std_hz: Floats
    damping_ratio: Floats
    shapes: Floats  # (modes, channels)
    static: StaticWindow | None = None  # `StaticTable` stores it


@dataclass(frozen=True)
class Decision:
    """A person's decision to accept a change as the new normal, or to dismiss its alarm."""

    time_ns: int  # by the machine's clock
    decision: Verdict
    person: str
    note: str
    alarm: int | None  # the number of the alarm that it ended
    rows: int  # how many windows there were
    baseline: int | None  # the first row of the new baseline, if it moved
    version: str | None  # the model version whose BNN was accepted with it


def database_path(site_folder: Path) -> Path:
    return site_folder / "tracking" / "modes.sqlite"


@contextmanager
def reading(site_folder: Path) -> Iterator["ModeDatabase"]:
    """Opens one consistent view of the database, which is empty if nothing has been tracked."""
    path = database_path(site_folder)
    with _opened(path if path.exists() else ":memory:") as modes_db:
        modes_db.connection.execute("BEGIN")
        yield modes_db


@contextmanager
def writing(site_folder: Path) -> Iterator["ModeDatabase"]:
    """Opens the database once any other writer is done.

    If the block fails, what it has not committed is lost.
    """
    path = database_path(site_folder)
    with locked(path.with_name("lock")), _opened(path) as modes_db:
        yield modes_db
        modes_db.commit()


@contextmanager
def _opened(path: Path | str) -> Iterator["ModeDatabase"]:
    with SqliteFile(path, _FORMAT).opened() as connection:
        yield ModeDatabase(connection)


class ModeDatabase:
    """The queries on an open `modes.sqlite`. Its length is the number of windows."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def __len__(self) -> int:
        return int(self._rows("SELECT coalesce(max(row) + 1, 0) FROM windows")[0][0])

    def commit(self) -> None:
        self.connection.commit()

    def read_value(self, name: ValueName) -> Any:
        rows = self._rows("SELECT value FROM memory WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else None

    def write_value(self, name: ValueName, value: object) -> None:
        self._rows("INSERT OR REPLACE INTO memory VALUES (?, ?)", name, json.dumps(value))

    def tracker(self) -> ModeTracker:
        return from_tagged(ModeTracker, self.read_value("follower") or {})

    def add(self, window: Window, in_place_of: int | None = None) -> int:
        """Stores a window, associates its modes with tracks, and returns its row."""
        row, tracker = len(self) if in_place_of is None else in_place_of, self.tracker()
        for table in ("windows", "sightings", "shapes"):
            self._rows(f"DELETE FROM {table} WHERE row = ?", row)
        modes = tracker.associate(window.channels, window.frequency_hz, window.shapes)
        self.write_value("follower", to_tagged(tracker))
        span_ns = window.start_ns, window.end_ns
        conditions = *span_ns, window.temperature_c, window.wind_m_s, window.vibration_rms
        names = json.dumps(list(window.channels))
        self._rows("INSERT INTO windows VALUES (?, ?, ?, ?, ?, ?, ?)", row, *conditions, names)
        estimates = np.c_[window.frequency_hz, window.std_hz, window.damping_ratio].tolist()
        for mode, estimate, shape in zip(modes, estimates, window.shapes, strict=True):
            self._rows("INSERT INTO sightings VALUES (?, ?, ?, ?, ?)", row, mode, *estimate)
            self._rows("INSERT INTO shapes VALUES (?, ?, ?)", row, mode, shape.astype("<f4").tobytes())
        return row

    def imported_rows(self) -> dict[int, int]:
        """Returns the row of each imported window, by its start."""
        return dict(self._rows("SELECT start_ns, row FROM windows WHERE channels = '[]'"))

    def add_imported(self, table: "FrequencyTable") -> list[int]:
        """Stores a table of frequencies, and returns the row of each of its times. A known time counts once.

        Each column is a track. Its modes have no channels, shapes, damping or standard deviations.
        """
        tracker, tracks = self.tracker(), self.read_value("imported_tracks") or {}
        for name in table.names:
            if name not in tracks:
                tracks[name] = tracker.tracks_created = tracker.tracks_created + 1
        self.write_value("follower", to_tagged(tracker))
        self.write_value("imported_tracks", tracks)
        rows = self.imported_rows()
        times_ns, weather = table.start_ns.tolist(), np.c_[table.temperature_c, table.wind_m_s].tolist()
        for start_ns, conditions, frequencies in zip(times_ns, weather, table.frequency_hz, strict=True):
            if start_ns not in rows:
                rows[start_ns] = len(self)
                span_ns = start_ns, start_ns + table.duration_ns
                self._rows(
                    "INSERT INTO windows VALUES (?, ?, ?, NULL, NULL, NULL, '[]')", rows[start_ns], *span_ns
                )
            row = rows[start_ns]
            self._rows(
                "UPDATE windows SET temperature_c = coalesce(?, temperature_c), "
                "wind_m_s = coalesce(?, wind_m_s) WHERE row = ?",
                *conditions,
                row,
            )
            for name, hz in zip(table.names, frequencies.tolist(), strict=True):
                if hz > 0:
                    self._rows(
                        "INSERT OR REPLACE INTO sightings VALUES (?, ?, ?, NULL, NULL)", row, tracks[name], hz
                    )
                    self._rows("INSERT OR REPLACE INTO shapes VALUES (?, ?, x'')", row, tracks[name])
        return [rows[start_ns] for start_ns in times_ns]

    def find_duplicate(self, window: Window) -> int | None:
        """Returns the row of a stored window that covers this one's middle and has the same frequencies."""
        middle_ns = (window.start_ns + window.end_ns) // 2
        query = "SELECT row FROM windows WHERE end_ns > ?1 AND start_ns <= ?1 AND channels != '[]'"
        for (row,) in self._rows(query, middle_ns):
            known = self._rows("SELECT frequency_hz, std_hz FROM sightings WHERE row = ?", row)
            known_hz, known_std_hz = np.reshape(known, (-1, 2)).T
            if are_same_frequencies(window.frequency_hz, window.std_hz, known_hz, known_std_hz):
                return int(row)
        return None

    def find_within(self, window: Window) -> int | None:
        """Returns the row of a window that was identified here, and whose middle lies within this one."""
        query = (
            "SELECT row FROM windows WHERE end_ns > ?1 AND channels != '[]' "
            "AND start_ns + (end_ns - start_ns) / 2 BETWEEN ?1 AND ?2"
        )
        return next((row for (row,) in self._rows(query, window.start_ns, window.end_ns)), None)

    def history(self) -> ModeHistory:
        query = "SELECT start_ns + (end_ns - start_ns) / 2, temperature_c, wind_m_s, activity FROM windows"
        windows = self._rows(query)
        time_ns = np.array([window[0] for window in windows], np.int64)
        conditions = np.array([window[1:] for window in windows], float).reshape(-1, 3)
        query = "SELECT row, mode, frequency_hz, std_hz FROM sightings"
        observed = np.fromiter(self.connection.execute(query), "i8, i8, f8, f8")
        return ModeHistory.of(
            time_ns, conditions, Observations(observed["f0"], observed["f1"], observed["f2"], observed["f3"])
        )

    def observations(self, first_row: int) -> list[tuple[int, int, float, float, float]]:
        """Returns (row, track, frequency, its standard deviation, damping ratio) from `first_row` on."""
        return [
            (row, mode, hz, np.nan if std_hz is None else std_hz, np.nan if damping is None else damping)
            for row, mode, hz, std_hz, damping in self._rows(
                "SELECT * FROM sightings WHERE row >= ?", first_row
            )
        ]

    def shapes(self, mode: int, rows: slice, channels: Sequence[str]) -> Floats:
        """Returns the shapes observed for one track in `rows`, as (observations, channels)."""
        query = (
            "SELECT channels, shape FROM shapes JOIN windows USING (row) "
            "WHERE mode = ? AND row >= ? AND row < ?"
        )
        by_channel = [
            dict(zip(json.loads(names), np.frombuffer(shape, "<f4").tolist(), strict=True))
            for names, shape in self._rows(query, mode, rows.start, rows.stop)
        ]
        return np.reshape(
            [[values.get(name, np.nan) for name in channels] for values in by_channel],
            (len(by_channel), len(channels)),
        )

    def rows_until(self, end_ns: int) -> set[int]:
        return {row for (row,) in self._rows("SELECT row FROM windows WHERE end_ns <= ?", end_ns)}

    def middle_ns(self, row: int) -> int:
        return int(
            self._rows("SELECT start_ns + (end_ns - start_ns) / 2 FROM windows WHERE row = ?", row)[0][0]
        )

    def earliest_ns(self, first_row: int) -> int:
        return int(self._rows("SELECT min(start_ns) FROM windows WHERE row >= ?", first_row)[0][0])

    def alarms(self) -> dict[int, ChangeAlarm]:
        return {number: ChangeAlarm(*rest) for number, *rest in self._rows("SELECT * FROM alarms")}

    def active_alarm(self) -> tuple[int, ChangeAlarm] | None:
        """Returns the alarm on which nobody has yet decided, with its number."""
        ended = {decision.alarm for decision in self.decisions()}
        return next(((number, alarm) for number, alarm in self.alarms().items() if number not in ended), None)

    def put_alarm(self, alarm: ChangeAlarm, evidence: Iterable[EvidenceKind]) -> None:
        """Replaces the active alarm and adds to its evidence, or adds a new one if none is active."""
        active = self.active_alarm()
        number = active[0] if active else max(self.alarms(), default=0) + 1
        kinds = sorted({*evidence, *(self.evidence_of(number) if active else ())})
        self.write_value("alarm_evidence", (self.read_value("alarm_evidence") or {}) | {str(number): kinds})
        self._rows("INSERT OR REPLACE INTO alarms VALUES (?, ?, ?, ?, ?, ?, ?, ?)", number, *astuple(alarm))

    def evidence_of(self, alarm: int) -> list[EvidenceKind]:
        """Returns what has raised an alarm. For one from release 0.1.0, that was the frequencies."""
        return list((self.read_value("alarm_evidence") or {}).get(str(alarm), ["frequencies"]))

    def decisions(self) -> list[Decision]:
        return [Decision(*row) for row in self._rows("SELECT * FROM decisions ORDER BY rowid")]

    def put_decision(self, decision: Decision) -> None:
        self._rows("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *astuple(decision))

    def detector_state(self, kind: EvidenceKind = "frequencies") -> DetectorState:
        """A decision counts only for the kinds of evidence that its alarm has told of."""
        alarms = self.alarms()
        decided = [each for each in self.decisions() if each.alarm and kind in self.evidence_of(each.alarm)]
        last = decided[-1] if decided else None
        dismissed = alarms[last.alarm] if last and last.alarm and last.baseline is None else None
        return DetectorState(
            baseline_row=max((decision.baseline or 0 for decision in decided), default=0),
            decided_rows=last.rows if last else 0,
            change_points=tuple(alarm.onset for alarm in alarms.values()),
            dismissed_onset=dismissed.onset if dismissed else None,
            active_onset=active[1].onset if (active := self.active_alarm()) else None,
            is_commissioning=not decided,
        )

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self.connection.execute(query, values).fetchall()
