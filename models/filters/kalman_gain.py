"""The Kalman gain, and all else that follows from one predicted covariance P (Kalman, 1960).

    S = H P Hᵀ + R                  the covariance of the innovation
    K = P Hᵀ S⁻¹                    the gain
    P' = A (P − K H P) Aᵀ + Q       the Riccati recursion, which gives the next step's P

Every array has the regimes as its first axis.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Mask, symmetric
from models.filters.availability import SLOW_FRACTION
from models.statespace.system import StateSpace


class HeldGain(NamedTuple):
    """What the filter's steps need of a `GainSegment`. Silent channels have zeros in K and in S⁻¹."""

    gain: Floats  # Kᵀ (regimes, channels, states)
    precision: Floats  # S⁻¹
    innovation_variance: Floats  # the diagonal of S
    log_determinant: Floats  # log |S| among the live channels
    live: Mask
    state_variance: Floats  # the diagonal of P after the update


@dataclass(frozen=True, eq=False)
class GainSegment:
    """The gain and the variances that the filter holds for a run of steps. A silent channel has no gain."""

    system: StateSpace
    covariance: Floats  # P (regimes, states, states)
    sample_fraction: Floats  # (channels,), the fraction of the steps at which each channel reports

    @cached_property
    def live(self) -> Mask:
        return self.sample_fraction > 0

    @cached_property
    def _cross_covariance(self) -> Floats:
        """P Hᵀ (regimes, states, channels)."""
        return self.covariance @ self.system.observation.T

    @cached_property
    def _innovation_covariance(self) -> Floats:
        """S (regimes, channels, channels)."""
        return self.system.observation @ self._cross_covariance + self.system.observation_noise

    @cached_property
    def held_gain(self) -> HeldGain:
        covariance, live = self._innovation_covariance, self.live
        precision = inverse_among(covariance, live)
        cross = self._cross_covariance.mT
        return HeldGain(
            gain=(gain := precision.mT @ cross),
            precision=precision,
            innovation_variance=np.diagonal(covariance, axis1=1, axis2=2).copy(),
            log_determinant=np.linalg.slogdet(covariance[:, live][:, :, live]).logabsdet,
            live=live,
            state_variance=np.diagonal(self.covariance, axis1=1, axis2=2) - np.sum(gain * cross, axis=1),
        )

    @cached_property
    def output_variances(self) -> Floats:
        """The variances (3, regimes, outputs) after the update: of the whole, slow and load response."""
        # Between the samples of a slow channel the prediction is all that there is, so it does not count.
        precision = inverse_among(self._innovation_covariance, self.sample_fraction > SLOW_FRACTION)
        whole = self._updated_variance(self.system.output, precision)
        slow = self._updated_variance(self.system.slow_output, precision)
        load = self._updated_variance(self.system.load_output, precision)
        return np.array([whole + self.system.output_noise, slow, load + self.system.output_noise])

    def _updated_variance(self, output: Floats, precision: Floats) -> Floats:
        """The diagonal of C (P − P Hᵀ S⁻¹ H P) Cᵀ."""
        read = np.flatnonzero(output.any(axis=0))  # The sensors' errors are no part of any output.
        output, covariance = output[:, read], self.covariance.take(read, axis=1).take(read, axis=2)
        cross, predicted = output @ self._cross_covariance[:, read], np.vecdot(output @ covariance, output)
        return np.asarray(np.maximum(predicted - np.vecdot(cross @ precision, cross), 0))

    @cached_property
    def has_slow_channels(self) -> bool:
        return bool((self.live & (self.sample_fraction < SLOW_FRACTION)).any())

    @cached_property
    def averaged_noise(self) -> Floats:
        """R, and for channels that report at a small share f of the steps, R + (1 − f) H P Hᵀ.

        One precise reading cannot stand for the steps between its samples. Without this term P would be that
        of a continuous reading, and its gain would be unstable. It gives the modified Riccati equation of
        Sinopoli and others (2004).
        """
        noise, fraction = self.system.observation_noise, self.sample_fraction
        if not self.has_slow_channels:
            return noise
        missed = np.sqrt((1 - fraction) * (fraction < SLOW_FRACTION))
        return np.asarray(noise + np.outer(missed, missed) * (self._innovation_covariance - noise))

    @cached_property
    def updated_covariance(self) -> Floats:
        """P − K H P, solved among the channels, which are fewer than the states.

        A channel that reports at every nth step counts as an nth of itself at each.
        """
        system, weight = self.system, np.sqrt(self.sample_fraction)
        cross = self._cross_covariance * weight
        innovation_covariance = (weight[:, None] * system.observation) @ cross + self.averaged_noise
        return self.covariance - cross @ inverse_among(innovation_covariance, self.live) @ cross.mT

    def next_covariance(self) -> Floats:
        """One step of the Riccati recursion."""
        transition = self.system.sparse_transition
        propagated = [transition @ (transition @ covariance).T for covariance in self.updated_covariance]
        return symmetric(self.system.process_noise + propagated)


def inverse_among(covariance: Floats, chosen: Mask) -> Floats:
    """The inverse of the block of the chosen channels, with zeros for the others."""
    both = np.outer(chosen, chosen)
    return np.linalg.inv(np.where(both, covariance, np.eye(len(chosen)))) * both
