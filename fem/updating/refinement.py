"""Refines a modal model on frequencies, strain mode shapes and influence lines together.

The parameters are the stiffness of the whole, that of the deck along its length, the bearings' resistance to
rotation, and a factor on each gauge's strain, which takes up its gain and the error of the neutral axis. The
fit is the maximum a posteriori estimate, with a robust loss. It is judged by cross-validation: each group of
channels is predicted by a model that was fitted without it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from fem.modal import UPWARD, Floats, Mask, ModalModel
from fem.static.deck import Deck, DeckChange, with_strain_factors
from fem.static.history import known_median
from fem.static.prediction import Channels, Prediction
from fem.static.shapes import Shape, fitted_to

# These are the standard deviations of the prior, as shares.
_OVERALL_STD, _LOCAL_STD = 0.15, 0.05
_SHARED_STRAIN_STD, _OWN_STRAIN_STD = 0.1, 0.05
_RESTRAINT_STD = 0.5  # in EI over the span; a fixed end has about 4
_MOST_STDS = 6.0
# These are the errors that remain with the right parameters. Axles and speeds are not known, hence the last.
_FREQUENCY_ERROR, _MODE_ERROR, _TRAFFIC_ERROR = 0.02, 0.015, 0.06
_HIGHEST_MODE = 5.0  # as a factor on the lowest; higher ones add little to the displacement
_VERTICAL_SHARE = 0.1  # of the largest, from which a mode's motion shows the deck's bending
_CLEAR_TOLERANCES = 6.0  # a smaller value, as near a node, says little of a gain
_KNOTS_A_SPAN, _FOLDS, _STEP, _ITERATIONS = 3, 4, 0.05, 3


@dataclass(frozen=True, eq=False)
class Refinement:
    """The result of `refine`. The misfits are the RMS of the withheld channels, in their tolerances."""

    model: ModalModel
    deck: DeckChange
    strain_factors: dict[str, float]
    withheld_before: float
    withheld_after: float

    @property
    def is_borne_out(self) -> bool:
        """Whether it predicts the withheld channels better than the model that it refines."""
        return self.withheld_after < self.withheld_before


def refine(model: ModalModel, channels: Channels, shapes: Sequence[Shape]) -> Refinement | None:
    """Returns None if no measured shape says anything of the model."""
    problem = _Problem(model, channels, shapes)
    if not problem.is_measured.any():
        return None
    point, linearised = problem.best()

    fold = np.empty(len(channels.kinds), np.intp)
    fold[np.argsort(channels.kinds, kind="stable")] = np.arange(len(fold)) % _FOLDS
    before, after = [], []
    for number in range(_FOLDS):
        kept, withheld = problem.is_measured & (fold != number), problem.is_measured & (fold == number)
        withheld &= kept.any(axis=1, keepdims=True)  # which give a shape its factor
        before.append(problem.misfit(problem.predicted(0 * point), kept)[withheld])
        after.append(problem.misfit(problem.predicted(problem.solved(linearised, kept)), kept)[withheld])
    rms = [float(np.sqrt(np.mean(_robust(np.concatenate(each)) ** 2))) for each in (before, after)]
    deck, factors = problem.parameters(point)
    return Refinement(problem.model(point), deck, factors, *rms)


def apparent_gains(model: ModalModel, channels: Channels, shapes: Sequence[Shape]) -> Floats:
    """What each channel reads over what the others imply, or NaN where the shapes do not show that well.

    The model is refined first, so that its own errors are not blamed on a sensor.
    """
    problem = _Problem(model, channels, shapes)
    if not problem.is_measured.any():
        return np.full(len(channels.kinds), np.nan)
    return problem.gains(problem.best()[0])


def _robust(residuals: Floats) -> Floats:
    """Residuals whose squares are those of Student's t with four degrees of freedom, 5 ln(1 + r² / 4)."""
    return np.asarray(np.sign(residuals) * np.sqrt(5 * np.log1p(residuals**2 / 4)))


class _Problem:
    """A point holds every parameter in standard deviations of its prior.

    A prediction is (shapes, channels + 1): each shape scaled to the measured one, and then ln(frequency).
    """

    def __init__(self, model: ModalModel, channels: Channels, shapes: Sequence[Shape]) -> None:
        self._deck, self._gauges = Deck(model), channels.gauges
        vertical = model.deck_length_m @ model.load_shapes[UPWARD] ** 2
        bends = vertical > _VERTICAL_SHARE * vertical.max()
        bends &= model.frequency_hz < _HIGHEST_MODE * model.frequency_hz[bends.argmax()]
        paired = Prediction(model, channels, shapes)
        shapes = [
            shapes[number] for number in paired.used if shapes[number].band_hz or bends[paired.modes[number]]
        ]
        self._prediction = Prediction(model, channels, shapes)
        size = (len(shapes), len(channels.kinds))
        self._values = np.reshape([shape.values for shape in shapes], size)
        errors = [_TRAFFIC_ERROR if shape.band_hz else _MODE_ERROR for shape in shapes]
        self._tolerance = np.reshape(
            [shape.tolerance(channels.kinds, error) for shape, error in zip(shapes, errors, strict=True)],
            size,
        )
        self._log_hz = np.log([shape.frequency_hz for shape in shapes])
        self.is_measured: Mask = np.isfinite(self._values)

        ends_m = self._deck.span_ends_m
        steps = np.arange(_KNOTS_A_SPAN * (len(ends_m) - 1) + 1) / _KNOTS_A_SPAN
        self._knots_m = np.interp(steps, np.arange(len(ends_m)), ends_m)
        self._sections = np.cumsum([1, len(self._knots_m), len(self._deck.supports), 1])
        self.lower = np.full(self._sections[-1] + len(self._gauges), -_MOST_STDS)
        self.lower[self._sections[1] : self._sections[2]] = -1e-6  # a bearing can only add stiffness

    def parameters(self, point: Floats) -> tuple[DeckChange, dict[str, float]]:
        overall, local, restraint, shared, own = np.split(point, self._sections)
        springs = _RESTRAINT_STD * restraint * np.ptp(self._deck.x_m) / np.diff(self._deck.span_ends_m).max()
        deck = DeckChange(
            float(np.exp(_OVERALL_STD * overall[0])),
            tuple(zip(self._knots_m.tolist(), np.exp(_LOCAL_STD * local).tolist(), strict=True)),
            tuple(zip(self._deck.x_m[self._deck.supports].tolist(), springs.tolist(), strict=True)),
        )
        factors = np.exp(_SHARED_STRAIN_STD * shared + _OWN_STRAIN_STD * own)
        return deck, dict(zip(self._gauges.values(), factors.tolist(), strict=True))

    def model(self, point: Floats) -> ModalModel:
        deck, factors = self.parameters(point)
        return with_strain_factors(deck.applied(self._deck), factors)

    def predicted(self, point: Floats) -> Floats:
        values, frequency_hz = self._prediction(self.model(point))
        scaled = np.nan_to_num(fitted_to(values, self._values, self._tolerance))
        return np.column_stack([scaled, np.log(frequency_hz)])

    def best(self) -> tuple[Floats, tuple[Floats, Floats]]:
        """The most probable point, and the linearisation that led to it."""
        point = np.zeros(len(self.lower))
        for _ in range(_ITERATIONS):
            linearised = self.linearised(point)
            point = self.solved(linearised, self.is_measured)
        return point, linearised

    def gains(self, point: Floats) -> Floats:
        """Each channel over its prediction by the refined model without its factors on the gauges."""
        predicted = self.predicted(point)[:, :-1]
        # The median ratio scales each shape, since one wrong channel would drag a least-squares factor along.
        is_clear = self.is_measured & (np.abs(predicted) > _CLEAR_TOLERANCES * self._tolerance)
        is_clear &= is_clear.sum(axis=1, keepdims=True) > 1
        ratios = self._values / np.where(is_clear, predicted, np.nan)
        gains = known_median(ratios / known_median(ratios, axis=1)[:, None])
        if gauges := list(self._gauges):
            gains[gauges] *= list(self.parameters(point)[1].values())
        return gains

    def linearised(self, point: Floats) -> tuple[Floats, Floats]:
        """The prediction at the origin and its slopes (shapes, channels + 1, parameters), from this point."""
        here = self.predicted(point)
        moved = np.stack([self.predicted(point + step) for step in _STEP * np.eye(len(point))], axis=-1)
        slopes = (moved - here[..., None]) / _STEP
        return here - slopes @ point, slopes

    def misfit(self, predicted: Floats, kept: Mask) -> Floats:
        """(shapes, channels), in tolerances, with each shape scaled to fit the `kept` channels."""
        scaled = fitted_to(predicted[:, :-1], np.where(kept, self._values, np.nan), self._tolerance)
        return np.asarray(np.nan_to_num((scaled - self._values) / self._tolerance))

    def solved(self, linearised: tuple[Floats, Floats], kept: Mask) -> Floats:
        """The best point for the frequencies and the values that are `kept`."""
        origin, slopes = linearised

        def residuals(point: Floats) -> Floats:
            predicted = origin + slopes @ point
            of_frequency = np.nan_to_num(predicted[:, -1] - self._log_hz) / _FREQUENCY_ERROR
            return np.hstack([_robust(np.r_[self.misfit(predicted, kept)[kept], of_frequency]), point])

        start = np.where(self.lower > -1, 0.1, 0.0)
        return np.asarray(least_squares(residuals, start, bounds=(self.lower, _MOST_STDS), ftol=1e-4).x)
