"""The estimator from end to end: physics filter -> predictors -> fusion -> uncertainty.

`EstimationChain.run` is the whole chain. `PredictorFusion` is its middle, which corrects displacement alone.
Every other quantity goes from the filter straight to its variance budget.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Protocol

import numpy as np

from models import fusion
from models.arrays import Floats, Mask
from models.averages import SLOW_S, ExponentialAverage
from models.learning.network_evidence import NetworkEvidence
from models.measurements import Measurements, Readings
from models.outputs import DISPLACEMENT, Estimate, LoadResponse, Quantity
from models.predictors.protocol import Prediction, Predictor, PredictorInputs
from models.uncertainty.budget import VarianceBudget
from models.uncertainty.calibration import STAGES, FusionCalibration, MotionLevel, axis_means

_LEAST_WEIGHT = 0.1  # a predictor with less weight than this does not mark the estimate as extrapolated
_AIDED_NS = 10 * 10**9  # for how long a reading of a position sensor or a gauge aids the filter
# The share of a slow error's variance that is left once its mean over the last T = `SLOW_S` is taken off. For
# a time constant τ = T / r, it is 1 − 2 (1 − e⁻ʳ) / r + 2 (r − 1 + e⁻ʳ) / r². Position sensors have r near 1.
_LEFT_OF_SLOW_ERROR = 0.47


class PhysicsFilter(Protocol):
    """The first stage, which needs no training."""

    def run_outputs(self, zeroed: Readings) -> tuple[dict[Quantity, Estimate], Readings]:
        """The estimate of each quantity, and the readings with the missing ones filled in where it can."""


class Uncertainty(Protocol):
    """The last stage, which adds what neither the filter nor the predictors know of their own errors."""

    def budgets(
        self,
        measurements: Measurements,
        filtered: Mapping[Quantity, Estimate],
        fused: Mapping[Quantity, Estimate],
    ) -> dict[Quantity, VarianceBudget]:
        """The budget of each quantity, from its estimate before the predictors and after them."""


@dataclass(frozen=True, eq=False)
class FinalEstimate:
    """One quantity at the end of the chain. Arrays are (rows, series), in its SI unit."""

    value: Floats
    budget: VarianceBudget
    parts: dict[str, Floats]  # the value of the filter, and of each kind of predictor, by itself
    lacks_slow_part: Mask
    dynamic_variance: Floats  # of the value less its moving mean
    lacks_dynamic_part: Mask | bool = False
    extrapolated: Mask | bool = False
    expected_std: Floats | None = None  # of the BNN's part
    load: LoadResponse | None = None  # of displacement, on a site with an FE model

    @property
    def std(self) -> Floats:
        return np.where(np.isnan(self.value), np.nan, np.sqrt(self.budget.total))


@dataclass(frozen=True, eq=False)
class EstimationChain:
    physics: PhysicsFilter
    fusion: "PredictorFusion"
    uncertainty: Uncertainty

    def run(self, measurements: Measurements) -> dict[Quantity, FinalEstimate]:
        """Estimates rows that follow the last ones without a gap, and come in whole hops of the fusion."""
        filtered, completed = self.physics.run_outputs(measurements.zeroed)
        fused = self.fusion.run(measurements, filtered[DISPLACEMENT], completed)
        estimates = filtered | {DISPLACEMENT: fused.estimate}
        budgets = self.uncertainty.budgets(measurements, filtered, estimates)

        final = {
            quantity: FinalEstimate(
                value=estimate.value,
                budget=budgets[quantity],
                parts={"filter": filtered[quantity].value},
                lacks_slow_part=estimate.unaided | np.greater(budgets[quantity].thermal, 0),
                dynamic_variance=_dynamic_variance(filtered[quantity], budgets[quantity]),
            )
            for quantity, estimate in estimates.items()
        }
        final[DISPLACEMENT] = replace(
            final[DISPLACEMENT],
            parts=final[DISPLACEMENT].parts | fused.parts_m,
            lacks_dynamic_part=fused.lacks_dynamic_part,
            extrapolated=fused.extrapolated,
            expected_std=fused.expected_std_m,
            load=_load_response(filtered[DISPLACEMENT], fused, budgets[DISPLACEMENT]),
        )
        return final


def _dynamic_variance(filtered: Estimate, budget: VarianceBudget) -> Floats:
    """The variance of the dynamic part. Errors that last are in the moving mean too, and so cancel.

    Thermal movement does, and so does some of a position sensor's slow error. The rest of the slow response
    is to loads that may come and go within the mean's window.
    """
    variance = filtered.variance - (1 - _LEFT_OF_SLOW_ERROR) * filtered.slow_variance * ~filtered.unaided
    if filtered.load:
        variance = np.minimum(variance, filtered.load.variance)
    variance = np.minimum(np.maximum(variance, 0), budget.fused)
    return replace(budget, fused=variance, thermal=0.0, settlement=0.0, zero_shape=0.0).total


def _load_response(filtered: Estimate, fused: "Fused", budget: VarianceBudget) -> LoadResponse | None:
    """The filter's response to load, with its share of what the predictors and the calibration changed.

    The MHA-BiLSTM corrects vibration, which is all load. The others correct the whole displacement, and the
    load takes the share s of that which it has of the filter's variance, and s² of the change in variance.
    """
    if filtered.load is None:
        return None
    before, after_sequence, *_, after = fused.stages_m
    share = np.minimum(filtered.load.variance / (filtered.variance + 1e-30), 1)
    value = filtered.load.value + after_sequence - before + share * (after - after_sequence)
    variance = filtered.load.variance + share**2 * (fused.estimate.variance - filtered.variance)
    return LoadResponse(value, replace(budget, fused=variance, thermal=0.0, settlement=0.0).total)


@dataclass(frozen=True, eq=False)
class Fused:
    """The displacement after all the predictors. Arrays are (rows, series)."""

    estimate: Estimate
    stages_m: list[Floats]  # the value before the first of `STAGES`, and after each
    variance_basis: Floats  # see `MotionLevel.basis`
    parts_m: dict[str, Floats]  # the value of each kind of predictor by itself
    extrapolated: Mask
    lacks_dynamic_part: Mask  # True where only the weather tells of the displacement
    expected_std_m: Floats | None  # the BNN's


@dataclass
class FusionState:
    """What the fusion itself remembers. Each predictor has a `state` of its own."""

    TAG: ClassVar[str] = "FuserState"
    slow_moments: Annotated[ExponentialAverage, "slow"]  # of the displacement, and then of its square
    aided_ns: Annotated[int, "aided_ns"]  # the time of the last aiding reading
    motion_level: Annotated[MotionLevel, "liveliness"]


class PredictorFusion:
    """Runs the predictors, fuses each kind with the filter's displacement in turn, and scales the variance.

    Of several predictors of one kind, a later one takes over the series that it knows. `aiding_channels` are
    those that tell the filter the slow displacement, and `motion_channels` all that feed it.
    `filter_reads_strain` says whether the filter has already used the gauges that an MFNN reads.

    On a real site, a caller limits the weight of the predictors that have seen only simulation. It sets
    `evidence` for those in `checked`. One segment says nothing of the slow part, so a BNN has `bnn_limit`.
    """

    def __init__(
        self,
        predictors: Sequence[Predictor],
        calibration: FusionCalibration,
        aiding_channels: Sequence[str],
        motion_channels: Sequence[str],
        filter_reads_strain: bool,
    ) -> None:
        self.predictors = predictors
        self.hop = max((predictor.hop for predictor in predictors), default=1)
        self._calibration, self._filter_reads_strain = calibration, filter_reads_strain
        self._aiding_channels, self._motion_channels = aiding_channels, motion_channels
        simulated = [each for each in predictors if each.metadata.signature.origin == "simulated"]
        self.checked = [predictor for predictor in simulated if predictor.metadata.kind != "bnn"]
        self._simulated_bnns = [predictor for predictor in simulated if predictor not in self.checked]
        self.evidence: NetworkEvidence | None = None
        self.bnn_limit: Floats | float = 1.0
        self._axis_means = axis_means([axis for _, axis in calibration.series])
        count = len(calibration.series)
        self.state = FusionState(ExponentialAverage.empty(2 * count), 0, MotionLevel.empty(count))

    def of_kind(self, kind: str) -> list[Predictor]:
        """The predictors of one of the `STAGES`."""
        return [predictor for predictor in self.predictors if predictor.metadata.kind == kind]

    def restart(self) -> None:
        for predictor in self.predictors:
            predictor.restart()

    def run(self, measurements: Measurements, filtered: Estimate, completed: Readings) -> Fused:
        """`filtered` and `completed` are what the physics filter made of the measurements."""
        time_ns = measurements.readings.time_ns
        inputs = PredictorInputs(measurements, filtered, completed, self._aided(measurements.zeroed))
        predictions = self._predict(inputs)
        merged = {kind: fusion.coalesce(of_kind) for kind, of_kind in predictions.items() if of_kind}
        shares = {kind: self._calibration.share(kind, filtered.unaided) for kind in merged}
        estimate, stages_m = filtered, [filtered.value]
        extrapolated = np.zeros(filtered.value.shape, bool)

        # 1. The MHA-BiLSTM corrects the dynamic part.
        for corrected in predictions["mha_bilstm"]:
            estimate = fusion.add_correction(estimate, filtered.value, corrected, shares["mha_bilstm"])
            extrapolated |= corrected.extrapolated & (corrected.weight_limit > _LEAST_WEIGHT)
        stages_m.append(estimate.value)

        # 2. The MFNN gives a second estimate of the whole displacement, from strain.
        if shape := merged.get("mfnn"):
            estimate, weight = fusion.fuse_correlated(
                estimate, shape, self._filter_reads_strain, shares["mfnn"]
            )
            extrapolated |= shape.extrapolated & (weight > _LEAST_WEIGHT)
        stages_m.append(estimate.value)
        is_silent = np.isnan(measurements.zeroed.columns(self._motion_channels)).all(axis=1, keepdims=True)
        lacks_dynamic_part = np.isnan(estimate.value) | (estimate.unaided & is_silent)

        # 3. The BNN gives a prior for the slow part, from the weather.
        if expected := merged.get("bnn"):
            powers, series = (
                np.concatenate([estimate.value, estimate.value**2], axis=1),
                len(self._axis_means),
            )
            moments, _ = self.state.slow_moments.update(time_ns, powers, SLOW_S)
            slow_m, mean_square_m2 = moments[:, :series], moments[:, series:]
            dynamic_m2 = mean_square_m2 - slow_m**2
            estimate, weight = fusion.fuse_prior(estimate, slow_m, expected, dynamic_m2, shares["bnn"])
            extrapolated |= expected.extrapolated & (weight > _LEAST_WEIGHT)
        stages_m.append(estimate.value)

        # 4. The calibration scales the variance. Its records had sound sensors and usual loads, so the excess
        # is kept, and nothing is cut beyond the priors.
        nominal_m2 = np.maximum(estimate.variance - filtered.excess_variance, 0)
        basis = self.state.motion_level.basis(time_ns, estimate.value, nominal_m2, self._axis_means)
        calibrated_m2 = self._calibration.variance_m2(basis, filtered.unaided)
        variance_m2 = (
            np.maximum(calibrated_m2, nominal_m2 * filtered.exceeds_priors) + estimate.variance - nominal_m2
        )
        return Fused(
            estimate=replace(estimate, variance=variance_m2),
            stages_m=stages_m,
            variance_basis=basis,
            parts_m={kind: prediction.value_m for kind, prediction in merged.items()},
            extrapolated=extrapolated,
            lacks_dynamic_part=lacks_dynamic_part,
            expected_std_m=np.sqrt(expected.variance_m2) if expected else None,
        )

    def _predict(self, inputs: PredictorInputs) -> dict[str, list[Prediction]]:
        """The predictions of each of the `STAGES`, with the limits of their weights."""
        made = {predictor: predictor.predict(inputs) for predictor in self.predictors}
        limits: dict[Predictor, Floats | float] = dict.fromkeys(self._simulated_bnns, self.bnn_limit)
        if self.evidence:
            proposed_m = [made[predictor].value_m for predictor in self.checked]
            by_row = self.evidence.run(inputs.measurements.zeroed, inputs.filtered.value, proposed_m)
            limits |= zip(self.checked, by_row.T[:, :, None], strict=True)
        return {
            kind: [replace(made[each], weight_limit=limits.get(each, 1.0)) for each in self.of_kind(kind)]
            for kind in STAGES
        }

    def _aided(self, zeroed: Readings) -> Mask:
        """Whether, at each row, the filter has lately had anything but accelerometers."""
        has_reading = np.isfinite(zeroed.columns(self._aiding_channels)).any(axis=1)
        latest_ns = np.maximum.accumulate(np.where(has_reading, zeroed.time_ns, self.state.aided_ns))
        self.state.aided_ns = int(latest_ns[-1])
        return zeroed.time_ns - latest_ns <= _AIDED_NS
