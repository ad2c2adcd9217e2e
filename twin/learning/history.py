"""A record of any length, kept for training in bounded memory."""

import numpy as np

from streams.block import Block, concatenate
from streams.grid import Grid

_MOST_ROWS = 200_000  # kept of the whole history, and again of its latest rows


class History:
    """Every run of aligned rows thinned to fit, and the latest rows whole."""

    def __init__(self, grid: Grid, positions: list[str]) -> None:
        self._step_ns, self._positions = grid.step_ns, positions
        self._thinned: list[list[Block]] = []
        self._stride, self._count = 1, 0
        self.latest: list[Block] = []

    @property
    def runs(self) -> list[Block]:
        return [run for pieces in self._thinned if len(run := concatenate(pieces))]

    def add(self, rows: Block) -> None:
        if not self.latest or rows.time_ns[0] != self.latest[-1].time_ns[-1] + self._step_ns:
            self._thinned.append([])
        self.latest.append(rows)
        while sum(map(len, self.latest)) > _MOST_ROWS:
            self.latest.pop(0)
        self._thinned[-1].append(self._thin(rows))
        self._count += len(self._thinned[-1][-1])
        if self._count > _MOST_ROWS:
            self._stride *= 2
            self._thinned = [[self._thin(concatenate(pieces))] for pieces in self._thinned]
            self._count = sum(len(pieces[0]) for pieces in self._thinned)

    def _thin(self, rows: Block) -> Block:
        """Of each `_stride` grid rows, the one with the most positions."""
        cell = rows.time_ns // (self._stride * self._step_ns)
        order = np.lexsort((np.isnan(rows.columns(self._positions)).sum(axis=1), cell))
        return rows.rows(order[np.unique(cell[order], return_index=True)[1]])
