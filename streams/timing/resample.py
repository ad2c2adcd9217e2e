"""Resamples signals with arbitrary time stamps onto the grid.

Fast signals are filtered against aliasing by y(t) = ∫ h(τ − t) x(τ) dτ, with a windowed-sinc kernel h, and
the integral is taken by the trapezoid rule on the samples' own stamps.

Every function takes strictly ascending `time_ns` (rows,) and complete `values` (rows, channels), and
returns (grid times, channels). None looks further ahead than `reach_ns`.
"""

import numpy as np
from numpy.typing import NDArray

from streams.block import SECOND_NS, Floats, Mask, Times
from streams.compiled import compiled

_HALF_WIDTH_STEPS = 3.75
_LONGEST_REACH_NS = 775_000_000  # keeps the delay within a second on slow grids, whose data is slow too
# The kernel spans this many samples at the grid's own rate. Interpolating between more would cause beating.
_OWN_SAMPLES = 8
_FAST_SAMPLES = 12  # more than this could alias, so they are not interpolated even across a gap
_LONGEST_HOLD_NS = 1200 * SECOND_NS

# A Kaiser-windowed sinc: flat to a quarter of the grid's rate, 50 dB down from 0.7 of it. Being symmetric
# about the grid time, it shifts no phase; its price is the wait for the samples after that time.
_OFFSETS = np.linspace(-_HALF_WIDTH_STEPS, _HALF_WIDTH_STEPS, 2001)
_WINDOW = np.kaiser(len(_OFFSETS), 5.0)
_KERNEL = np.sinc(0.95 * _OFFSETS) * (_WINDOW - _WINDOW[0])
# The double integral of (impulse − kernel), in steps. Applied to an acceleration, it gives the displacement
# that the kernel removes. It is no longer than the kernel.
_SHARES = np.cumsum(_KERNEL) / _KERNEL.sum()
_REMAINDER = np.maximum(_OFFSETS, 0) - (np.cumsum(_SHARES) - _SHARES) * (_OFFSETS[1] - _OFFSETS[0])
_REMAINDER -= (_WINDOW - _WINDOW[0]) * _REMAINDER.sum() / (_WINDOW - _WINDOW[0]).sum()  # rejects a bias


def reach_ns(step_ns: int) -> int:
    """Returns how far on each side of a grid time the samples are used."""
    # Ten-minute means are often stamped some seconds late.
    return min(int(_HALF_WIDTH_STEPS * step_ns), max(_LONGEST_REACH_NS, step_ns // 20))


def resample(time_ns: Times, values: Floats, grid_ns: Times, step_ns: int) -> Floats:
    """Filters fast samples, interpolates those near the grid's rate, and uses slower ones once each."""
    fast, sums, weight = _integrals(time_ns, values, grid_ns, step_ns, _KERNEL)
    result = sums / weight
    if not fast.all():
        result[~fast] = _interpolate(time_ns, values, grid_ns[~fast], step_ns)
    return result


def smoothed_away_m(
    time_ns: Times, values: Floats, grid_ns: Times, step_ns: int, accelerates: Mask
) -> Floats:
    """Returns the displacement that `resample` removes from each channel.

    `accelerates` (channels,) is true for an acceleration, and false for a displacement.
    """
    fast, sums, weight = _integrals(time_ns, values, grid_ns, step_ns, _KERNEL)
    _, remainder, remainder_weight = _integrals(time_ns, values, grid_ns, step_ns, _REMAINDER)
    unfiltered = _interpolate(time_ns, values, grid_ns, step_ns)
    # The trapezoid rule errs at the kernel's cusp, so the value there is subtracted to keep gravity out.
    integrated = remainder - remainder_weight * unfiltered
    step_s = reach_ns(step_ns) / SECOND_NS / _HALF_WIDTH_STEPS
    result = np.where(accelerates, integrated * step_s**2, unfiltered - sums / weight)
    if not fast.all():
        result[~fast] = _lost_in_interpolation_m(time_ns, values, grid_ns[~fast], step_ns) * accelerates
    return result


def _lost_in_interpolation_m(time_ns: Times, acceleration: Floats, grid_ns: Times, step_ns: int) -> Floats:
    """A straight line between samples at t₀ and t₁ misses −(t − t₀) (t₁ − t) ẍ / 2 of a displacement x.

    The mean of the samples within reach is taken off the acceleration, to keep gravity and bias out.
    """
    reach = reach_ns(step_ns)
    first, stop = (
        np.searchsorted(time_ns, grid_ns - reach),
        np.searchsorted(time_ns, grid_ns + reach, "right"),
    )
    sums = np.vstack([np.zeros(acceleration.shape[1]), np.cumsum(acceleration, axis=0)])
    mean = (sums[stop] - sums[first]) / np.maximum(stop - first, 1)[:, None]
    between, before, after = _neighbours(time_ns, grid_ns, step_ns)
    product_s2 = between * (grid_ns - time_ns[before]) / SECOND_NS * (time_ns[after] - grid_ns) / SECOND_NS
    vibration = np.nan_to_num(_interpolate(time_ns, acceleration, grid_ns, step_ns) - mean)
    return np.asarray(-product_s2[:, None] * vibration / 2)


def hold(time_ns: Times, values: Floats, grid_ns: Times, at_least_ns: int) -> Floats:
    """A zero-order hold: keeps the latest sample for two of its intervals, or for `at_least_ns`."""
    latest = np.searchsorted(time_ns, grid_ns, side="right") - 1
    # One sample does not tell how soon the next is due.
    interval = np.diff(time_ns, prepend=time_ns[0] - _LONGEST_HOLD_NS)[latest]
    validity_ns = np.maximum(np.minimum(2 * interval, _LONGEST_HOLD_NS), at_least_ns)
    fresh = (latest >= 0) & (grid_ns - time_ns[latest] < validity_ns)
    return np.where(fresh[:, None], values[latest], np.nan)


def _integrals(
    time_ns: Times, values: Floats, grid_ns: Times, step_ns: int, kernel: Floats
) -> tuple[Mask, Floats, Floats]:
    """The grid times whose samples are fast, ∫ kernel × signal, and ∫ kernel as (grid times, 1).

    Both integrals are NaN where the samples are not fast, and across a gap.
    """
    reach, by_channel = reach_ns(step_ns), np.ascontiguousarray(values.T)
    first, stop = time_ns.searchsorted(grid_ns - reach), time_ns.searchsorted(grid_ns + reach, "right")
    fast, sums = np.empty(len(grid_ns), bool), np.full((len(grid_ns), len(by_channel) + 1), np.nan)
    _integrate(time_ns, by_channel, grid_ns, first, stop, reach, kernel, np.empty(len(time_ns)), fast, sums)
    return fast, sums[:, :-1], sums[:, -1:]


@compiled
def _integrate(
    time_ns: Times,
    by_channel: Floats,
    grid_ns: Times,
    first: Times,
    stop: Times,
    reach: int,
    kernel: Floats,
    weights: Floats,
    fast: Mask,
    sums: Floats,
) -> None:
    """Fills `fast` and `sums` from each grid time's samples `first` to `stop`. `weights` is scratch space."""
    per_ns, last = 1 / reach, len(kernel) - 1
    for row in range(len(grid_ns)):
        stamps_ns, count = time_ns[first[row] : stop[row]], stop[row] - first[row]
        before_ns, longest_ns, total = grid_ns[row] - reach, 0, 0.0
        for tap in range(count if count > _OWN_SAMPLES else 0):
            after_ns = stamps_ns[tap + 1] if tap + 1 < count else grid_ns[row] + reach
            longest_ns = max(longest_ns, stamps_ns[tap] - before_ns, after_ns - stamps_ns[tap])
            place = (stamps_ns[tap] - grid_ns[row] + reach) * per_ns * last / 2
            below = min(int(place), last - 1)
            height = kernel[below] + (place - below) * (kernel[below + 1] - kernel[below])
            weights[tap] = height * (after_ns - before_ns) * per_ns * _HALF_WIDTH_STEPS / 2
            before_ns, total = stamps_ns[tap], total + weights[tap]
        is_covered = count > _OWN_SAMPLES and longest_ns / reach <= min(8 / count, 1.05 / _HALF_WIDTH_STEPS)
        fast[row] = is_covered or count > _FAST_SAMPLES
        if is_covered:
            sums[row, -1] = total
            for channel in range(len(by_channel)):
                samples, total = by_channel[channel, first[row] : stop[row]], 0.0
                for tap in range(count):
                    total += weights[tap] * samples[tap]
                sums[row, channel] = total


def _interpolate(time_ns: Times, values: Floats, grid_ns: Times, step_ns: int) -> Floats:
    ahead = min(step_ns // 2, reach_ns(step_ns))
    latest = np.searchsorted(time_ns, grid_ns + ahead, side="right") - 1
    in_cell = (latest >= 0) & (time_ns[latest] > grid_ns + ahead - step_ns)
    result = np.where(in_cell[:, None], values[latest], np.nan)

    between, before, after = _neighbours(time_ns, grid_ns, step_ns)
    before, after = before[between], after[between]
    share = ((time_ns[after] - grid_ns[between]) / (time_ns[after] - time_ns[before]))[:, None]
    result[between] = (1 - share) * values[after] + share * values[before]
    return result


def _neighbours(
    time_ns: Times, grid_ns: Times, step_ns: int
) -> tuple[Mask, NDArray[np.intp], NDArray[np.intp]]:
    """Returns whether each grid time lies between two samples near enough to interpolate, and those two."""
    after = np.minimum(np.searchsorted(time_ns, grid_ns), len(time_ns) - 1)
    before = np.maximum(after - 1, 0)
    wait, span = time_ns[after] - grid_ns, time_ns[after] - time_ns[before]
    return (
        (wait >= 0) & (wait < span) & (wait <= reach_ns(step_ns)) & (2 * span <= 3 * step_ns),
        before,
        after,
    )
