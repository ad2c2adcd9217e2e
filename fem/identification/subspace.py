"""Stochastic subspace identification with canonical variate weighting (Van Overschee and De Moor, 1996).

    x[t + 1] = A x[t] + w[t]        y[t] = C x[t] + v[t]

The state is the combinations of the past that best predict the future, ordered by their canonical
correlation and scaled to unit variance. A and C then follow by regression, a lower order is their leading
block, and the regression's residuals give each mode's uncertainty with no resampling.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular

from fem.modal import Floats

Complexes = NDArray[np.complex128]

MOST_ORDER = 240
_WINDOWS_PER_REGRESSOR = 12
_REGRESSORS_PER_ROOT_WINDOW = 2.0
_LEAST_DEPTH = 6
_FLOOR = 1e-7  # of a signal's variance: below it lies what the octaves' filters let fold back


@dataclass(frozen=True, eq=False)
class Realisation:
    """A state-space model of the highest order, whose leading blocks are the models of lower orders."""

    rate_hz: float
    windows: float
    correlations: Floats  # (order,), canonical, descending
    chance: float  # the largest canonical correlation that noise alone would give
    system: Floats  # (order + channels, order): A above C
    covariance: Floats  # (order + channels, order + channels), of the next state and the output

    @property
    def significant_order(self) -> int:
        return int(np.sum(self.correlations > self.chance))


@dataclass(frozen=True, eq=False)
class Poles:
    """The poles of one model order. The first axis of each array is the pole."""

    order: int
    frequency_hz: Floats
    damping_ratio: Floats
    relative_std: Floats  # It is the frequency's relative error, and also the damping ratio's absolute error.
    shapes: Complexes  # (poles, channels)
    shape_std: Floats  # (poles, channels)
    strength: Floats  # the canonical correlation behind the pole, over what chance gives


def realise(covariance: Floats, windows: float, rate_hz: float) -> Realisation | None:
    """Identifies a model from the covariance (width, channels, width, channels) of a window.

    The states come from the singular vectors of L_past⁻¹ Cov(past, future) L_future⁻ᵀ, where each L is a
    Cholesky factor. A short record cannot support many regressors, so it gets fewer block rows and only the
    principal components of the channels. The result is None if it is too short even for that.
    """
    width, channels = covariance.shape[:2]
    affordable = int(windows / _WINDOWS_PER_REGRESSOR)
    signals = min(channels, affordable // _LEAST_DEPTH)
    if not signals:
        return None
    # Each regressor fits a little noise, and so biases the poles by a share of their scatter that grows as
    # regressors / √windows.
    unbiased = int(_REGRESSORS_PER_ROOT_WINDOW * np.sqrt(windows))
    depth = min(width // 2, max(_LEAST_DEPTH, min(affordable, unbiased) // signals))
    mixing = np.linalg.eigh(covariance[0, :, 0])[1][:, -signals:] if signals < channels else np.eye(channels)
    with_outputs = covariance[: 2 * depth, :, : 2 * depth] @ mixing
    mixed = (mixing.T @ with_outputs.reshape(2 * depth, channels, -1)).reshape(2 * depth * signals, -1)
    mixed += np.diag(_FLOOR * mixed.diagonal() + np.finfo(float).tiny)

    size = depth * signals
    past = slice(size)
    future = slice(size, None)
    next_past = slice(signals, size + signals)
    past_root, future_root = (cholesky(mixed[half, half], lower=True) for half in (past, future))
    whitened = solve_triangular(future_root, mixed[future, past], lower=True)
    whitened = solve_triangular(past_root, whitened.T, lower=True)
    squares, directions = np.linalg.eigh(whitened @ whitened.T)
    leading = slice(None, -MOST_ORDER - 1, -1)
    to_state = solve_triangular(past_root.T, directions[:, leading]).T

    output = with_outputs[depth].reshape(channels, -1)
    output_with_next = output[:, next_past] @ to_state.T
    next_state = to_state @ mixed[next_past, next_past] @ to_state.T
    share = size / windows
    return Realisation(
        rate_hz,
        windows,
        correlations=np.sqrt(squares[leading].clip(min=1e-12)),
        chance=2 * np.sqrt(share * (1 - share)),
        system=np.vstack([to_state @ mixed[next_past, past], output[:, past]]) @ to_state.T,
        covariance=np.block(
            [[next_state, output_with_next.T], [output_with_next, covariance[depth, :, depth]]]
        ),
    )


def poles(model: Realisation, order: int, band_hz: tuple[float, float], most_damping: float) -> Poles:
    """Returns the decaying poles of one order that lie in the band, with first-order error estimates.

    An eigenvalue μ of A gives λ = rate × ln μ, the frequency |λ| / 2π and the damping ratio −Re λ / |λ|.
    """
    kept = np.r_[:order, len(model.correlations) : len(model.system)]
    system = model.system[kept, :order]
    residual = model.covariance[np.ix_(kept, kept)] - system @ system.T
    values, right = np.linalg.eig(system[:order])
    left = np.linalg.inv(right)
    rate = np.log(values.astype(complex) + np.finfo(float).tiny) * model.rate_hz
    frequency_hz = np.abs(rate) / (2 * np.pi)
    damping = -np.cos(np.angle(rate))
    inside = (band_hz[0] <= frequency_hz) & (frequency_hz <= band_hz[1])
    wanted = np.flatnonzero(inside & (values.imag > 0) & (damping > 0) & (damping < most_damping))

    # The state has unit variance and the right eigenvectors unit length, so each modal coordinate's
    # regression error has the variance of its residual over the number of windows.
    all_shapes = system[order:] @ right
    modal_noise = left @ residual[:order, :order] @ left.conj().T
    cross_noise = residual[order:, :order] @ left.conj().T
    value_std = np.sqrt(np.abs(modal_noise.diagonal()[wanted]) / (2 * model.windows))
    gaps = np.where(np.arange(order) == wanted[:, None], np.inf, values[wanted, None] - values)
    leak = all_shapes * (1 / gaps)[:, None]  # (wanted, channels, order)
    driven = (leak.reshape(-1, order) @ modal_noise).reshape(leak.shape)
    variance = np.vecdot(leak, driven + 2 * cross_noise).real
    shape_std = np.sqrt(np.abs(variance + residual.diagonal()[order:]) / (2 * model.windows))
    # Far below chance, a correlation's size says nothing.
    weakness = np.linalg.norm(
        right[:, wanted] / model.correlations[:order, None].clip(model.chance / 2), axis=0
    )
    return Poles(
        order,
        frequency_hz[wanted],
        damping[wanted],
        relative_std=value_std * model.rate_hz / np.abs(values * rate)[wanted],
        shapes=all_shapes[:, wanted].T,
        shape_std=shape_std,
        strength=1 / (weakness * model.chance),
    )
