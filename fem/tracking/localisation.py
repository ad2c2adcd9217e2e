"""Says what has changed in a bridge, from the sensitivities of its FE model and from its mode shapes.

The FE model also serves as the baseline of a site's first hours.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from fem.modal import Floats
from fem.tracking.association import median_shape, scaled_to_fit
from fem.tracking.features import REFERENCE_C
from fem.tracking.shift import Shift

_OWN_SHARE = 0.5  # of a parameter's scatter, by which each mode is off on its own
# the share by which 1 °C moves a frequency, and the °C of an unknown temperature
_PER_DEGREE, _UNKNOWN_C = 3e-4, 10.0
_ALARM_CHI_SQUARED = 11.0  # Less stiffness or more mass must explain this much of χ².

# These are the prior size of a change in ln(factor), and the prior odds that a parameter has one.
_PRIOR_STD, _PRIOR_ODDS = 0.1, 0.1
_MOST_CHANGED, _MOST_CANDIDATES = 4, 10
_WORST_MISFIT = 4.0  # the χ² for each mode above which the parameters do not explain a change
_LEAST_SHAPES, _SHAPE_STDS, _LEAST_SHAPE_CHANGE = 8, 6.0, 0.03


@dataclass(frozen=True, eq=False)
class FeSensitivity:
    """The FE model's frequencies and their sensitivities, in the order of the history's modes."""

    log_hz: Floats  # (modes,), NaN for one that is not clearly a mode of the model's deck
    kinds: tuple[str, ...]  # "" for a mode that is not paired with one of the model's
    parameters: tuple[str, ...]
    sensitivity: Floats  # (modes, parameters): d ln f / d ln factor; 0 for an unpaired mode
    scatter: float  # the relative standard deviation of a parameter, in a bridge built to the model


def compare_with_model(
    model: FeSensitivity, log_hz: Floats, variance: Floats, temperature_c: Floats
) -> tuple[Shift, Floats | None]:
    """Returns the shift from the model's frequencies, and the fitted change (modes,) if it is alarming.

    Non-negative least squares fits the shift with less stiffness and more mass. It is alarming if that lowers
    χ² by more than the scatter of real bridges explains. A bridge that is stiffer than its model raises
    nothing, because parapets and surfacing make most bridges so.
    """
    change = log_hz - model.log_hz
    known = temperature_c[np.isfinite(temperature_c)]
    degrees = known.mean() - REFERENCE_C if len(known) else _UNKNOWN_C
    parameter_effects = model.sensitivity * model.scatter
    shared = parameter_effects @ parameter_effects.T if model.parameters else model.scatter**2 / 2
    independent = np.diag(variance + (_OWN_SHARE * model.scatter) ** 2)
    covariance = shared + (_PER_DEGREE * degrees) ** 2 + independent
    shift = Shift(np.arange(len(change)), change, covariance)
    shift = shift.subset(np.isfinite(change))
    if len(shift.change) < 2:
        return shift, None

    sensitivity = model.sensitivity[shift.columns]
    softening = np.c_[-sensitivity * np.sign(sensitivity.sum(axis=0)), -np.ones(len(sensitivity))]
    # One mode may be a harmonic of passing axles, or depend on bearings that the model takes for rigid.
    is_kept = np.arange(len(shift.change)) != shift.change.argmin()
    whitened, misfit = _whitened(shift.subset(is_kept), softening[is_kept])
    amounts, residual_norm = nnls(whitened, misfit)
    if misfit @ misfit - residual_norm**2 < _ALARM_CHI_SQUARED or (softening @ amounts).mean() >= 0:
        return shift, None
    fitted = np.zeros(len(change))
    fitted[shift.columns] = softening @ amounts
    return shift, fitted


@dataclass(frozen=True)
class CandidateParameter:
    """A parameter of the FE model that may explain a shift of the frequencies."""

    parameter: str
    probability: float  # that it has changed
    change: float  # the relative change of the parameter, given that it has changed
    std: float


def rank_parameters(model: FeSensitivity, shift: Shift) -> list[CandidateParameter]:
    """Ranks the parameters by Bayesian model averaging. The list is empty if none explains the shift.

    With the whitened shift d and sensitivities S, each subset of k ≤ 4 parameters has the weight

        ln p = k ln(prior odds) − (dᵀd − dᵀS P⁻¹ Sᵀd + ln det P) / 2,    where P = SᵀS + I

    A parameter's probability is the share of the total weight that the subsets which contain it have.
    """
    shift = shift.subset(np.asarray(model.sensitivity[shift.columns].any(axis=1)))
    if not len(shift.change):
        return []
    effect, misfit = _whitened(shift, model.sensitivity[shift.columns] * _PRIOR_STD)
    explained_alone = (misfit @ effect) ** 2 / (1 + (effect**2).sum(axis=0))
    likeliest = np.argsort(-explained_alone)[:_MOST_CANDIDATES].tolist()
    subsets = [list(subset) for size in range(_MOST_CHANGED + 1) for subset in combinations(likeliest, size)]
    log_posterior, chi_squared = np.zeros((2, len(subsets)))
    is_member, mean, variance = np.zeros((3, len(subsets), len(model.parameters)))
    for row, chosen in enumerate(subsets):
        precision = effect[:, chosen].T @ effect[:, chosen] + np.eye(len(chosen))
        covariance = np.linalg.inv(precision)
        score = misfit @ effect[:, chosen]
        is_member[row, chosen] = 1
        mean[row, chosen] = covariance @ score
        variance[row, chosen] = covariance.diagonal()
        chi_squared[row] = misfit @ misfit - score @ covariance @ score
        log_posterior[row] = (
            len(chosen) * np.log(_PRIOR_ODDS) - (chi_squared[row] + np.linalg.slogdet(precision)[1]) / 2
        )
    if chi_squared[log_posterior.argmax()] > _WORST_MISFIT * len(misfit):
        return []

    weights = np.exp(log_posterior - log_posterior.max())
    probability = np.maximum(weights @ is_member, 1e-300)
    change = weights @ mean / probability
    std = np.sqrt(np.maximum(weights @ (variance + mean**2) / probability - change**2, 0))
    return [
        CandidateParameter(
            model.parameters[index],
            float(probability[index] / weights.sum()),
            float(np.expm1(_PRIOR_STD * change[index])),
            float(_PRIOR_STD * std[index]),
        )
        for index in np.argsort(-probability)[: len(likeliest)]
    ]


def _whitened(shift: Shift, columns: Floats) -> tuple[Floats, Floats]:
    """Returns L⁻¹ columns and L⁻¹ change, where L is the Cholesky factor of the shift's covariance."""
    root = np.linalg.cholesky(shift.covariance)
    return solve_triangular(root, columns, lower=True), solve_triangular(root, shift.change, lower=True)


def most_changed_channel(shapes: Iterable[tuple[Floats, Floats]], channels: int) -> int | None:
    """Returns the channel whose part in the mode shapes has changed most, or None if none has significantly.

    `shapes` gives each mode's observed shapes before and after the change, as (observations, channels).
    """
    changes = np.zeros(channels)
    for before, after in shapes:
        if min(len(before), len(after)) < _LEAST_SHAPES:
            continue
        most_complete = before[np.isfinite(before).sum(axis=1).argmax()]
        old, old_std = median_shape(before, most_complete)
        new, new_std = median_shape(after, most_complete)
        change = np.nan_to_num(np.abs(scaled_to_fit(new, old) - old))
        is_significant = change > _SHAPE_STDS * np.nan_to_num(np.hypot(old_std, new_std), nan=np.inf)
        changes += is_significant * (change > _LEAST_SHAPE_CHANGE) * change
    return int(changes.argmax()) if changes.any() else None
