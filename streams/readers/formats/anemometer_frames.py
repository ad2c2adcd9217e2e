"""Reads logs of an anemometer's frames, which have no time unless the logging program wrote one first."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from operator import xor

import polars as pl

from streams.readers.columns import Column, Header
from streams.readers.files import File
from streams.readers.options import ReadOptions
from streams.readers.text.rows import TextRecording

Readings = Mapping[str, float]

# NMEA and Gill share their letters for units, except that miles an hour are S in one and P in the other.
M_S = {"M": 1.0, "N": 1852 / 3600, "K": 1 / 3.6, "P": 0.44704, "S": 0.44704, "F": 0.3048 / 60}
SOUND_STATUS = {  # Gill's codes
    "00",
    *("0A", "0B"),  # WindMaster: gain at its maximum; retries
    *("50", "51"),  # WindObserver: marginal gain; the average is still building
    *("60", "62", "63", "65"),  # WindObserver: heating on; faults of the heater, which leave the data valid
}


def checksum(payload: bytes) -> int:
    return reduce(xor, payload, 0)


class FrameRecording(TextRecording):
    """A damaged frame is a row without values, so that rows counted at a rate keep their times."""

    separator = ","
    header_lines = 0
    _chunk_characters = 1 << 19  # each frame passes through Python objects
    possible_columns: Sequence[Column]

    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        self.encoding = "latin-1"
        names = [column.name for column in self.possible_columns]
        self.header = Header(["", *names], [None, *(column.unit for column in self.possible_columns)])
        sample = self._first_batch(range(len(names) + 1))
        self._survey(sample)
        sent = {name for i, name in enumerate(names, 1) if pl.Series(sample.cells[i]).is_not_nan().any()}
        self.columns = tuple(column for column in self.columns if column.name in sent)

    @abstractmethod
    def _frames(self, line: bytes) -> list[tuple[bytes, Readings | None]]:
        """Lists the text before each frame in a line, and the frame's readings unless it is damaged."""

    def _with_damaged_lines_blanked(self, text: str, first_line: int) -> str:
        return text

    def _parse(
        self, text: str, positions: Sequence[int], numeric: Collection[int], first_line: int
    ) -> pl.DataFrame:
        names, rows = self.header.headings[1:], []
        for number, line in enumerate(text.encode("latin-1", "replace").split(b"\n"), first_line):
            for before, readings in self._frames(line):
                if readings is None:
                    self.damaged.add(number)
                stamp = before.decode("latin-1").strip(' \t,;:[]"') or None
                rows.append((number, stamp, *map((readings or {}).get, names)))
        numbers = {str(position): pl.Float64 for position in range(1, len(names) + 1)}
        return pl.DataFrame(rows, {"line": pl.Int64, "0": pl.String, **numbers}, orient="row")
