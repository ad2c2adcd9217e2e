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
    is_spike, used_ns = np.zeros(by_channel.shape, bool), time_ns if used_ns is None else used_ns
    if not _mark_spikes(time_ns, used_ns, by_channel, np.empty((2, len(values))), is_spike):
        return values
    channel, row = np.divmod(np.flatnonzero(is_spike), len(values))
    repaired = by_channel.copy()
    repaired[channel, row] = np.median(by_channel[channel[:, None], row[:, None] + np.arange(-2, 3)], axis=1)
    return repaired.T


@compiled
def _mark_spikes(time_ns: Times, used_ns: Times, by_channel: Floats, scratch: Floats, is_spike: Mask) -> int:
    """Marks and counts the spikes among the samples (channels, rows)."""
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
        for start in range(rows - CONTEXT - 2):
            # The scale comes from the quieter of two windows, so that one spike does not hide the next.
            row, scale = start + CONTEXT, min(sums[start], sums[start + _SPAN]) / _SPAN
            if abs(values[row] - values[row - 2]) > _THRESHOLD * scale:
                is_near = time_ns[row + 2] - used_ns[row] <= LOOKAHEAD_NS
                is_dense = time_ns[row] - time_ns[start] <= _LONGEST_CONTEXT_NS
                is_spike[channel, row] = (
                    is_near and is_dense and _stands_out(values[row - 2 : row + 3], scale)
                )
                count += is_spike[channel, row]
    return count


@compiled
def _stands_out(five: Floats, scale: float) -> bool:
    """Whether the middle sample lies far from the median, by `scale` and by its neighbours' own scatter."""
    low = max(min(five[0], five[1]), min(five[3], five[4]))
    high = min(max(five[0], five[1]), max(five[3], five[4]))
    median = max(min(low, high), min(max(low, high), five[2]))
    nearer = min(abs(five[1] - median), abs(five[3] - median))
    scatter = max(abs(five[0] - median), abs(five[4] - median), nearer)
    return bool(abs(five[2] - median) > _THRESHOLD * max(scale, scatter))
