"""Which one cause best explains the shifts of gauges and position sensors: a load, a settlement or a fault.

A cause of unknown size shifts the channels x along a known pattern h. With P the inverse of the covariance on
a nearly empty bridge, it explains t² = (hᵀ P x)² / hᵀ P h of the misfit xᵀ P x. So t² of one cause less t² of
another is twice the log of their generalised likelihood ratio (Willsky and Jones, 1976). That is studentised
by the misfit which the best cause leaves, since other loads may be on the bridge as well.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streams.block import Floats, Mask


@dataclass(frozen=True, eq=False)
class Patterns:
    """What the channels read of each cause, as (causes, channels), in units of their noise."""

    loads: Floats  # a weight at each place in each lane
    settlements: Floats  # of each support


class Explanation(NamedTuple):
    """Sigmas say by how many standard deviations a cause explains the shifts better than any load does."""

    fault_sigmas: Floats  # (channels,), and 0 for all but the channel whose fault would explain the most
    settlement_sigmas: float


def explain(shifts: Floats, used: Mask, covariance: Floats, patterns: Patterns) -> Explanation:
    """`shifts` (channels,) have this `covariance` while no cause acts. Only those that are `used` count."""
    precision = np.linalg.inv(covariance[np.ix_(used, used)])
    weighted = precision @ shifts[used]

    def most_explained(causes: Floats) -> float:
        own = causes[:, used]
        return float(np.max((own @ weighted) ** 2 / (np.vecdot(own @ precision, own) + 1e-300), initial=0))

    by_load, by_settlement = most_explained(patterns.loads), most_explained(patterns.settlements)
    by_fault = weighted**2 / np.diag(precision)
    left = float(weighted @ shifts[used] - max(by_load, by_settlement, by_fault.max()))
    variance = max(left / max(len(weighted) - 1, 1), 1)
    fault_sigmas = np.zeros(len(shifts))
    fault_sigmas[np.flatnonzero(used)[by_fault.argmax()]] = np.sqrt(
        max(by_fault.max() - by_load, 0) / variance
    )
    has_settled = by_settlement > by_fault.max()
    return Explanation(fault_sigmas, has_settled * np.sqrt(max(by_settlement - by_load, 0) / variance))
