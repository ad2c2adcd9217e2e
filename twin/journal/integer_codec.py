"""Compresses whole numbers without loss, to about the entropy of their noise.

It takes differences of the order that leaves the smallest numbers, removes their median and their common
factor, and compresses each byte's place by itself with Zstandard. The arithmetic wraps round in 64 bits, so
any numbers come back.
"""

import struct

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from twin.journal.framing import join_pieces, split_pieces

Integers = NDArray[np.int64]

_HEAD = struct.Struct("<IBqq")  # the count, the order of the differences, their median and their factor
_HIGHEST_ORDER = 3
_SAMPLED = 256  # numbers, from which the order is chosen


def compress(numbers: Integers) -> bytes:
    order, median = _best_order(numbers)
    firsts, differences = np.empty(order, "<i8"), numbers
    for lower in range(order):
        firsts[lower], differences = differences[0], differences[1:] - differences[:-1]
    rest = differences - median
    factor = 1 if np.gcd.reduce(rest[:16]) == 1 else max(int(np.gcd.reduce(rest)), 1)
    if factor > 1:
        rest //= factor
    folded = ((rest << 1) ^ (rest >> 63)).view("<u8")  # 0, -1, 1, -2... become 0, 1, 2, 3...
    width = -(-int(folded.max(initial=0)).bit_length() // 8)
    places = folded.view(np.uint8).reshape(-1, 8).T[:width]
    head = _HEAD.pack(len(rest), order, median, factor) + firsts.tobytes()
    return join_pieces([head, *(pa.compress(place.tobytes(), "zstd", asbytes=True) for place in places)])


def decompress(compressed: bytes) -> Integers:
    head, *places = split_pieces(compressed)
    count, order, median, factor = _HEAD.unpack_from(head)
    in_bytes = np.zeros((count, 8), np.uint8)
    for number, place in enumerate(places):
        in_bytes[:, number] = np.frombuffer(pa.decompress(place, count, "zstd"), np.uint8)
    folded = in_bytes.view("<u8")[:, 0]
    numbers: Integers = ((folded >> 1).astype(np.int64) ^ -(folded & 1).astype(np.int64)) * factor + median
    for first in np.frombuffer(head, "<i8", order, _HEAD.size)[::-1]:
        numbers = np.cumsum(np.r_[first, numbers])
    return numbers


def _best_order(numbers: Integers) -> tuple[int, int]:
    """Returns the order of the differences with the fewest bits in a sample, and the sample's median."""
    if len(numbers) <= _HIGHEST_ORDER:
        return 0, 0
    starts = np.arange(0, len(numbers) - _HIGHEST_ORDER, len(numbers) // _SAMPLED + 1)
    by_order = numbers[starts + np.arange(_HIGHEST_ORDER + 1)[:, None]]
    for order in range(1, _HIGHEST_ORDER + 1):
        by_order[order:] = by_order[order:] - by_order[order - 1 : -1]
    medians = np.sort(by_order)[:, len(starts) // 2]
    bits = np.log2(1 + np.abs((by_order - medians[:, None]).astype(float))).sum(axis=1)
    return int(bits.argmin()), int(medians[bits.argmin()])
