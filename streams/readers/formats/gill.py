"""Gill's ultrasonic anemometers: `STX Q,+001.61,-001.51,-000.16,M,00, ETX 2D`, or polar."""

import math
import re
from collections.abc import Sequence

import numpy as np

from streams.block import Block
from streams.readers.columns import Column
from streams.readers.formats.anemometer_frames import M_S, SOUND_STATUS, FrameRecording, Readings, checksum
from streams.readers.lines import LineParser

COLUMNS = (*(Column(name, "m/s") for name in ("u", "v", "w", "speed")), Column("direction", "deg"))

_FRAME = re.compile(rb"([^\x02]*)\x02([^\x02\x03]*)(?:\x03([0-9A-Fa-f]{2}))?")
_FIELDS = re.compile(r"[A-Z],((?:[-+]?[\d.]*,){2,3})([MNPKF]),(?:[^,]*,)*?([0-9A-Fa-f]{2})(?:,.*)?")


def frames_in(line: bytes) -> list[tuple[bytes, Readings | None]]:
    """Lists the text before each frame, and its readings in m/s and degrees, or None if it is damaged."""
    found = [
        (before, _readings(payload) if stated and int(stated, 16) == checksum(payload) else None)
        for before, payload, stated in (_FRAME.findall(line) if b"\x02" in line else ())
    ]
    return found or ([(b"", None)] if b"\x03" in line else [])


def _readings(payload: bytes) -> Readings | None:
    """Components carry a sign and a direction does not. In a calm the direction is left empty."""
    if not (fields := _FIELDS.fullmatch(payload.decode("latin-1"))):
        return None
    if fields[3].upper() not in SOUND_STATUS:
        return {}
    cells = fields[1].split(",")[:-1]
    names = ("u", "v", "w") if cells[0].startswith(("+", "-")) else ("direction", "speed", "w")
    try:
        written = {name: float(cell or "nan") for name, cell in zip(names, cells, strict=False)}
    except ValueError:
        return None
    return {
        name: value if name == "direction" else value * M_S[fields[2]]
        for name, value in written.items()
        if not 999 <= abs(value) < 1000  # what a fixed-width frame holds for no value
    }


class GillParser(LineParser):
    """Frames have no time, so they are stamped as they arrive."""

    columns = COLUMNS

    def _parse(self, lines: Sequence[bytes], received_ns: int | None) -> list[Block]:
        found = [readings for line in lines for _, readings in frames_in(line) or [(b"", None)]]
        sound = [readings for readings in found if readings is not None]
        if received_ns is None:
            sound = []
        self.set_aside += len(found) - len(sound)
        if received_ns is None or not sound:
            return []
        names = tuple(column.name for column in COLUMNS)
        values = np.array([[readings.get(name, math.nan) for name in names] for readings in sound])
        return [Block(names, self._arrival_times("wind", len(sound), received_ns), values)]


class GillRecording(FrameRecording):
    format = "gill"
    possible_columns = COLUMNS

    def _frames(self, line: bytes) -> list[tuple[bytes, Readings | None]]:
        return frames_in(line)
