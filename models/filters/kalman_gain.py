"""The Kalman gain, and all else that follows from one predicted covariance P (Kalman, 1960).

    S = H P Hᵀ + R                  the covariance of the innovation
    K = P Hᵀ S⁻¹                    the gain
    P' = A (P − K H P) Aᵀ + Q       the Riccati recursion, which gives the next step's P

Every array has the regimes as its first axis.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from models.arrays import Floats, Integers, Mask, symmetric
from models.filters.availability import SLOW_FRACTION
from models.statespace.system import StateSpace

_KEPT_CONDITIONINGS = 8  # slow channels leave the same few patterns of readings, over and over


@dataclass(frozen=True, eq=False)
class GainSegment:
    """The gain and the variances that the filter holds for a run of steps. A silent channel has no gain."""

    system: StateSpace
    covariance: Floats  # P (regimes, states, states)
    sample_fraction: Floats  # (channels,), the fraction of the steps at which each channel reports
    _conditionings: dict[bytes, tuple[Integers, Floats, Floats]] = field(default_factory=dict, init=False)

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
    def innovation_variance(self) -> Floats:
        """The diagonal of S (regimes, channels)."""
        return np.diagonal(self._innovation_covariance, axis1=1, axis2=2).copy()

    @cached_property
    def innovation_precision(self) -> Floats:
        """S⁻¹ among the live channels, with zeros for the others."""
        return inverse_among(self._innovation_covariance, self.live)

    @cached_property
    def log_determinant(self) -> Floats:
        """log |S| (regimes,) among the live channels."""
        among_live = self._innovation_covariance[:, self.live][:, :, self.live]
        return np.asarray(np.linalg.slogdet(among_live).logabsdet)

    @cached_property
    def gain(self) -> Floats:
        """K (regimes, states, channels)."""
        return self._cross_covariance @ self.innovation_precision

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
        cross = output @ self._cross_covariance
        predicted = np.vecdot(output @ self.covariance, output)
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

    def condition_on_missing(
        self, innovation: Floats, present: Mask, extra_noise: Floats
    ) -> tuple[Floats, Floats]:
        """The innovation (regimes, channels) and log |S| for a step with missing or noisier readings.

        A missing channel gets the innovation that the others imply, and one with `extra_noise` (a variance)
        is drawn towards that. The held gain then acts exactly as a gain designed for this step would.
        """
        key = present.tobytes() + extra_noise.tobytes()
        if key not in self._conditionings:
            if len(self._conditionings) == _KEPT_CONDITIONINGS:
                self._conditionings.clear()
            self._conditionings[key] = self._conditioning(present, extra_noise)
        affected, weights, log_determinant = self._conditionings[key]
        innovation = innovation * present
        innovation[:, affected] -= np.matvec(weights, innovation)
        return innovation, log_determinant

    def _conditioning(self, present: Mask, extra_noise: Floats) -> tuple[Integers, Floats, Floats]:
        """The affected channels, the weights that give the change of their innovations, and log |S|."""
        (affected,) = (self.live & (~present | (extra_noise > 0.0))).nonzero()
        rows = self.innovation_precision[:, affected]
        among = rows[:, :, affected] + np.diag(present[affected] / np.maximum(extra_noise[affected], 1e-12))
        log_determinant = self.log_determinant + np.linalg.slogdet(among).logabsdet
        return affected, np.linalg.inv(among) @ rows, log_determinant


def inverse_among(covariance: Floats, chosen: Mask) -> Floats:
    """The inverse of the block of the chosen channels, with zeros for the others."""
    both = np.outer(chosen, chosen)
    return np.linalg.inv(np.where(both, covariance, np.eye(len(chosen)))) * both
