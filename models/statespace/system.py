"""A linear stochastic system in discrete time, with one set of noise covariances for each regime of load."""

from dataclasses import dataclass
from functools import cached_property

from scipy.sparse import csr_array

from models.arrays import Floats


@dataclass(frozen=True, eq=False)
class StateSpace:
    """The matrices of the system

        x[k + 1] = A x[k] + w[k],   w ~ N(0, Q)
        y[k] = H x[k] + v[k],       v ~ N(0, R)

    with the states x, the readings y and the outputs C x. Each regime has its own Q and R.
    """

    transition: Floats  # A (states, states)
    observation: Floats  # H (channels, states)
    output: Floats  # C (outputs, states)
    slow_output: Floats  # C, with zeros in the columns of the vibration, the residual and the passing loads
    load_output: Floats  # C, with zeros in the columns of the temperatures and the settlement
    prior: Floats  # P₀ (regimes, states, states), the covariance before any reading
    process_noise: Floats  # Q (regimes, states, states)
    observation_noise: Floats  # R (regimes, channels, channels)
    output_noise: Floats  # (regimes, outputs), the variance of the response that no state describes

    @cached_property
    def sparse_transition(self) -> csr_array:
        """A as a sparse matrix. The modes evolve independently, so it is nearly all zeros."""
        return csr_array(self.transition)
