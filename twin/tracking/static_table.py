"""The static evidence of every window, which `modes.sqlite` keeps in two tables of its own."""

import hashlib
import json
import sqlite3
from collections import defaultdict

import numpy as np
from pydantic_core import to_json

from fem.static.history import ShapeHistory, StaticHistory
from streams.block import Floats
from twin.config.channels import Channel
from twin.config.site import Site
from twin.site.calibration import Calibration, calibrations
from twin.tracking.static_channels import kinds_of, static_channels
from twin.tracking.static_windows import StaticWindow

# A row of `static` is the shape in one band, or the channels' means if it has no band.
_TABLES = (
    "static_channels (number INTEGER PRIMARY KEY, channels TEXT UNIQUE)",
    "static (row INTEGER, frequency_hz REAL, band INTEGER, channels INTEGER, numbers BLOB)",
)


class StaticTable:
    """A sensor that is moved or recalibrated counts as a new one, so that its change is not the bridge's."""

    def __init__(self, site: Site, connection: sqlite3.Connection) -> None:
        self._connection, calibrated = connection, calibrations(site)
        self._labels = [_label(site, each, calibrated[each.name]) for each in static_channels(site)]
        self._kinds = kinds_of(static_channels(site))
        for table in _TABLES:
            connection.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        connection.execute("CREATE INDEX IF NOT EXISTS static_by_row ON static (row)")

    def add(self, row: int, window: StaticWindow) -> None:
        """Stores the evidence of one window, in the place of any that it had."""
        labels, execute = json.dumps(self._labels), self._connection.execute
        execute("DELETE FROM static WHERE row = ?", [row])
        execute("INSERT OR IGNORE INTO static_channels (channels) VALUES (?)", [labels])
        (channels,) = execute("SELECT number FROM static_channels WHERE channels = ?", [labels]).fetchone()

        def insert(frequency_hz: float, band: int | None, values: Floats, std: Floats) -> None:
            numbers = np.array([values, std], "<f4").tobytes()
            execute("INSERT INTO static VALUES (?, ?, ?, ?, ?)", (row, frequency_hz, band, channels, numbers))

        insert(np.nan, None, window.means, 0 * window.means)
        for band, shape in window.shapes.items():
            insert(shape.frequency_hz, band, shape.values, shape.std)

    def changed_channels(self, since_row: int) -> list[str]:
        """Names the channels that a window from this row on has under another gain or place than now."""
        query = (
            "SELECT channels FROM static_channels "
            "WHERE number IN (SELECT channels FROM static WHERE row >= ?)"
        )
        rows = self._connection.execute(query, [since_row])
        earlier = {label for (text,) in rows for label in json.loads(text)} - set(self._labels)
        names = [{label.rpartition(" ")[0] for label in labels} for labels in (earlier, self._labels)]
        return sorted(names[0] & names[1])

    def history(self, windows: int) -> StaticHistory:
        execute, count = self._connection.execute, len(self._labels)
        columns = {}  # of each present channel in a stored row, or -1 for one that it lacks
        for number, text in execute("SELECT number, channels FROM static_channels").fetchall():
            stored = {label: column for column, label in enumerate(json.loads(text))}
            columns[number] = np.array([stored.get(label, -1) for label in self._labels], np.intp)
        # Each band's values and standard deviations (2, windows, channels), and its frequencies.
        numbers: dict[int | None, Floats] = defaultdict(lambda: np.full((2, windows, count), np.nan))
        frequencies_hz: dict[int | None, Floats] = defaultdict(lambda: np.full(windows, np.nan))
        for row, frequency_hz, band, channels, blob in execute("SELECT * FROM static"):
            stored_numbers = np.frombuffer(blob, "<f4").reshape(2, -1)[:, columns[channels]]
            numbers[band][:, row] = np.where(columns[channels] < 0, np.nan, stored_numbers)
            frequencies_hz[band][row] = frequency_hz or np.nan
        by_band = {
            band: ShapeHistory(numbers[band][0], numbers[band][1], frequency_hz)
            for band, frequency_hz in frequencies_hz.items()
            if band is not None
        }
        return StaticHistory.of(by_band, numbers[None][0], self._kinds)


def _label(site: Site, channel: Channel, calibration: Calibration) -> str:
    """Returns the channel's name with a hash of its gain and of its place, if the site file gives that."""
    installation = to_json([calibration.model_copy(update={"zero": None}), site.places.get(channel.place)])
    return f"{channel.name} {hashlib.sha256(installation).hexdigest()[:8]}"
