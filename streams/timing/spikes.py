"""Removes spikes, which are one or two samples far from neighbours that agree with each other.

The test is a variant of the Hampel filter: a sample is a spike if |x − median| > k × scale, with the median
of the five samples around it. The scale is the mean absolute change from sample to sample before it, or the
scatter of its neighbours if that is larger.
"""

import numpy as np

from streams.block import SECOND_NS, Floats, Mask, Times
from streams.compiled import compiled

LOOKAHEAD_NS = 225_000_000  # two samples at 10 Hz, with room for jitter
_LONGEST_CONTEXT_NS = 4 * SECOND_NS
_THRESHOLD = 12  # times the usual change from sample to sample
_SPAN = 16  # the number of changes in each of the two windows that give the scale
CONTEXT = 2 * _SPAN + 2  # the number of earlier samples on which the test depends


def repair_spikes(time_ns: Times, values: Floats, used_ns: Times | None = None) -> Floats:
    """Returns `values` (rows, channels) with each spike replaced by the median of the five samples around it.

    A step or the onset of shaking is not a spike, because the samples after it do not return. Samples that
    are too sparse to be tested within `LOOKAHEAD_NS` are left to the filter's innovation gate. The lookahead
    counts from `used_ns`, if a sample is to be used at another time than its stamp.
    """
    if len(values) < CONTEXT + 3:
        return values
    by_channel = np.ascontiguousarray(values.T)
    is_jump = np.zeros(by_channel.shape, bool)
    if not _mark_jumps(by_channel, np.empty((2, len(values))), is_jump):
        return values

    channel, row = np.divmod(np.flatnonzero(is_jump), len(values))
    before = by_channel[channel[:, None], row[:, None] + np.arange(-CONTEXT, -1)]
    # The scale comes from the quieter of two windows, so that one spike does not hide the next.
    scale = np.abs(np.diff(before)).reshape(-1, 2, _SPAN).mean(axis=2).min(axis=1)
    around = values[row[:, None] + np.arange(-2, 3), channel[:, None]]
    median = np.median(around, axis=1)
    offset = np.abs(around - median[:, None])
    disagreement = np.maximum.reduce([offset[:, 0], offset[:, 4], np.minimum(offset[:, 1], offset[:, 3])])
    spike = (
        (offset[:, 2] > _THRESHOLD * np.maximum(scale, disagreement))
        & (time_ns[row + 2] - (time_ns if used_ns is None else used_ns)[row] <= LOOKAHEAD_NS)
        & (time_ns[row] - time_ns[row - CONTEXT] <= _LONGEST_CONTEXT_NS)
    )
    if spike.any():
        values = values.copy()
        values[row[spike], channel[spike]] = median[spike]
    return values


@compiled
def _mark_jumps(by_channel: Floats, scratch: Floats, is_jump: Mask) -> int:
    """Marks and counts the few samples (channels, rows) that lie far from the last but one before them."""
    count, rows = 0, by_channel.shape[1]
    for channel in range(len(by_channel)):
        values, sums, doubled = by_channel[channel], scratch[0], scratch[1]
        for row in range(rows - 1):
            sums[row] = abs(values[row + 1] - values[row])
        for width in (1, 2, 4, 8):  # Each pass doubles the number of changes in a sum, up to `_SPAN`.
            later = sums[width:]
            for row in range(rows - 2 * width):
                doubled[row] = sums[row] + later[row]
            sums, doubled = doubled, sums
        marks = is_jump[channel, CONTEXT:]
        for row in range(rows - CONTEXT - 2):
            scale = min(sums[row], sums[row + _SPAN]) / _SPAN
            marks[row] = abs(values[row + CONTEXT] - values[row + CONTEXT - 2]) > _THRESHOLD * scale
            count += marks[row]
    return count
