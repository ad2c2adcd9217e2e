"""Leaves out of a record the times at which a train is on the deck.

Evenly spaced axles drive a span at harmonics of their passing, which identification would take for modes, and
a train's mass lowers the true ones. The free vibration after it has left shows the modes of the span alone.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.ndimage import binary_dilation, median_filter

from fem.modal import Floats, Mask

_BLOCK_S = 0.25
_REST_S = 600.0  # A gauge's median over this long is its reading at rest.
# The deck is loaded where some gauge departs from rest by this strain, and by this share of the greatest.
_LEAST_STRAIN, _LEAST_SHARE = 5e-6, 0.1
_MOST_LOADED = 0.5  # A deck that is loaded for longer has other traffic too, and is identified under that.


def loaded_rows(strain: Iterable[Floats], step_s: float) -> Mask:
    """Says of each row whether a train is on the deck. `strain` gives consecutive arrays (rows, gauges)."""
    block_rows = max(round(_BLOCK_S / step_s), 1)
    blocks, sums, count = [], [], 0
    for chunk in strain:
        block = (count + np.arange(len(chunk))) // block_rows
        firsts = np.flatnonzero(np.diff(block, prepend=-1))
        blocks.append(block[firsts])
        sums.append(np.add.reduceat(np.stack([np.nan_to_num(chunk), np.isfinite(chunk)], axis=1), firsts))
        count += len(chunk)
    firsts = np.flatnonzero(np.diff(np.concatenate(blocks), prepend=-1))  # A block may lie in two chunks.
    totals = np.add.reduceat(np.concatenate(sums), firsts)  # (blocks, the sum and the count, gauges)
    departure = np.zeros(len(totals))
    for total, readings in totals.transpose(2, 1, 0):
        if (is_read := readings > 0).any():
            means = total[is_read] / readings[is_read]
            at_rest = median_filter(means, min(round(_REST_S / _BLOCK_S), len(means)), mode="mirror")
            departure[is_read] = np.maximum(departure[is_read], np.abs(means - at_rest))
    is_loaded = binary_dilation(departure > max(_LEAST_STRAIN, _LEAST_SHARE * departure.max()))
    return np.asarray(np.repeat(is_loaded, block_rows)[:count] & (is_loaded.mean() <= _MOST_LOADED))


def without_rows(record: Iterable[Floats], is_left_out: Mask) -> Iterator[Floats]:
    """Yields the record with NaN in those rows."""
    start = 0
    for chunk in record:
        yield np.where(is_left_out[start : start + len(chunk), None], np.nan, chunk)
        start += len(chunk)
