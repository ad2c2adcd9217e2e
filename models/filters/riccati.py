"""The Kalman filter's covariance, advanced many steps at a time by the doubling algorithm.

One step maps P to Q + A P (I + G P)⁻¹ Aᵀ, with G = Hᵀ R⁻¹ H. Two such maps compose into another of the
same form, so 2ⁿ steps cost n compositions (Anderson and Moore, 1979). All arrays may have leading batch axes.
"""

from dataclasses import dataclass
from threading import Thread

import numpy as np

from models.arrays import Floats, flush_to_zero, symmetric


@dataclass(frozen=True, eq=False)
class RiccatiMap:
    """The map from a predicted covariance to the one that follows it by `steps` steps."""

    transition: Floats  # A
    information: Floats  # G
    noise: Floats  # Q
    steps: int = 1

    def advance(self, covariance: Floats) -> Floats:
        identity = np.eye(covariance.shape[-1])
        updated = np.linalg.solve(identity + covariance @ self.information, covariance)
        return symmetric(self.noise + self.transition @ updated @ self.transition.mT)

    def doubled(self) -> "RiccatiMap":
        """This map applied twice. With W = (I + Q G)⁻¹, it has A W A, G + Aᵀ G W A and Q + A W Q Aᵀ."""
        a, g, q = self.transition, self.information, self.noise
        w = np.linalg.inv(np.eye(q.shape[-1]) + q @ g)
        a_w = a @ w
        return RiccatiMap(
            transition=flush_to_zero(a_w @ a),
            information=symmetric(g + a.mT @ (g @ w) @ a),
            noise=symmetric(q + a_w @ q @ a.mT),
            steps=2 * self.steps,
        )

    def repeated(self, steps: int) -> "RiccatiMap":
        """The map of so many steps, which are a power of two times its own."""
        repeated = self
        while repeated.steps < steps:
            repeated = repeated.doubled()
        return repeated


class Doublings:
    """Advances covariances by ever more steps. Another core doubles each map while it is in use."""

    def __init__(self, single_step: RiccatiMap, most_steps: int) -> None:
        self._latest, self._most_steps = single_step, most_steps
        self._thread: Thread | None = None

    def advance(self, covariance: Floats, steps: int) -> Floats:
        """The covariance so many steps later. They are at least twice those of the last call, or the most."""
        if self._thread:
            self._thread.join()
        self._latest = in_use = self._latest.repeated(steps)
        if steps < self._most_steps:
            # A forked process would wait for ever for a thread of a pool, so each doubling has its own.
            self._thread = Thread(target=self._double)
            self._thread.start()
        return in_use.advance(covariance)

    def _double(self) -> None:
        self._latest = self._latest.doubled()
