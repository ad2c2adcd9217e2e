"""A record of any length, reduced to its extremes in a fixed number of time buckets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streams.block import Floats, Times
from twin.results import Series

BUCKETS = 1024
GAP_STEPS = 1.5  # values further apart than this many of the series' own steps are not joined


@dataclass(frozen=True, eq=False)
class Outline:
    """One series' buckets that hold a value. `low` and `high` are (layers, buckets)."""

    time_ns: Floats
    low: Floats
    high: Floats
    run_starts: list[int]  # the buckets that follow a gap, and the first


class Envelope:
    """Minima and maxima of some layers for each series. Buckets merge in pairs as the record grows."""

    def __init__(self) -> None:
        self._groups: dict[tuple[Series, ...], list[_Buckets]] = {}
        self._doublings = 20  # a bucket is 2**_doublings ns wide, about 1 ms at first
        self._start_ns, self._end_ns = 2**63 - 1, -(2**63)

    def add(self, time_ns: Times, series: tuple[Series, ...], layers: Sequence[Floats]) -> None:
        """`time_ns` ascends and is not empty. Layers are (times, series); the first is NaN in the gaps."""
        self._start_ns = min(self._start_ns, int(time_ns[0]))
        self._end_ns = max(self._end_ns, int(time_ns[-1]))
        while (self._end_ns - self._start_ns) >> self._doublings >= BUCKETS:
            self._doublings += 1
        rows = np.stack([np.where(np.isnan(layers[0]), np.nan, time_ns[:, None]), *layers], axis=1)
        pieces = self._groups.setdefault(series, [])
        pieces.append(_Buckets(time_ns, rows, rows).merged(self._doublings))
        if len(pieces) > 32 or sum(len(piece.time_ns) for piece in pieces) > 2 * BUCKETS:
            pieces[:] = [_joined(pieces).merged(self._doublings)]

    def outline(self, series: Series, step_ns: float, coarser: int = 0) -> Outline | None:
        """`coarser` merges the buckets in pairs that many more times."""
        pieces = [
            piece.column(group.index(series))
            for group, pieces in self._groups.items()
            if series in group
            for piece in pieces
        ]
        if not pieces:
            return None
        buckets = _joined(pieces).merged(self._doublings + coarser)
        filled = ~np.isnan(buckets.low[:, 0])
        if not filled.any():
            return None
        low, high = buckets.low[filled].T, buckets.high[filled].T
        first_ns, last_ns = low[0], high[0]
        after_gap = np.flatnonzero(first_ns[1:] - last_ns[:-1] > GAP_STEPS * step_ns) + 1
        return Outline((first_ns + last_ns) / 2, low[1:], high[1:], [0, *after_gap.tolist()])


@dataclass(frozen=True, eq=False)
class _Buckets:
    """`low` and `high` are (buckets, layers, series). Layer 0 is the times of the values."""

    time_ns: Times  # any time inside each bucket, ascending
    low: Floats
    high: Floats

    def merged(self, doublings: int) -> "_Buckets":
        bucket = self.time_ns >> doublings
        starts = np.flatnonzero(np.diff(bucket, prepend=bucket[0] - 1))
        low, high = np.fmin.reduceat(self.low, starts), np.fmax.reduceat(self.high, starts)
        return _Buckets(self.time_ns[starts], low, high)

    def column(self, index: int) -> "_Buckets":
        return _Buckets(self.time_ns, self.low[..., index], self.high[..., index])


def _joined(pieces: Sequence[_Buckets]) -> _Buckets:
    time_ns = np.concatenate([piece.time_ns for piece in pieces])
    order = np.argsort(time_ns, kind="stable")
    low = np.concatenate([piece.low for piece in pieces])
    high = np.concatenate([piece.high for piece in pieces])
    return _Buckets(time_ns[order], low[order], high[order])
