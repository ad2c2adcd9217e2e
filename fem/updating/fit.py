"""Fits a model's parameters to measured modes: the maximum a posteriori estimate, and its intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from fem.modal import Floats
from fem.updating.inference import inseparable, intervals, select_parameters
from fem.updating.methods import METHODS
from fem.updating.misfit import Evaluation, Misfit, Solve, UpdateError
from fem.updating.pairing import Measured, whole_mac
from fem.updating.problem import OutOfSolves, Parameter, Problem

_SOLVES_PER_PARAMETER = 10  # for the search, unless a limit is stated
_ON_BOUND = 0.01  # in the prior's standard deviations


@dataclass(frozen=True)
class ParameterEstimate:
    """The factor on one parameter, with its 95 % interval."""

    TAG: ClassVar[str] = "Estimate"
    name: Annotated[str, "name"]
    # RMS over the fitted modes of d ln(frequency) / d ln(factor), before updating.
    sensitivity: Annotated[float, "sensitivity"]
    fitted: Annotated[bool, "fitted"]
    factor: Annotated[float, "factor"]
    interval: Annotated[tuple[float, float], "interval"]  # 95 %
    on_bound: Annotated[bool, "on_bound"]


@dataclass(frozen=True)
class ModePair:
    """A measured mode beside the model's, before and after updating."""

    TAG: ClassVar[str] = "Pair"
    label: Annotated[str, "label"]
    fitted: Annotated[bool, "fitted"]
    measured_hz: Annotated[float, "measured_hz"]
    before_hz: Annotated[float, "before_hz"]
    model_hz: Annotated[float, "model_hz"]
    mac_before: Annotated[float | None, "mac_before"]  # with the measured shape, if there is one
    mac: Annotated[float | None, "mac"]
    mac_with_before: Annotated[float, "mac_with_before"]  # of the model's own shape, after and before


@dataclass(frozen=True)
class Fit:
    """The result of model updating."""

    TAG: ClassVar[str] = "Fit"
    modes: Annotated[list[ModePair], "modes"]
    unpaired_hz: Annotated[list[float], "unpaired_hz"]
    parameters: Annotated[list[ParameterEstimate], "parameters"]
    inseparable: Annotated[list[list[str]], "inseparable"]  # groups that the data cannot tell apart
    # Near 1 or below if the stated errors and priors explain what is left.
    misfit_ratio: Annotated[float, "misfit_ratio"]
    fe_solves: Annotated[int, "fe_solves"]
    converged: Annotated[bool, "converged"]

    @property
    def factors(self) -> dict[str, float]:
        return {parameter.name: parameter.factor for parameter in self.parameters if parameter.fitted}

    @property
    def error(self) -> float:
        """The mean relative error of the fitted frequencies."""
        return float(
            np.mean([abs(mode.model_hz / mode.measured_hz - 1) for mode in self.modes if mode.fitted])
        )

    @property
    def error_before(self) -> float:
        return float(
            np.mean([abs(mode.before_hz / mode.measured_hz - 1) for mode in self.modes if mode.fitted])
        )


def update(
    solve: Solve,
    measured: Sequence[Measured],
    parameters: Sequence[Parameter],
    method: str = "sensitivity",
    most_parameters: int | None = 5,
    most_solves: int | None = None,
    model_error: float = 0.01,
) -> Fit:
    """Fits the `parameters` that explain most of the misfit, or all of them if `most_parameters` is None.

    `model_error` is the share by which a frequency may be off even with the right parameters.
    """
    everything = list(range(len(parameters)))
    most_fitted = min(most_parameters or len(parameters), len(parameters))
    if most_solves and most_solves < (needed := 2 + len(parameters) + most_fitted):
        raise UpdateError(f"most_solves must be {needed} or more for these parameters; raise it in [update]")
    misfit = Misfit(solve, [parameter.name for parameter in parameters], measured, model_error)
    # One finite difference for each parameter shows which of them are worth fitting.
    screening = Problem(misfit, parameters, everything)
    origin = np.zeros(len(parameters))
    jacobian = screening.jacobian(origin)[: -len(parameters)].copy()
    slopes = np.sqrt(np.mean((jacobian.T * misfit.relative_std) ** 2, axis=1)) / screening.scale
    chosen = (
        select_parameters(jacobian, misfit(origin).residuals, most_fitted) if most_parameters else everything
    )

    # The intervals may need one more solve for each parameter.
    limit = most_solves - len(chosen) if most_solves else misfit.solves + _SOLVES_PER_PARAMETER * len(chosen)
    problem = Problem(misfit, parameters, chosen, limit)
    converged = _search(problem, method)
    problem.most_solves, best = np.inf, problem.best
    jacobian[:, chosen] = problem.nearby_jacobian(best)[: -len(chosen)]
    before = screening.evaluate(origin)
    after = problem.evaluate(best)
    misfit_ratio = float(np.sqrt(problem.cost(best) / len(misfit.fitted)))

    # Every parameter gets an interval, whether it was fitted or not.
    point = origin.copy()
    point[chosen] = best
    ends = intervals(jacobian, after.residuals, point, misfit_ratio)
    groups = [group for group in inseparable(jacobian) if set(group) & set(chosen)]
    return Fit(
        [_pair(mode, before, after) for mode in measured if mode in after.pairs],
        [mode.frequency_hz for mode in measured if mode not in after.pairs],
        _estimates(parameters, screening, chosen, slopes, point, ends),
        [[parameters[index].name for index in group] for group in groups],
        misfit_ratio,
        misfit.solves,
        converged,
    )


def _search(problem: Problem, method: str) -> bool:
    """Runs a search method, and returns whether it ended before the solves ran out."""
    try:
        METHODS[method](problem)
    except OutOfSolves:
        return False
    except ModuleNotFoundError as error:
        raise UpdateError(f"the {method} method needs {error.name}: pip install 'bridgetwin[fem]'") from None
    return True


def _estimates(
    parameters: Sequence[Parameter],
    screening: Problem,
    chosen: list[int],
    slopes: Floats,
    point: Floats,
    ends: Floats,
) -> list[ParameterEstimate]:
    """Turns a `point` of the `screening` problem, and the `ends` of its intervals, into factors."""
    factor, low, high = np.exp(screening.scale * [point, *ends]).tolist()
    on_bound = (np.minimum(point - screening.lower, screening.upper - point) < _ON_BOUND).tolist()
    return [
        ParameterEstimate(
            parameter.name,
            float(slopes[index]),
            index in chosen,
            factor[index],
            (low[index], high[index]),
            on_bound[index],
        )
        for index, parameter in enumerate(parameters)
    ]


def _pair(mode: Measured, before: Evaluation, after: Evaluation) -> ModePair:
    def mac(evaluation: Evaluation) -> float | None:
        return float(mode.shape.mac(evaluation.spectrum)[evaluation.pairs[mode]]) if mode.shape else None

    old_index, new_index = before.pairs[mode], after.pairs[mode]
    return ModePair(
        mode.label or after.spectrum.kinds[new_index],
        mode.fit,
        mode.frequency_hz,
        float(before.spectrum.frequency_hz[old_index]),
        float(after.spectrum.frequency_hz[new_index]),
        mac(before),
        mac(after),
        float(whole_mac(before.spectrum, after.spectrum)[old_index, new_index]),
    )
