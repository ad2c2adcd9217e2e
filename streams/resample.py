"""Values at grid times from samples at any times.

Every function takes strictly ascending `time_ns` (rows,) and complete `values` (rows, channels), and
returns (grid times, channels). None looks further ahead than `reach_ns`.
"""

import numpy as np
from scipy.sparse import csr_array

from streams.block import SECOND_NS, Floats, Times

_HALF_WIDTH_STEPS = 3.75
_LONGEST_REACH_NS = 775_000_000  # keeps the delay within a second on slow grids, whose data is slow too
_FAST_SAMPLES = 12  # more than this under the kernel could alias
_LONGEST_HOLD_NS = 1200 * SECOND_NS

# A Kaiser-windowed sinc: flat to a quarter of the grid's rate, 50 dB down from 0.7 of it. Being symmetric
# about the grid time, it shifts no phase; its price is the wait for the samples after that time.
_OFFSETS = np.linspace(-_HALF_WIDTH_STEPS, _HALF_WIDTH_STEPS, 2001)
_WINDOW = np.kaiser(len(_OFFSETS), 5.0)
_KERNEL = np.sinc(0.95 * _OFFSETS) * (_WINDOW - _WINDOW[0])


def reach_ns(step_ns: int) -> int:
    # Ten-minute means are often stamped some seconds late.
    return min(int(_HALF_WIDTH_STEPS * step_ns), max(_LONGEST_REACH_NS, step_ns // 20))


def resample(time_ns: Times, values: Floats, grid_ns: Times, step_ns: int) -> Floats:
    """Fast samples are low-passed, those near the grid's rate interpolated, slower ones used once each."""
    reach = reach_ns(step_ns)
    first = np.searchsorted(time_ns, grid_ns - reach)
    count = np.searchsorted(time_ns, grid_ns + reach, side="right") - first
    fast = count > _FAST_SAMPLES
    result = np.empty((len(grid_ns), values.shape[1]))
    if fast.any():
        result[fast] = _low_pass(time_ns, values, grid_ns[fast], first[fast], count[fast], reach)
    if not fast.all():
        result[~fast] = _interpolate(time_ns, values, grid_ns[~fast], step_ns)
    return result


def hold(time_ns: Times, values: Floats, grid_ns: Times, at_least_ns: int) -> Floats:
    """The latest sample, for two of its own intervals or `at_least_ns`; then NaN."""
    latest = np.searchsorted(time_ns, grid_ns, side="right") - 1
    # One sample does not tell how soon the next is due.
    interval = np.diff(time_ns, prepend=time_ns[0] - _LONGEST_HOLD_NS)[latest]
    patience = np.maximum(np.minimum(2 * interval, _LONGEST_HOLD_NS), at_least_ns)
    fresh = (latest >= 0) & (grid_ns - time_ns[latest] < patience)
    return np.where(fresh[:, None], values[latest], np.nan)


def _low_pass(
    time_ns: Times, values: Floats, grid_ns: Times, first: Times, count: Times, reach: int
) -> Floats:
    """∫ kernel × signal by the trapezoid rule, which takes jitter in its stride. NaN across a gap."""
    tap = np.arange(count.max())
    index = np.minimum(first[:, None] + tap, len(time_ns) - 1)
    offset = np.where(tap < count[:, None], (time_ns[index] - grid_ns[:, None]) / reach, 1.0)
    gap = np.diff(offset, axis=1, prepend=-1.0, append=1.0)
    weight = np.interp(offset * _HALF_WIDTH_STEPS, _OFFSETS, _KERNEL) * (gap[:, :-1] + gap[:, 1:])
    covered = gap.max(axis=1) <= np.minimum(8 / count, 1.05 / _HALF_WIDTH_STEPS)
    weight /= np.where(covered, weight.sum(axis=1), np.nan)[:, None]
    starts = np.arange(len(grid_ns) + 1) * len(tap)
    taps = csr_array((weight.ravel(), index.ravel(), starts), shape=(len(grid_ns), len(time_ns)))
    return np.asarray(taps @ values)


def _interpolate(time_ns: Times, values: Floats, grid_ns: Times, step_ns: int) -> Floats:
    reach = reach_ns(step_ns)
    ahead = min(step_ns // 2, reach)
    latest = np.searchsorted(time_ns, grid_ns + ahead, side="right") - 1
    in_cell = (latest >= 0) & (time_ns[latest] > grid_ns + ahead - step_ns)
    result = np.where(in_cell[:, None], values[latest], np.nan)

    after = np.minimum(np.searchsorted(time_ns, grid_ns), len(time_ns) - 1)
    before = np.maximum(after - 1, 0)
    wait, span = time_ns[after] - grid_ns, time_ns[after] - time_ns[before]
    between = (wait >= 0) & (wait < span) & (wait <= reach) & (2 * span <= 3 * step_ns)
    share = (wait[between] / span[between])[:, None]
    result[between] = (1 - share) * values[after[between]] + share * values[before[between]]
    return result
