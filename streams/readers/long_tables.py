"""Long tables, in which each row holds one sensor's readings and a column of ids says whose they are.

A column of such a table is named for each sensor, as in `P1/Displacement`.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from streams.block import Floats, Mask, Times
from streams.errors import RecordingError
from streams.readers.columns import fold
from streams.readers.missing import blank_marks
from streams.readers.table import Batch, Cells, Table
from streams.readers.time_axis import is_smoother, usual_change, usual_size
from streams.readers.timestamps.clocks import Clock
from streams.readers.timestamps.zones import NO_TIME
from streams.times import HOUR_NS

Ids = tuple[str, ...]  # the cells of one row in the columns of ids
Codes = NDArray[np.intp]

MOST_SERIES = 5000
_ROWS_KEPT = 200  # of each series, to judge whether it is one
_MOST_READ_ONCE = 100  # numbered points that a survey may visit in order, once each
_NARROW = 6  # a table with more columns of numbers than this is searched only on some sign of ids
_IN_ROUNDS = 0.58  # n sensors that report once a round have a persistence of 1/n in any order, or less
_IN_RANDOM_ORDER = 1.3  # the persistence is then 1, give or take its scatter
_FEWEST_TURNS = 20  # changes of id, from which their order can be judged
_OPENING_ROWS = 2000
_STRAY_COUNT = 3  # a cell that comes no more often than this may belong to a total or a ruled line
_BLANK = "(blank)"
_THING = (
    r"(?:sensor|point|device|node|channel|chan|ch|station|stations|site|gauge|gage|instrument|target|prism|tag"
    r"|entity|logger|probe|mote|serial|messstelle|messpunkt|punkt|kanal|capteur|sensore|punto"
    r"|测点|監測點|监测点|传感器|设备|通道|点|測点|センサー?|센서|계측기|측점)"
)
_NUMBERED = (
    r"(?:id|no\.?|nr\.?|num|number|code|name|key|sn|addr|address|mac|uid|编号|名称|号|名|番号|번호|명)"
)
_ID_NAME = re.compile(rf"{_THING} ?{_NUMBERED}|id ?{_THING}|dev ?eui")
_THING_NAME = re.compile(
    rf"{_THING}|field|measurement|variable|parameter|quantity|metric|axis|topic|(?:sensor|data) ?type"
)
_VAGUE_NAME = re.compile(rf"{_NUMBERED}|.* id|type|label|location|position|host|source|component")
_UNIT_NAME = re.compile(r"units?(?: of measure(?:ment)?)?|uom|einheit|unité|unidad|单位|単位|단위")
_VALUE_NAME = re.compile(r"(?:\w+ )?(?:value|val|reading|result|wert|messwert|valeur|valor)|.*[值値값]")
_CODE = r"^\p{L}.*\d|[-:.].+[-:.]"  # a cell such as P1, or a network address
_COUNTER_NAME = re.compile(r"\b(?:year|month|day|hour|min|sec|ms|count|seq|index|sample|record)|^[ymdhs]+$")


class _Strength(IntEnum):
    """How strongly a column's name and content suggest ids, strongest first."""

    NAMED = 0  # such as `Sensor ID`, or `Sensor` above text: two different cells are two sensors
    VAGUE = 1  # such as `Name`, `Node` above numbers, or any heading above codes such as P1
    TEXT = 2
    UNNAMED = 3  # whole numbers in a file without a header
    NUMBERS = 4


@dataclass
class SensorIds:
    """The columns that say whose each row is, and the ids that have been seen in them."""

    positions: list[int]
    key_length: int  # the first this many tell the series apart; the others only describe them
    unit_index: int | None  # which of `positions` states the unit
    known: dict[Ids, None]

    def label(self, ids: Ids) -> str:
        return "/".join(cell or _BLANK for cell in ids[: self.key_length or 1])

    def matching(self, label: str) -> list[Ids]:
        """The series that a name's first part may mean. No label at all means any."""
        folded = fold(label)
        if alike := [ids for ids in self.known if fold(self.label(ids)) == folded]:
            return [ids for ids in alike if self.label(ids) == label] or alike
        if folded.isdigit() and self.key_length:  # another column's number would be a coincidence
            return []
        parts = set(folded.split("/")) - {""}
        return [ids for ids in self.known if parts <= set(fold("/".join(ids)).split("/"))]

    def unit(self, ids: Ids) -> str | None:
        return None if self.unit_index is None else ids[self.unit_index] or None

    def rows_by_series(self, batch: Batch, rows: Codes) -> dict[Ids, Codes]:
        """Sorts these rows of a batch by series, and takes note of any new one."""
        by_series = dict(_groups([batch.cells[position] for position in self.positions], rows))
        self.known |= dict.fromkeys(by_series)
        return by_series


def holds_the_value(name: str) -> bool:
    """Tests for the one column of a long table to which a column of units refers."""
    return _VALUE_NAME.fullmatch(fold(name)) is not None


def find_ids(
    table: Table, clock: Clock, sample: Batch, text: Sequence[int], numeric: Sequence[int]
) -> SensorIds | None:
    """Finds the columns of ids among a table's columns of `text` and of numbers.

    A column holds ids if the user or its name says so, or if the time axis makes sense only once the rows are
    sorted by it. A sensor may first appear anywhere, so candidates are read to the end of the file.
    """
    chosen = _chosen(table, sample)
    if chosen is None:
        strengths = {
            position: _strength(table, sample, position, position in text) for position in (*text, *numeric)
        }
    else:
        strengths = dict.fromkeys(chosen, _Strength.NAMED)
    units = [position for position in text if _UNIT_NAME.fullmatch(fold(table.header.columns[position].name))]
    strengths |= dict.fromkeys(units[:1], _Strength.NAMED)
    ranked = sorted(
        (position in units, strength, position)
        for position, strength in strengths.items()
        if strength is not None
    )
    candidates = {position: strength for _, strength, position in ranked}
    if not candidates or not numeric:
        return None
    for position, strength in candidates.items():
        if strength > _Strength.VAGUE and _interleaves_values(table, sample, position, numeric):
            candidates[position] = _Strength.VAGUE
    weakest = _Strength.UNNAMED if len(numeric) <= _NARROW else _Strength.VAGUE
    if not _is_disordered(_times(clock, sample)):
        candidates = {position: strength for position, strength in candidates.items() if strength <= weakest}
    values = [position for position in numeric if position not in candidates][:_NARROW]
    if not candidates or not (survey := _Survey.of(table, clock, candidates, values)):
        return None
    for position in set(survey.named()) - {*units, *(chosen or ())}:
        # One id among blanks may only be a remark on some rows, such as a receiver's base station.
        if len(ids := set(survey.cells[position].tolist())) == 2 and "" in ids:
            survey.strengths[position] = _Strength.VAGUE
    key = survey.key()
    if not set(numeric) - set(key):
        return None
    positions = [*key, *(position for position in survey.named() if position not in key)]
    if not positions:
        return None
    unit_index = positions.index(units[0]) if units and units[0] in positions else None
    return SensorIds(positions, len(key), unit_index, dict.fromkeys(survey.ids(positions)))


def _chosen(table: Table, sample: Batch) -> list[int] | None:
    """Finds the user's columns of ids. One site's files differ, so lacking them is not an error."""
    if (names := table.options.id_column) is None:
        return None
    matches = [table.header.find(name) for name in ([names] if isinstance(names, str) else names)]
    return [found[0] for found in matches if found[0] in sample.cells] if all(matches) else None


def _strength(table: Table, sample: Batch, position: int, is_text: bool) -> _Strength | None:
    column, cells = table.header.columns[position], sample.cells[position]
    name = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name))
    if is_text:
        return _strength_of_text(name, cells)
    numbers = table.numbers(cells)[0]
    if column.unit or not len(numbers := numbers[np.isfinite(numbers)]):
        return None
    if _ID_NAME.fullmatch(name):  # which may also head the rows' own numbers, as `Serial No` does
        return None if len(numbers) > _MOST_READ_ONCE and (np.diff(numbers) == 1).all() else _Strength.NAMED
    are_whole = (numbers == np.rint(numbers)).all()
    if _COUNTER_NAME.search(name) or not are_whole or 2 * len(np.unique(numbers)) > len(numbers):
        return None
    if _THING_NAME.fullmatch(name) or _VAGUE_NAME.fullmatch(name):
        return _Strength.VAGUE
    # Without a name only a leading column counts, since a digitiser's counts are whole numbers too.
    if re.fullmatch(r"column\d+", name):
        return _Strength.UNNAMED if position < min(3, len(sample.cells) - 1) else None
    return _Strength.NUMBERS


def _strength_of_text(name: str, cells: Cells) -> _Strength | None:
    if isinstance(cells, np.ndarray):  # a second column of times
        return None
    if _ID_NAME.fullmatch(name):
        return _Strength.NAMED
    from streams.readers.timestamps.dates import stamp_kind  # which loads Polars

    if any(map(stamp_kind, cells.drop_nulls().head(9))):
        return None
    if _THING_NAME.fullmatch(name):
        return _Strength.NAMED
    if 2 * cells.n_unique() > max(len(cells), 2):
        return None
    are_codes = cells.n_unique() > 1 and cells.str.strip_chars(' "').str.contains(_CODE).all()
    return _Strength.VAGUE if are_codes or _VAGUE_NAME.fullmatch(name) else _Strength.TEXT


@dataclass
class _Survey:
    """The first rows of each combination of the candidates' cells, in the file's order."""

    strengths: dict[int, _Strength]
    cells: dict[int, NDArray[np.str_]]
    time_ns: Times
    values: Floats

    @classmethod
    def of(
        cls, table: Table, clock: Clock, strengths: dict[int, _Strength], values: Sequence[int]
    ) -> "_Survey | None":
        seen: Counter[Ids] = Counter()
        kept: list[tuple[list[Ids], Times, Floats]] = []
        for batch in table.batches([*strengths, *clock.positions, *values], values):
            groups = list(_groups([batch.cells[position] for position in strengths], np.arange(len(batch))))
            if not (groups := [(ids, rows) for ids, rows in groups if seen[ids] < _ROWS_KEPT]):
                continue
            time_ns, ids_of = _times(clock, batch), dict[int, Ids]()
            for ids, rows in groups:
                first_rows = rows[time_ns[rows] != NO_TIME][: _ROWS_KEPT - seen[ids]]
                ids_of |= dict.fromkeys(first_rows.tolist(), ids)
                seen[ids] += len(first_rows)
            if len(seen) > MOST_SERIES:
                return cls._with_fewer(table, clock, strengths, values, list(seen))
            picked = np.array(sorted(ids_of), dtype=np.intp)
            numbers = np.array([table.numbers(batch.cells[position])[0][picked] for position in values])
            numbers = numbers.reshape(len(values), len(picked)).T
            kept.append(([ids_of[row] for row in picked], time_ns[picked], numbers))
        if not (all_ids := [ids for part in kept for ids in part[0]]):
            return None
        cells = {
            position: np.array(column)
            for position, column in zip(strengths, zip(*all_ids, strict=True), strict=True)
        }
        return cls(
            strengths,
            cells,
            np.concatenate([part[1] for part in kept]),
            np.concatenate([part[2] for part in kept]),
        )

    @classmethod
    def _with_fewer(
        cls,
        table: Table,
        clock: Clock,
        strengths: dict[int, _Strength],
        values: Sequence[int],
        seen: Sequence[Ids],
    ) -> "_Survey | None":
        """Starts again without the weakest kind of candidate, or else without the most varied one."""
        weakest = max(strengths.values())
        fewer = {position: strength for position, strength in strengths.items() if strength < weakest}
        if weakest < _Strength.NUMBERS:
            variety = dict(
                zip(strengths, (len(set(cells)) for cells in zip(*seen, strict=True)), strict=True)
            )
            varied = max(variety, key=lambda position: variety[position])
            if strengths[varied] == _Strength.NAMED:
                raise table.error(
                    f"column {table.header.headings[varied]} tells over {MOST_SERIES:,} sensors apart. "
                    "Export fewer, or set [files] id_column = [] if the file holds only one."
                )
            fewer = {position: strength for position, strength in strengths.items() if position != varied}
        return cls.of(table, clock, fewer, values) if fewer else None

    def ids(self, positions: Sequence[int]) -> Iterator[Ids]:
        return zip(*(self.cells[position].tolist() for position in positions), strict=True)

    def named(self) -> list[int]:
        return [position for position, strength in self.strengths.items() if strength == _Strength.NAMED]

    def key(self) -> list[int]:
        """The fewest columns that tell the series apart."""
        key: list[int] = []
        for position in self.named():
            if self._codes([*key, position]).max() > self._codes(key).max():
                key.append(position)
        others = [position for position, strength in self.strengths.items() if strength != _Strength.NAMED]
        for strongest in (_Strength.TEXT, _Strength.NUMBERS):
            if needed := self._restoring_order(key, [i for i in others if self.strengths[i] <= strongest]):
                return [*key, *needed]
        return key or next(([position] for position in others if self._takes_turns(position)), [])

    def _codes(self, positions: Sequence[int]) -> Codes:
        numbers: dict[Ids, int] = {}
        if not positions:
            return np.zeros(len(self.time_ns), dtype=np.intp)
        return np.array([numbers.setdefault(ids, len(numbers)) for ids in self.ids(positions)], dtype=np.intp)

    def _restoring_order(self, key: list[int], others: list[int]) -> list[int]:
        """Those of the `others` without which the rows of a series repeat stamps, or go back in time."""
        rows = len(self.time_ns)
        for faults in (_repeated, _out_of_order):
            before, least = (faults(self.time_ns, self._codes(columns)) for columns in (key, [*key, *others]))
            if 4 * before < rows or 10 * least > before:
                continue
            needed = list(others)
            for position in reversed(others):
                without = [other for other in needed if other != position]
                if faults(self.time_ns, self._codes([*key, *without])) <= least + rows // 200:
                    needed = without
            codes = self._codes([*key, *needed])
            # A counter within each second of a coarse clock also makes the stamps unique.
            may_count = any(self.strengths[position] >= _Strength.UNNAMED for position in needed)
            is_sorted_by_it = 4 * np.count_nonzero(np.diff(codes)) < rows
            if 2 * (codes.max() + 1) <= rows and (
                not may_count or is_sorted_by_it or self._separates_values(codes)
            ):
                return needed
        return []

    def _takes_turns(self, position: int) -> bool:
        """Tests for sensors that report one after another, so that no stamp repeats.

        Their ids change more often than a flag does, or the values jump whenever they change.
        """
        codes, strength = self._codes([position]), self.strengths[position]
        changes, shares = np.diff(codes) != 0, np.bincount(codes) / len(codes)
        if strength == _Strength.NUMBERS or changes.sum() + 1 < 3 * len(shares):
            return False
        persistence = _persistence(changes, shares)
        if strength == _Strength.VAGUE:
            is_random = persistence < _IN_RANDOM_ORDER and _are_even(shares)
            return bool(persistence < _IN_ROUNDS or is_random or _jump_with_ids(self.values, codes))
        # Weekdays and shifts come round too, but not within the hour.
        is_quick = strength == _Strength.TEXT and np.median(np.abs(np.diff(self.time_ns))) < HOUR_NS
        return bool(is_quick and persistence < _IN_ROUNDS) or self._separates_values(codes)

    def _separates_values(self, codes: Codes) -> bool:
        return is_smoother(_change_within(self.values, codes), usual_change(self.values))


def _interleaves_values(table: Table, sample: Batch, position: int, numeric: Sequence[int]) -> bool:
    """Tests a column, whatever its heading, for ids that take turns while the values jump with them.

    They take turns in rounds, in random order, or in packets of one length. A flag, such as a receiver's kind
    of fix, may shift the values too, but it holds for irregular spells.
    """
    codes, _ = _coded(sample.cells[position][:_OPENING_ROWS])
    is_usual = np.bincount(codes)[codes] > _STRAY_COUNT
    codes = np.unique(codes[is_usual], return_inverse=True)[1]
    changes, shares = np.diff(codes) != 0, np.bincount(codes) / max(len(codes), 1)
    if changes.sum() < max(_FEWEST_TURNS, 3 * len(shares)) or not _are_even(shares):
        return False
    lengths = np.diff(np.flatnonzero(changes))
    in_packets = np.mean(lengths == np.median(lengths)) > 0.8
    if not (in_packets or _persistence(changes, shares) < _IN_RANDOM_ORDER):
        return False
    others = [other for other in numeric if other != position][:_NARROW]
    values = np.array([table.numbers(sample.cells[other][:_OPENING_ROWS])[0] for other in others]).T
    return bool(others) and _jump_with_ids(blank_marks(values[is_usual], table.options.missing), codes)


def _persistence(changes: Mask, shares: Floats) -> float:
    """The rows that keep the id of the row before, as a share of those that would in a random order."""
    return float(np.mean(~changes) / np.sum(shares**2))


def _are_even(shares: Floats) -> bool:
    return bool(3 * shares.min() > shares.max())


def _jump_with_ids(values: Floats, codes: Codes) -> bool:
    """Tests whether the values (rows, columns) change far more from one id to another than within each.

    A column that is constant within each series may be worked out from the ids, so it is left out.
    """
    within, jumps = _change_within(values, codes), usual_size(np.diff(values, axis=0)[np.diff(codes) != 0])
    return is_smoother(within[within > 0], jumps[within > 0])


def _change_within(values: Floats, codes: Codes) -> Floats:
    return usual_change(values[np.argsort(codes, kind="stable")])


def _repeated(time_ns: Times, codes: Codes) -> int:
    """The number of rows that repeat a stamp of their own series."""
    order = np.lexsort((time_ns, codes))
    return int(np.count_nonzero((np.diff(time_ns[order]) == 0) & (np.diff(codes[order]) == 0)))


def _out_of_order(time_ns: Times, codes: Codes) -> int:
    """The number of rows that lie within the time that their series has already covered."""
    order = np.argsort(codes, kind="stable")
    series = np.split(time_ns[order], 1 + np.flatnonzero(np.diff(codes[order])))
    return sum(
        min(int(np.count_nonzero(times < np.maximum.accumulate(times))) for times in (each, -each))
        for each in series
    )


def _is_disordered(time_ns: Times) -> bool:
    steps_ns = np.diff(time_ns[time_ns != NO_TIME])
    return not ((steps_ns > 0).all() or (steps_ns < 0).all())


def _times(clock: Clock, batch: Batch) -> Times:
    """A fault in the stamps is reported when the samples are read, and only if they are wanted."""
    with suppress(RecordingError):
        return clock.read(batch)
    return batch.places


def _groups(columns: Sequence[Cells], rows: Codes) -> Iterator[tuple[Ids, Codes]]:
    """Yields each combination of cells with the rows that have it, in order of first appearance."""
    if not len(rows):
        return
    coded = [_coded(cells) for cells in columns]
    order = rows[np.lexsort([codes[rows] for codes, _ in coded])]
    changes = np.any([np.diff(codes[order]) for codes, _ in coded], axis=0)
    for group in sorted(np.split(order, 1 + np.flatnonzero(changes)), key=lambda group: int(group[0])):
        yield tuple(labels[codes[group[0]]] for codes, labels in coded), group


def _coded(cells: Cells) -> tuple[Codes, list[str]]:
    """Returns a column's distinct cells as text, and for each row the index of its own."""
    if isinstance(cells, np.ndarray):
        numbers, codes = np.unique(cells, return_inverse=True)
        return codes, [str(number).removesuffix(".0").replace("nan", "") for number in numbers.tolist()]
    text = cells.fill_null("").str.strip_chars().str.strip_chars('"')
    labels = text.unique().sort()
    return labels.search_sorted(text).to_numpy().astype(np.intp), labels.to_list()
