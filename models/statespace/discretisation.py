"""Stochastic processes in continuous time, turned into blocks of states in discrete time."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import expm

from models.arrays import Floats, flush_to_zero

_LONGEST_SUBSTEP_S = 0.002  # over so short a step the trapezoidal rule integrates the noise well
_STATIONARY_S = 1000.0  # after about this long the covariance is taken as stationary


@dataclass(frozen=True, eq=False)
class StateBlock:
    """A group of states that evolves independently of all others: x[k + 1] = A x[k] + w, w ~ N(0, Q)."""

    transition: Floats  # A (states, states)
    process_noise: Floats  # Q (states, states)
    prior: Floats  # the covariance (states, states) before any reading
    # (channels + outputs, states): the block's columns of H, above its columns of C.
    readout: Floats

    @property
    def readout_variance(self) -> Floats:
        """The prior variance that the block gives to each channel, and then to each output."""
        return np.asarray(np.sum(self.readout @ self.prior * self.readout, axis=1))


def gauss_markov(
    covariance: Floats, time_constant_s: Floats | float, step_s: float, readout: Floats
) -> StateBlock:
    """A first-order Gauss-Markov process with this stationary covariance P.

    With a = exp(−step / time constant), A = diag(a) and Q = (1 − a aᵀ) ∘ P. With no decay it is a constant.
    """
    decay = np.full(len(covariance), np.exp(-step_s / time_constant_s))
    return StateBlock(np.diag(decay), (1 - np.outer(decay, decay)) * covariance, covariance, readout)


def discretise(dynamics: Floats, noise_density: Floats, step_s: float, readout: Floats) -> StateBlock:
    """The process ẋ = F x + w, where F is `dynamics` and the white noise w has this spectral density.

    A = exp(F h) and Q are computed for a very short step h, which is then doubled by A ← A² and
    Q ← Q + A Q Aᵀ. That keeps each covariance positive at any scale. Doubling on, far beyond `step_s`,
    gives the stationary covariance, which is the prior.
    """
    halvings = max(0, int(np.ceil(np.log2(step_s / _LONGEST_SUBSTEP_S))))
    substep_s = step_s / 2**halvings
    transition = expm(dynamics * substep_s)
    noise = substep_s * (noise_density + transition @ noise_density @ transition.T) / 2
    transition, noise = _double_step(transition, noise, halvings)
    _, stationary = _double_step(transition, noise, max(1, int(np.log2(_STATIONARY_S / step_s))))
    return StateBlock(transition, noise, stationary, readout)


def _double_step(transition: Floats, noise: Floats, times: int) -> tuple[Floats, Floats]:
    for _ in range(times):
        transition, noise = flush_to_zero(transition @ transition), noise + transition @ noise @ transition.T
    return transition, noise
