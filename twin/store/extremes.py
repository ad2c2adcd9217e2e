"""The lowest and highest value in each stretch of time, which keeps peaks in sight at any zoom."""

from dataclasses import dataclass

import numpy as np

from streams.block import Floats, Times

WIDTHS_S = (60, 600, 3600)  # those that are stored


@dataclass(frozen=True, eq=False)
class History:
    """One series in buckets of equal width, in time order. A bucket with no value is left out."""

    width_ns: int
    time_ns: Times  # where each bucket starts
    low_m: Floats  # m/s for wind
    high_m: Floats
    std_m: Floats  # the largest in the bucket; 0 for wind


def widened(time_ns: Times, low: Floats, high: Floats, std: Floats, width_ns: int) -> History:
    """Gathers rows in any order into buckets. The arrays may have a second axis of series."""
    order = np.argsort(time_ns, kind="stable")
    buckets, starts = np.unique(time_ns[order] // width_ns, return_index=True)
    low, high, std = (
        pick.reduceat(values[order], starts)
        for pick, values in ((np.fmin, low), (np.fmax, high), (np.fmax, std))
    )
    return History(width_ns, buckets * width_ns, low, high, std)
