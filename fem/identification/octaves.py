"""Splits a record into octaves: each is the one above it, low-passed and at half the rate.

Subspace identification sees best the modes that have a few samples to a period, so every mode is looked for
at the rate that suits it, and nobody has to choose one.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fem.identification.moments import WindowMoments
from fem.modal import Floats

# As shares of an octave's rate. Neighbours overlap a little, so that no mode falls between them.
LOWEST, HIGHEST = 0.19, 0.405

_PIECE_ROWS = 4096
_LONGEST_BRIDGED_ROWS = 3
_MOST_MISSING = 0.25  # of the samples behind a row of a lower octave

# A Kaiser-windowed sinc, 90 dB down wherever a frequency would fold to below HIGHEST.
_TAPS = np.sinc(np.arange(-32, 33) / 2) * np.kaiser(65, 9.0) / 2
_HALF = len(_TAPS) // 2


class Octave:
    """One rate of the cascade, with the moments of its rows. An octave too high to matter keeps none."""

    def __init__(self, rate_hz: float, channels: int, width: int | None) -> None:
        self.rate_hz = rate_hz
        self.moments = WindowMoments(channels, width) if width else None
        self._rows, self._missing = np.zeros((_HALF, channels)), np.ones(_HALF)

    def add(self, rows: Floats, missing: Floats) -> tuple[Floats, Floats]:
        """Takes complete rows and the share of each that is made up, and gives those of the octave below."""
        if self.moments:
            self.moments.add(np.where(missing[:, None] > _MOST_MISSING, np.nan, rows))
        rows, missing = np.concatenate([self._rows, rows]), np.concatenate([self._missing, missing])
        count = max(0, (len(rows) - len(_TAPS)) // 2 + 1)
        self._rows, self._missing = rows[2 * count :].copy(), missing[2 * count :].copy()
        if not count:
            return rows[:0], missing[:0]
        halved = sliding_window_view(rows, len(_TAPS), axis=0)[::2] @ _TAPS
        return halved, missing[_HALF : _HALF + 2 * count].reshape(-1, 2).mean(axis=1)


class Cascade:
    def __init__(self, octaves: list[Octave]) -> None:
        self.octaves = octaves
        self._offset: Floats | None = None  # gravity or a coordinate would swamp the sums' precision

    def add(self, piece: Floats) -> None:
        rows, missing = _mended(piece)
        if self._offset is None:
            if missing.all():
                return
            self._offset = rows.mean(axis=0)
        self._pour(self.octaves, np.where(missing.all(), 0, rows - self._offset), missing)

    def finish(self) -> None:
        """Pushes out the rows that the filters still hold."""
        if self._offset is not None:
            for start in range(len(self.octaves)):
                self._pour(self.octaves[start:], np.zeros((_HALF, len(self._offset))), np.ones(_HALF))

    @staticmethod
    def _pour(octaves: list[Octave], rows: Floats, missing: Floats) -> None:
        for octave in octaves:
            if len(rows):
                rows, missing = octave.add(rows, missing)


def pieces(record: Iterable[Floats]) -> Iterator[Floats]:
    """The same rows in pieces of one length, so that no result depends on how they arrived."""
    held: list[Floats] = []
    count = 0
    for rows in record:
        held.append(rows)
        if (count := count + len(rows)) >= _PIECE_ROWS:
            joined, whole = np.concatenate(held), count - count % _PIECE_ROWS
            yield from np.split(joined[:whole], whole // _PIECE_ROWS)
            held, count = [joined[whole:]], count - whole
    if count:
        yield np.concatenate(held)


def _mended(piece: Floats) -> tuple[Floats, Floats]:
    """The rows with short gaps bridged and long ones at the channel's mean, and 1 for each row of those."""
    absent = ~np.isfinite(piece)
    rows, missing, index = piece.copy(), np.zeros(len(piece)), np.arange(len(piece))
    for column in np.flatnonzero(absent.any(axis=0)):
        known, holes = index[~absent[:, column]], index[absent[:, column]]
        if not len(known):
            rows[:, column], missing[:] = 0, 1
            continue
        gap_rows = np.diff(known, prepend=-1, append=len(piece))[np.searchsorted(known, holes)] - 1
        long = gap_rows > _LONGEST_BRIDGED_ROWS
        values = piece[known, column]
        rows[holes, column] = np.where(long, values.mean(), np.interp(holes, known, values))
        missing[holes[long]] = 1
    return rows, missing
