"""The scale from strain to displacement, learned from sensors that measure displacement in a known unit.

A model's neutral axis may be a tenth off, and all displacement from gauges with it. Around the first mode an
accelerometer's double integral is exact, and the gauges must agree with it (Park, Sim and Jung, 2013).

1. In each segment and band, the strains E are regressed on the displacement U of each reference sensor:
   h = Σ Ū E / Σ |U|². The reference is the instrument, because what the gauges cannot see of the load would
   bias the opposite regression. A common phase is taken out, so a small offset between clocks does no harm.
2. The h of coherent segments are averaged. They are strains per metre of displacement, and do not depend on
   the FE model, so they stay valid when it is updated and no correction of the model can count twice.
3. With the kriging weights T, each average gives one equation Σ T h s = 1 for the factors s on the gauges'
   readings. The factors are the posterior mean under a normal prior, with Student's t for the equations.
   On a tied arch they include what a sticking bearing takes; see `models.statespace.tie`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from scipy.linalg import eigh

from fem.modal import ModalModel, Probe
from models.arrays import Floats, Integers, Mask, symmetric
from models.learning.segments import FLAT_BAND, Complexes, Segment
from models.statespace.kriging import Kriging, first_vertical_hz, kriging
from models.statespace.strain_scale import StrainScale

_LEAST_BAND_STD = 0.005
# As factors on the first mode: where the quasi-static bands end, and where the resonant one starts and ends.
_BAND_EDGES = np.array([0.2, 0.7, 1.3])
_WALKING_HZ = (1.5, 2.3)
_FIRST_LINE = 2  # the lines below it hold the segment's mean
_FEWEST_LINES = 10  # in a band, so that noise is hardly ever coherent by chance
_LARGEST_INCOHERENCE = 0.1  # the power that the regression leaves, over the power that it explains
_HIGH_PASS_HZ = 1.0  # below it, an accelerometer may not pass the whole amplitude
_TINY = 1e-100
_LARGEST_PHASE_RAD = 1.2  # beyond it the sign is wrong, or the clocks are far apart
_LARGEST_FACTOR = 1.6  # beyond it a unit or a gain is wrong, which no scale may hide
_DEGREES_OF_FREEDOM, _ITERATIONS = 4.0, 5


@dataclass
class StrainRatios:
    """Weighted sums over segments. Each row is for one reference sensor in one band."""

    TAG: ClassVar[str] = "StrainRatios"
    weight: Annotated[Floats, "weight"]  # (rows,), the sum of the inverse variances
    ratios: Annotated[Floats, "ratios"]  # (rows, gauges), of h, in 1/m
    bias_variance: Annotated[Floats, "bias_variance"]  # (rows,), of the relative errors that do not average

    @classmethod
    def empty(cls, rows: int, gauges: int) -> "StrainRatios":
        return cls(np.zeros(rows), np.zeros((rows, gauges)), np.zeros(rows))

    @property
    def is_used(self) -> Mask:
        """Which rows say anything. Their weights fade while the bridge is quiet."""
        return self.weight > 1

    def plus(self, other: "StrainRatios", decay: float = 1.0) -> "StrainRatios":
        """These sums, faded by `decay`, and the other's."""
        return StrainRatios(
            decay * self.weight + other.weight,
            decay * self.ratios + other.ratios,
            decay * self.bias_variance + other.bias_variance,
        )


@dataclass(frozen=True, eq=False)
class Equations:
    """Measurements of the factors s: `coefficients` s = 1, with an error of this variance."""

    reference: Integers  # (equations,), which are equal where equations share a sensor's error
    coefficients: Floats  # (equations, parameters)
    variance: Floats  # (equations,)

    def joined(self, other: "Equations") -> "Equations":
        return Equations(
            np.r_[self.reference, other.reference],
            np.r_[self.coefficients, other.coefficients],
            np.r_[self.variance, other.variance],
        )


def posterior(prior: StrainScale, equations: Equations, reference_std: float) -> StrainScale:
    """Student's t is fitted by iteratively reweighted least squares.

    `reference_std` is a reference's own error of gain, which no averaging removes.

    Where no factors satisfy all the equations, the scale differs from one pattern of load to another, as when
    a bearing sticks. Their scatter is then an error that all the gauges share.
    """
    if not len(equations.variance):
        return prior
    coefficients, variance = equations.coefficients, equations.variance
    shared = reference_std**2 * np.equal.outer(equations.reference, equations.reference)
    misfit, cross = 1 - coefficients @ prior.parameters, coefficients @ prior.covariance
    for _ in range(_ITERATIONS):
        covariance = cross @ coefficients.T + shared + np.diag(variance)
        multipliers = np.linalg.solve(covariance, misfit)
        variance = equations.variance + (variance * multipliers) ** 2 / _DEGREES_OF_FREEDOM
    explained = cross.T @ np.linalg.solve(covariance, cross)
    parameters = prior.parameters + cross.T @ multipliers
    covariance, gauges = symmetric(prior.covariance - explained), slice(len(prior.factor))
    if prior.tie and parameters[-1] < 0:  # A bearing can only take tension away.
        parameters = parameters - parameters[-1] * covariance[-1] / covariance[-1, -1]
    scatter = _scatter(1 - coefficients @ parameters, equations.variance + reference_std**2)
    covariance[gauges, gauges] += scatter
    return StrainScale(parameters, covariance, prior.tie)


def _scatter(residuals: Floats, variance: Floats) -> float:
    """The variance t for which the mean of residual² / (variance + t) is 1 (Paule and Mandel, 1982)."""
    scatter = 0.0
    for _ in range(2 * _ITERATIONS):  # Newton's method
        ratios = residuals**2 / (variance + scatter)
        scatter = max(
            scatter + (ratios.sum() - len(ratios)) / (np.sum(ratios / (variance + scatter)) + _TINY), 0
        )
    return scatter


class ScaleRegression:
    """Measures the strain ratios of segments whose channels are the `gauges` and then the `references`.

    A reference reads the displacement of its probe or, where `is_acceleration`, the acceleration.
    """

    def __init__(
        self,
        model: ModalModel,
        gauges: Sequence[Probe],
        references: Sequence[Probe],
        is_acceleration: Mask,
        frequency_hz: Floats,
        prior: StrainScale,
    ) -> None:
        self._model, self._gauges, self._prior = model, model.rows(gauges), prior
        self._targets = np.eye(len(model.probes))[model.rows(references)]
        self._is_acceleration, self._frequency_hz = is_acceleration, frequency_hz
        self._bands = _bands(frequency_hz, first_mode_hz := first_vertical_hz(model))
        self._quasi_static_hz = _BAND_EDGES[1] * first_mode_hz
        centres_hz = np.array([frequency_hz[band].mean() for band in self._bands])
        self._krigings = [self._kriging(centre_hz) for centre_hz in centres_hz]
        # The reference and the frequency of each row of the `StrainRatios`.
        self.reference = np.tile(np.arange(len(references)), len(centres_hz))
        self.centre_hz = np.repeat(centres_hz, len(references))
        self._weights = np.reshape(
            [each.weights.T for each in self._krigings], (len(self.reference), len(gauges))
        )

    def measure(self, segment: Segment) -> StrainRatios:
        """The sums of this segment alone."""
        count, measured = len(self._gauges), StrainRatios.empty(len(self.reference), len(self._gauges))
        lines = segment.displacement(np.r_[np.zeros(count, bool), self._is_acceleration], self._frequency_hz)
        for number, (band, fit) in enumerate(zip(self._bands, self._krigings, strict=True)):
            is_valid = segment.is_valid[band.stop - 1]
            if not (is_valid[:count].any() and is_valid[count:].any()):
                continue
            strain, displacement = np.hsplit(lines[band] * is_valid, [count])
            rows = slice(number * len(self._targets), (number + 1) * len(self._targets))
            may_be_relieved = self._prior.tie and self.centre_hz[rows.start] <= self._quasi_static_hz
            least_slope = 1 / _LARGEST_FACTOR ** (2 if may_be_relieved else 1)
            is_low = self._is_acceleration & (self._frequency_hz[band.start] < _HIGH_PASS_HZ)
            weight, ratios, bias_variance = _regress(
                strain, displacement, is_valid[:count], fit, is_low, least_slope
            )
            measured.weight[rows], measured.bias_variance[rows] = weight, weight * bias_variance
            measured.ratios[rows] = weight[:, None] * ratios
        return measured

    def equations(self, sums: StrainRatios) -> Equations:
        """The equations of the rows that have any weight."""
        return self._equations(sums, self.reference, self.centre_hz, self._weights)

    def earlier_equations(
        self, sums: StrainRatios, reference: Sequence[int], centre_hz: Sequence[float]
    ) -> Equations:
        """The same for sums from any rate and any model, whose rows have these references and frequencies."""
        by_frequency = {at_hz: self._kriging(at_hz).weights for at_hz in set(centre_hz)}
        weights = [by_frequency[at_hz][:, column] for at_hz, column in zip(centre_hz, reference, strict=True)]
        return self._equations(
            sums, np.array(reference, np.int64), np.array(centre_hz), np.reshape(weights, sums.ratios.shape)
        )

    def _equations(
        self, sums: StrainRatios, reference: Integers, centre_hz: Floats, weights: Floats
    ) -> Equations:
        used = sums.is_used
        weight = sums.weight[used]
        variance = (1 + sums.bias_variance[used]) / weight + _LEAST_BAND_STD**2
        ratios, weights = self._prior.terms(sums.ratios[used] / weight[:, None], weights[used])
        # In a resonance the gauges show a tie's tension poorly, since that is small beside the bending.
        ratios[centre_hz[used] > self._quasi_static_hz, len(self._gauges) :] = 0
        return Equations(reference[used], weights * ratios, variance)

    def _kriging(self, frequency_hz: float) -> Kriging:
        return kriging(self._model, self._gauges, self._targets, frequency_hz)


def _bands(frequency_hz: Floats, first_mode_hz: float) -> list[slice]:
    """The lines of the quasi-static bands, of the pace of walkers, and of the band around the first mode.

    Elsewhere, passing axles strain each gauge locally and hardly move the deck.
    """
    flat = int(np.searchsorted(frequency_hz, FLAT_BAND * 2 * frequency_hz[-1]))
    static, start, stop = np.searchsorted(frequency_hz, first_mode_hz * _BAND_EDGES).tolist()
    first_pace, last_pace = np.searchsorted(frequency_hz, _WALKING_HZ).tolist()
    starts = range(_FIRST_LINE, max(static - _FEWEST_LINES // 2, _FIRST_LINE + 1), _FEWEST_LINES)
    bands = [slice(first, first + _FEWEST_LINES) for first in starts]
    bands += [slice(max(first_pace, bands[-1].stop), min(last_pace, start)), slice(start, min(stop, flat))]
    return [band for band in bands if band.start + _FEWEST_LINES <= band.stop <= flat]


def _regress(
    strain: Complexes,
    displacement: Complexes,
    has_gauge: Mask,
    fit: Kriging,
    may_be_high_passed: Mask,
    least_slope: float,
) -> tuple[Floats, Floats, Floats]:
    """One band's weight (references,), ratios (references, gauges) and variance of bias (references,).

    `strain` is (lines, gauges) and `displacement` (lines, references).
    """
    # The patterns of strain that loads excite least show how much of the load is too local for the gauges.
    among = fit.strain_covariance[np.ix_(has_gauge, has_gauge)]
    variances, patterns = eigh(among, np.diag(np.diag(among)))
    amplitudes = strain[:, has_gauge] @ patterns / variances
    local_power = np.mean((np.abs(amplitudes) ** 2 * variances)[:, : (len(among) + 1) // 2], axis=1)
    strain = amplitudes @ patterns.T @ fit.strain_covariance[has_gauge]  # which fills in a missing gauge
    implied = strain @ fit.weights

    # Each line is weighted by the reference's power, since a resonance is the purest motion there is.
    line_weight = np.abs(displacement) ** 2 + _TINY
    line_weight /= line_weight.sum(axis=0)
    instrument = line_weight * displacement.conj()
    power = np.sum(instrument * displacement, axis=0).real + _TINY
    slope = np.sum(instrument * implied, axis=0) / power
    phase, implied_power = np.angle(slope), np.abs(slope) ** 2 * power + _TINY
    ratios = (instrument.T @ strain * np.exp(-1j * phase[:, None])).real / power[:, None]

    residual_power = np.abs(implied - slope * displacement) ** 2
    noise_power = np.maximum(residual_power.mean(axis=0), np.sum(line_weight * residual_power, axis=0))
    incoherence = np.minimum(noise_power / implied_power, 1)
    random_variance = incoherence * np.sum(line_weight**2, axis=0)
    # The true slope lies between this regression's and the opposite one's, which differ by the incoherence.
    bias_variance = incoherence**2 / 4
    # The fewer the gauges, the more of a local load passes for a smooth one.
    bias_variance += 2 / len(among) * fit.error_variance * (local_power @ line_weight) / implied_power
    # A sensor's own high-pass filter shows as a phase φ, and takes about φ² / 2 of the amplitude.
    bias_variance += may_be_high_passed * phase**4

    is_usable = (incoherence < _LARGEST_INCOHERENCE) & (np.abs(phase) < _LARGEST_PHASE_RAD)
    is_usable &= (np.abs(slope) < _LARGEST_FACTOR) & (np.abs(slope) > least_slope)
    weight = is_usable / (random_variance + bias_variance + _LEAST_BAND_STD**2)
    return weight, ratios * is_usable[:, None], bias_variance * is_usable
