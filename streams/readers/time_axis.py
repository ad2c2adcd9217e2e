"""The check that every table's time axis must pass, whatever its format and its clock.

One sensor has one value at a time. Rows that share a stamp are therefore either successive samples under a
coarse clock, which are spaced evenly, or they belong to different sensors, which is refused. So is a table
that covers one period twice with other values. Lesser disorder is reported.
"""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from streams.block import SECOND_NS, Block, Floats, Times
from streams.readers.table import Table
from streams.times import DAY_NS, MINUTE_NS

Neighbours = tuple[int | None, int | None]  # the stamps just before and after a block, where they are known

_FEWEST_CONFLICTS = 4
_OPENING_ROWS = 2000  # of each series, which are kept to be compared with rows that return to their time
_ROUGHER = 3  # two series that are mixed change this many times more from row to row than each does alone
_WILD_NS = 366 * DAY_NS  # a stamp this far from its neighbours is counted later, by the aligner
_NAME_THE_IDS = "If they are different sensors, set [files] id_column to the column that tells them apart."


class TimeAxis:
    """Checks the blocks of one pass over a table, in the order of its rows."""

    def __init__(self, table: Table) -> None:
        self._table = table
        # By the channels of each series: its first rows, its last stamp, and the step of coarse stamps.
        self._opening: dict[tuple[str, ...], Block] = {}
        self._last_ns: dict[tuple[str, ...], int] = {}
        self._coarse: dict[tuple[str, ...], tuple[int, float]] = {}
        self._counts: Counter[str] = Counter()
        self._first_place: dict[str, int] = {}

    @property
    def is_coarse(self) -> bool:
        return bool(self._coarse)

    def checked(self, block: Block, places: NDArray[np.int64]) -> Block:
        """Returns the block with a time of its own for each row. `places` are the rows' line numbers."""
        if not len(block):
            return block
        series, stamps_ns = block.channels, block.time_ns
        previous_ns = self._last_ns.get(series)
        steps_ns = np.diff(stamps_ns, prepend=stamps_ns[0] - 1 if previous_ns is None else previous_ns)
        self._last_ns[series] = int(stamps_ns[-1])
        self._counts["rows"] += len(block)
        if steps_ns.min() < 0:
            self._check_order(block, places, steps_ns)
        if series not in self._opening:
            self._opening[series] = block.rows(np.arange(min(len(block), _OPENING_ROWS)))
        if steps_ns.all() and series not in self._coarse:
            return block
        conflicts = 1 + np.flatnonzero(conflicting(block))
        if series in self._coarse or (
            len(conflicts) >= _FEWEST_CONFLICTS and 4 * len(conflicts) > len(block)
        ):
            place = int(places[conflicts[0] if len(conflicts) else 0])
            return Block(series, self._spaced(block, previous_ns, place), block.values)
        if len(conflicts):
            count, first = self._counted("conflicts", places[conflicts])
            self._table.findings["conflicts"] = (
                f"Rows that repeat the stamp before them with other values: {count:,}, first at {first}. "
                "Each such time takes the value halfway between."
            )
        return block

    def _counted(self, kind: str, places: NDArray[np.int64]) -> tuple[int, str]:
        self._counts[kind] += len(places)
        first = self._first_place.setdefault(kind, int(places[0]))
        return self._counts[kind], f"{self._table.place_word} {first}"

    def _check_order(self, block: Block, places: NDArray[np.int64], steps_ns: Times) -> None:
        is_back = (steps_ns < 0) & (steps_ns > -_WILD_NS)
        if not is_back.any() or (steps_ns[1:] <= 0).all():  # newest first is in order too
            return
        count, first = self._counted("steps back", places[is_back])
        opening = self._opening.get(block.channels)
        # Jitter and shuffled rows step back all the time. A second series does so only where it begins.
        if 10 * is_back.sum() <= len(block) and _covers_a_period_twice(block, opening):
            raise self._table.error(
                f"at {first} the time steps back, and the rows from there on give several values for the "
                f"same time. {_NAME_THE_IDS} If the clock restarted, split the file there; "
                "if it was put back for the winter, set timezone."
            )
        self._table.findings["steps back"] = (
            f"Rows whose time steps back: {count:,}, first at {first}. Each is used at its stated time."
        )

    def _spaced(self, block: Block, previous_ns: int | None, place: int) -> Times:
        """Gives each of the rows that share a stamp its own time, or refuses them."""
        first_ns, last_ns = block.time_ns[[0, -1]]
        if first_ns > last_ns or (first_ns == last_ns and previous_ns is not None and previous_ns > first_ns):
            return self._spaced_forwards(block.rows(slice(None, None, -1)), (None, previous_ns), place)[::-1]
        return self._spaced_forwards(block, (previous_ns, None), place)

    def _spaced_forwards(self, block: Block, around_ns: Neighbours, place: int) -> Times:
        table = self._table
        starts = np.flatnonzero(np.diff(block.time_ns, prepend=block.time_ns[0] - 1))
        stamps_ns, counts = block.time_ns[starts], np.diff(starts, append=len(block))
        within = np.arange(len(block)) - np.repeat(starts, counts)
        coarse = self._coarse.get(block.channels) or _step_and_count(stamps_ns, counts)
        is_one_sensor = block.channels in self._coarse or not alternates(block.values, int(np.median(counts)))
        if coarse and is_one_sensor:
            self._coarse[block.channels] = step_ns, usual = coarse
            table.findings["coarse"] = (
                f"About {usual:g} rows share each stamp, so they are spaced evenly over its "
                f"{step_ns / SECOND_NS:g} s."
            )
            first_ns, interval_ns = _even_spacing(stamps_ns, counts, step_ns, usual, around_ns)
            offset_ns: NDArray[np.floating] = np.repeat(first_ns, counts) + within * np.repeat(
                interval_ns, counts
            )
        elif table.options.rate_hz and is_one_sensor:
            table.findings["coarse"] = "Rows that share a stamp follow it at [files] rate_hz."
            offset_ns = within * (SECOND_NS / table.options.rate_hz)
        else:
            advice = "If the stamps are too coarse, export them in full, or set [files] rate_hz. "
            raise table.error(
                f"from {table.place_word} {place} on there are several values for the same time stamps: "
                f"{len(block):,} rows share {len(starts):,}. {advice if is_one_sensor else ''}{_NAME_THE_IDS}"
            )
        spaced_ns: Times = block.time_ns + np.rint(offset_ns).astype(np.int64)
        return spaced_ns


def conflicting(block: Block) -> NDArray[np.bool_]:
    """For each row but the first, whether it has the stamp of the row before it, and another value."""
    same = block.time_ns[1:] == block.time_ns[:-1]
    rows = np.flatnonzero(same)
    same[rows] = (np.abs(block.values[rows + 1] - block.values[rows]) > 0).any(axis=1)
    return np.asarray(same)


def usual_change(values: Floats, lag: int = 1) -> Floats:
    """The median absolute change of each column over `lag` rows."""
    return usual_size(values[lag:] - values[: max(len(values) - lag, 0)])


def usual_size(values: Floats) -> Floats:
    """The median absolute value of each column, or 0 where it has none."""
    sizes = np.abs(values).T
    return np.array([np.median(known) if len(known := row[np.isfinite(row)]) else 0.0 for row in sizes])


def is_smoother(apart: Floats, together: Floats) -> bool:
    """Tests whether rows change far less once they are taken apart, given the `usual_change` of both.

    A column that then does not change at all may be a counter, so it decides only if every column agrees.
    """
    smoother = _ROUGHER * apart < together
    return bool((smoother & (apart > 0)).any() or (smoother.any() and smoother[together > 0].all()))


def alternates(values: Floats, lag: int) -> bool:
    """Tests whether the rows take turns among `lag` series."""
    return len(values) > 2 * lag and is_smoother(usual_change(values, lag), usual_change(values))


def _covers_a_period_twice(block: Block, opening: Block | None) -> bool:
    """Sorting by time makes one sensor's values no rougher, but it does so for two series of one period."""
    candidates = [(block.time_ns, block.values)]
    if opening:
        returning = block.rows(
            (block.time_ns >= opening.time_ns.min()) & (block.time_ns <= opening.time_ns.max())
        )
        candidates.append(
            (np.r_[opening.time_ns, returning.time_ns], np.r_[opening.values, returning.values])
        )
    return any(
        is_smoother(usual_change(values), usual_change(values[np.argsort(time_ns, kind="stable")]))
        for time_ns, values in candidates
    )


def _step_and_count(stamps_ns: Times, counts: NDArray[np.intp]) -> tuple[int, float] | None:
    """The step of a coarse clock and the usual rows to a stamp, if the logger seems to sample without pause.

    That takes stamps at most a second apart, or each whole minute, and about as many rows under each.
    """
    if len(stamps_ns) < 2:
        return None
    step_ns = int(np.quantile(np.diff(stamps_ns), 0.5, method="lower"))
    whole = counts[1:-1] if len(counts) > 2 else counts.max(keepdims=True)
    usual = float(np.median(whole))
    is_resolution = 0 < step_ns <= SECOND_NS or (step_ns == MINUTE_NS and not (stamps_ns % MINUTE_NS).any())
    return (step_ns, usual) if is_resolution and 2 * np.quantile(whole, 0.1) >= usual else None


def _even_spacing(
    stamps_ns: Times, counts: NDArray[np.intp], step_ns: int, usual: float, around_ns: Neighbours
) -> tuple[Floats, Floats]:
    """For each stamp, how long after it its first row comes, and the interval between its rows.

    Logging begins and ends within a step, so the few rows there keep the usual interval.
    """
    before_ns, after_ns = (
        around_ns[0] or stamps_ns[0] - 2 * step_ns,
        around_ns[1] or stamps_ns[-1] + 2 * step_ns,
    )
    gaps_ns = np.diff(stamps_ns, prepend=before_ns, append=after_ns)
    is_break = (gaps_ns > 1.5 * step_ns) | (gaps_ns <= 0)
    begins, ends = is_break[:-1], is_break[1:]
    width_ns = np.where(ends, step_ns, gaps_ns[1:])
    interval_ns = width_ns / np.where(begins | ends, np.maximum(counts, usual), counts)
    return np.where(begins & ~ends, width_ns - counts * interval_ns, 0.0), interval_ns
