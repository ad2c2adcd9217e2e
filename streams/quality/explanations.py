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
from streams.quality.covariance import Covariance


@dataclass(frozen=True, eq=False)
class Patterns:
    """What the channels read of each cause, as (causes, channels), in units of their noise."""

    loads: Floats  # a weight at each place in each lane
    settlements: Floats  # of each support


class Explanation(NamedTuple):
    """Sigmas say by how many standard deviations a cause explains the shifts better than any load does."""

    fault_sigmas: Floats  # (channels,), and 0 for all but the channel whose fault would explain the most
    settlement_sigmas: float


class Explainer:
    """The shifts have this `covariance` while no cause acts."""

    def __init__(self, covariance: Floats, patterns: Patterns) -> None:
        self._covariance, self._loads = Covariance(covariance), len(patterns.loads)
        self._patterns = np.vstack([patterns.loads, patterns.settlements])
        self._used, self._norms = b"", np.empty(0)  # hᵀ P h of each cause, among the channels last used

    def explain(self, shifts: Floats, used: Mask) -> Explanation:
        """Only those of the `shifts` (channels,) that are `used` count."""
        precision, of_all = self._covariance.precision(used), np.zeros(len(shifts))
        if used.tobytes() != self._used:
            own = self._patterns[:, used]
            self._used, self._norms = used.tobytes(), np.vecdot(own @ precision, own) + 1e-300
        of_all[used] = weighted = precision @ shifts[used]
        explained = (self._patterns @ of_all) ** 2 / self._norms
        by_load, by_settlement = explained[: self._loads].max(), explained[self._loads :].max(initial=0)
        by_fault = weighted**2 / precision.diagonal()
        left = float(weighted @ shifts[used] - max(by_load, by_settlement, by_fault.max()))
        variance = max(left / max(len(weighted) - 1, 1), 1)
        fault_sigmas = np.zeros(len(shifts))
        fault_sigmas[np.flatnonzero(used)[by_fault.argmax()]] = np.sqrt(
            max(by_fault.max() - by_load, 0) / variance
        )
        has_settled = by_settlement > by_fault.max()
        return Explanation(fault_sigmas, has_settled * np.sqrt(max(by_settlement - by_load, 0) / variance))
