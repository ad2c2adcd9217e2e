"""A recording: a table's columns of numbers, and the time of each row."""

from collections.abc import Iterator, Sequence

import numpy as np

from streams.block import Block, Floats, Mask, Times
from streams.readers.clocks import find_clock
from streams.readers.columns import UNREADABLE, Column
from streams.readers.missing import blank_marks
from streams.readers.table import Batch, Table
from streams.readers.zones import NO_TIME


class Recording(Table):
    """One file. `columns` lists those that hold measurements, so neither time nor text."""

    format: str
    columns: tuple[Column, ...]

    def has(self, name: str) -> bool:
        found = bool(self.header.find(name))
        if not found and not name.isascii() and UNREADABLE in "".join(self.header.headings):
            raise self.error(
                f'the header is not UTF-8, so "{name}" cannot be looked up in it. '
                'Save the file as UTF-8, or set [files] encoding, such as "cp1252" or "gbk".'
            )
        return found

    def unit(self, name: str) -> str | None:
        """The unit that the file states for a column, if it has the column and states one."""
        return self.header.unique_column(self._position(name)).unit if self.has(name) else None

    def blocks(self, names: Sequence[str]) -> Iterator[Block]:
        """The samples of those `names` that the file has, in its own units and its own order of rows."""
        wanted = {name: self._position(name) for name in names if self.has(name)}
        return (block for block in self._blocks(wanted) if len(block)) if wanted else iter(())

    def _blocks(self, wanted: dict[str, int]) -> Iterator[Block]:
        numeric = set(wanted.values()) - set(self._clock.positions)
        for batch in self.batches([*self._clock.positions, *numeric], numeric):
            yield self._block(batch, wanted, self._clock.read(batch), self._clock.positions)

    def _survey(self, sample: Batch) -> None:
        """Tells time, text and measurements apart by the first rows."""
        self._clock = find_clock(self, sample)
        self.columns = tuple(
            self.header.unique_column(position)
            for position in sample.cells
            if position not in self._clock.positions
            and self.header.headings[position]
            and not _mostly_text(*self.numbers(sample.cells[position]))
        )

    def _first_batch(self, positions: Sequence[int]) -> Batch:
        for batch in self.batches(positions):
            return batch
        raise self.error("there are no rows below the header. Export it again, or leave it out.")

    def _position(self, name: str) -> int:
        first, *others = self.header.find(name)
        if others:
            raise self.error(
                f'"{name}" fits both column {first + 1} ({self.header.headings[first]}) and column '
                f"{others[0] + 1} ({self.header.headings[others[0]]}). Give each a name of its own."
            )
        return first

    def _block(self, batch: Batch, wanted: dict[str, int], time_ns: Times, clock: Sequence[int]) -> Block:
        """Rows with neither a time nor a number (blank, a note, the header again) are left out."""
        timed = time_ns != NO_TIME
        values = np.empty((len(wanted), len(batch)))
        for row, position in zip(values, wanted.values(), strict=True):
            numbers, is_text = self.numbers(batch.cells[position])
            if (is_text & timed).any():
                raise self.cell_error(
                    batch,
                    is_text & timed,
                    [position],
                    "is not a plain number. Correct it, list it in [files] missing if it means no value, "
                    "or set [files] decimal if its point or comma is in doubt.",
                )
            row[:] = blank_marks(numbers, self.options.missing)
        block = Block(tuple(wanted), time_ns, np.ascontiguousarray(values.T))
        if timed.all():
            return block
        if (orphans := ~timed & np.isfinite(values).any(axis=0)).any():
            raise self.cell_error(
                batch,
                orphans,
                clock,
                "is not a time, yet the row has values. Correct or remove the row, "
                "or check [files] day_first and time_column.",
            )
        return block.rows(timed)


def _mostly_text(numbers: Floats, is_text: Mask) -> bool:
    return bool(is_text.sum() > np.isfinite(numbers).sum())
