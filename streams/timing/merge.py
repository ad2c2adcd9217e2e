"""Merges recordings into one stream in order of event time.

Each source is read twice. The first pass keeps only the span of each block, which tells the second when a
source must be opened and how far it must be read for a slice to be complete.
"""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from streams.block import SECOND_NS, Block, concatenate
from streams.errors import RecordingError

Source = Callable[[], Iterator[Block]]

MOST_VALUES_OUT_OF_ORDER = 30_000_000
_FIRST_SPAN_S = 2.0
_FIRST_ROWS, _FEWEST_ROWS = 16, 512
_MOST_OUTLIERS = 8  # rows with outlying stamps, at each end of a block


def merge_in_time(
    sources: Sequence[Source], span_s: float = 60, names: Sequence[str] = ()
) -> Iterator[list[Block]]:
    """Yields successive slices of time, with one sorted block for each set of channels that has samples.

    A slice lasts `span_s`, or as long as it takes to hold some hundreds of rows; the first few are shorter.
    Rows that repeat an earlier one exactly are dropped. `names` are what messages call the sources.
    """
    queue = _Queue()
    for index, source in enumerate(sources):
        reader = _Reader(source, names[index] if names else f"recording {index + 1}")
        for outliers in reader.scan():
            queue.put(outliers)
        queue.put(reader)
    span, rows = min(_FIRST_SPAN_S, span_s), _FIRST_ROWS
    while queue:
        yield _joined_by_channels(queue.take_slice(round(span * SECOND_NS), rows))
        span, rows = min(2 * span, span_s), min(2 * rows, _FEWEST_ROWS)


class _Reader:
    """A source, which is open only from when its first block is due until its last is read."""

    def __init__(self, source: Source, name: str) -> None:
        self._source, self._name = source, name
        self._blocks: Iterator[Block] | None = None
        # For each unread block, in reverse order, the earliest time in that block or in any after it.
        self.due_ns: list[int] = []

    def scan(self) -> list[Block]:
        """Makes the first pass. Returns the rows with outlying stamps, which the second pass leaves out."""
        spans, outliers = [], []
        for block in filter(len, self._source()):
            bulk, outlying = _split_outliers(block)
            spans.append((bulk.time_ns[0], bulk.time_ns[-1], bulk.values.size + len(bulk)))
            outliers += outlying
        if spans:
            first_ns, last_ns, sizes = np.array(spans).T
            due_ns = np.minimum.accumulate(first_ns[::-1])
            read = np.concatenate([[0], sizes.cumsum()])
            waiting = read[np.searchsorted(due_ns[::-1], last_ns)] - read[1:]
            if waiting.max() > MOST_VALUES_OUT_OF_ORDER:
                since = np.datetime64(int(first_ns[waiting.argmax()]) // SECOND_NS, "s")
                raise RecordingError(
                    f"{self._name}: from {since} UTC on, over {MOST_VALUES_OUT_OF_ORDER:,} values are out of "
                    "order. Sort the rows by time, or split the file."
                )
            self.due_ns = due_ns.tolist()
        return outliers

    def read(self) -> Block:
        self._blocks = self._blocks or filter(len, self._source())
        block = next(self._blocks, None)
        bulk = block and _split_outliers(block)[0]
        if not bulk or bulk.time_ns[0] < self.due_ns.pop():
            raise RecordingError(f"{self._name}: the file changed while it was read. Use a copy of it.")
        if not self.due_ns:
            self._blocks = None
        return bulk


class _Queue:
    """A priority queue of sorted blocks and unfinished readers, by the earliest time that each can hold."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, Block | _Reader]] = []
        self._arrivals = itertools.count()

    def __bool__(self) -> bool:
        return bool(self._heap)

    def put(self, item: Block | _Reader, arrival: int | None = None) -> None:
        for time_ns in item.time_ns[:1] if isinstance(item, Block) else item.due_ns[-1:]:
            heapq.heappush(
                self._heap, (int(time_ns), next(self._arrivals) if arrival is None else arrival, item)
            )

    def take_slice(self, span_ns: int, rows: int) -> list[Block]:
        """Takes all the samples of the next `span_ns`, or the next `rows` rows if those last longer."""
        start_ns, end_ns = self._heap[0][0], math.inf
        earliest_ns = np.empty(0, dtype=np.int64)
        taken: dict[int, Block] = {}
        while self._heap and self._heap[0][0] < end_ns:
            _, arrival, item = heapq.heappop(self._heap)
            if isinstance(item, _Reader):
                self.put(item.read())
                self.put(item)
                continue
            taken[arrival] = item
            earliest_ns = np.sort(np.concatenate([earliest_ns, item.time_ns[:rows]]))[:rows]
            if len(earliest_ns) == rows:
                end_ns = max(start_ns + span_ns, int(earliest_ns[-1]) + 1)
        heads = []
        for arrival, block in sorted(taken.items()):
            cut = len(block) if end_ns == math.inf else int(np.searchsorted(block.time_ns, end_ns))
            heads.append(block.rows(slice(cut)))
            self.put(block.rows(slice(cut, None)), arrival)
        return heads


def _sorted(block: Block) -> Block:
    in_order = (block.time_ns[1:] >= block.time_ns[:-1]).all()
    return block if in_order else block.rows(np.argsort(block.time_ns, kind="stable"))


def _split_outliers(block: Block) -> tuple[Block, list[Block]]:
    """Sorts a block, and separates the few rows far from the rest, which would distort its span."""
    block = _sorted(block)
    edge = min(_MOST_OUTLIERS, len(block) // 4)
    low, high = int(block.time_ns[edge]), int(block.time_ns[-1 - edge])
    is_outlier = (block.time_ns < low - (high - low)) | (block.time_ns > high + (high - low))
    return (block.rows(~is_outlier), [block.rows(is_outlier)]) if is_outlier.any() else (block, [])


def _joined_by_channels(blocks: Sequence[Block]) -> list[Block]:
    by_channels: dict[tuple[str, ...], list[Block]] = defaultdict(list)
    for block in filter(len, blocks):
        by_channels[block.channels].append(block)
    joined = (_sorted(concatenate(group)) if group[1:] else group[0] for group in by_channels.values())
    return [_without_repeats(block) for block in joined]


def _without_repeats(block: Block) -> Block:
    if (block.time_ns[1:] != block.time_ns[:-1]).all():
        return block
    bits = np.where(np.isnan(block.values), np.nan, block.values).astype(np.float64).view(np.int64)
    rows = np.ascontiguousarray(np.column_stack([block.time_ns, bits]))
    _, firsts = np.unique(rows.view(f"V{rows[0].nbytes}"), return_index=True)
    return block.rows(np.sort(firsts))
