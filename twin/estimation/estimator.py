"""A site's estimator, from aligned rows to `Estimates`. `models.estimator` has the chain that it runs.

There is one estimator for a site with an FE model and one for a site without, and `estimator_for` is the
only place that chooses between them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, NamedTuple, Protocol

import numpy as np

from fem.modal import ModalModel
from models.arrays import Integers
from models.averages import ExponentialAverage
from models.estimator import EstimationChain, FinalEstimate, PredictorFusion
from models.filters.fir_integrator import FirIntegratorState
from models.filters.kinematic import KinematicState
from models.filters.modal_state import ModalFilterState
from models.learning.model_fit import POOR_MISFIT, beyond_good, trust_in_model
from models.learning.network_evidence import EvidenceState
from models.measurements import Measurements
from models.outputs import DISPLACEMENT, Quantity
from models.uncertainty.inflation import VarianceInflationState
from models.uncertainty.model_error import ModelErrorState
from streams.block import SECOND_NS, Block, Floats, Mask
from streams.timing.grid import Grid
from twin.config.site import Site
from twin.estimation.detail_strains import gauged_stress
from twin.estimation.double_integration import DoubleIntegration
from twin.estimation.filters import KinematicPhysics, ModalPhysics
from twin.estimation.fusion import kinematic_fusion, modal_fusion, network_evidence
from twin.estimation.learning import SiteLearning
from twin.estimation.model_fit import ModelFit
from twin.estimation.offsets import OffsetEstimator, is_relative
from twin.estimation.readings import ReportedReadings
from twin.estimation.state import filter_components, fusion_components, predictor_component
from twin.estimation.strains_at_rest import StrainsAtRest
from twin.estimation.uncertainty import modal_uncertainty, out_of_band_variance
from twin.registry.version import ModelVersion, ProvisionalZero
from twin.results import Caveat, Estimates, Series
from twin.site.alignment import aligner_for
from twin.util.components import Component


class EstimatedRows(NamedTuple):
    prompt: list[Estimates]  # of the rows themselves: one for each quantity, with displacement first
    late: Estimates | None = None  # of earlier rows, at which a point had only an accelerometer


@dataclass
class IntegrationState:
    TAG: ClassVar[str] = "IntegrationState"
    row_delay_s: Annotated[float, "row_delay_s"]  # that the integrator was designed for
    integrator: Annotated[FirIntegratorState, "integrator"]


class Estimator(Protocol):
    """Estimates a site's outputs with one version of its model and predictors."""

    reported: Mapping[Quantity, tuple[Series, ...]]  # the series of each quantity
    has_late_estimates: bool
    zeros: OffsetEstimator
    fusion: PredictorFusion

    def run(
        self,
        rows: Block,
        zeroed: Block,
        delay_s: float,
        smoothed_m: Floats | None = None,
        withheld: Mask | bool = False,
    ) -> EstimatedRows:
        """Estimates rows that follow the last ones without a gap, and come in whole hops of the `fusion`.

        `zeroed` is what `zeros` made of them, `delay_s` is how late they are, and `smoothed_m` (rows,
        channels) is the displacement that the anti-alias filter removed from them. `withheld` (rows,
        channels) marks the readings that the health checks took out.
        """

    def finish(self, last_row_ns: int) -> Estimates | None:
        """The late estimates that are still to come, where no row follows this one. It gives them once."""

    @property
    def model_fit(self) -> ModelFit | None:
        """How well the FE model, if there is one, has fitted the rows so far."""

    def restart(self, gap_s: float) -> None:
        """Forgets the bridge's motion, after a gap in all data. The zeros and the weather stay."""

    def filter_components(self) -> list[Component]:
        """The components of state that hold the filter's estimates, which depend on the model and zeros."""

    def other_components(self) -> list[Component]:
        """The other components of state, apart from those of `zeros`."""


def estimator_for(site: Site, stored: ModelVersion, grid: Grid) -> Estimator:
    """The estimator for the site, with these predictors, on this grid."""
    if stored.model is None:
        return ModelFreeEstimator(site, stored, grid)
    return ModalEstimator(site, stored, stored.model, grid)


class ModalEstimator:
    """With an FE model, a Kalman filter over its modes estimates every output from every sensor."""

    has_late_estimates = False

    def __init__(self, site: Site, stored: ModelVersion, model: ModalModel, grid: Grid) -> None:
        self.reported: Mapping[Quantity, tuple[Series, ...]] = site.reported
        self.zeros = OffsetEstimator(site, stored.zeros)
        self.physics = ModalPhysics(site, model, grid.step_s, stored.learned)
        self.learning = SiteLearning(site, model, self.physics.system, stored.learned)
        self.fusion = modal_fusion(site, stored, grid.step_s)
        if self.fusion.checked:
            self.fusion.evidence = network_evidence(site, model, len(self.fusion.checked), grid.step_s)
        self.uncertainty = modal_uncertainty(site, model, self.physics)
        self._chain = EstimationChain(self.physics, self.fusion, self.uncertainty)
        self._stored, self._version = stored, stored.version
        self._stress = gauged_stress(site, stored)
        self._unloaded = StrainsAtRest(site, stored, grid.step_s)
        at_rest = {quantity: [one.at_rest for one in outputs] for quantity, outputs in site.outputs.items()}
        self._at_rest = {quantity: np.array(values) for quantity, values in at_rest.items() if any(values)}
        # If no position sensor knows its zero, every output is relative to their provisional zeros.
        self._zero_channels = [channel.name for channel in site.position_channels if is_relative(site)]

    def run(
        self,
        rows: Block,
        zeroed: Block,
        delay_s: float,
        smoothed_m: Floats | None = None,
        withheld: Mask | bool = False,
    ) -> EstimatedRows:
        outputs = self._run_chain(rows, zeroed, delay_s)
        if self._stress:
            zeros = self.zeros.provisional_zeros()
            outputs.append(self._stress.run(zeroed, zeros, delay_s, self._unloaded.run(zeroed)))
        return EstimatedRows(outputs)

    def _learn(self, zeroed: Block) -> Floats:
        """Learns from the rows, and sets the chain so that each is estimated with what earlier ones taught.

        Returns the model's misfit (rows, 1).
        """
        scales, (misfit, excess_misfit, trust) = {}, np.empty((3, len(zeroed), 1))
        for piece in self.learning.pieces(zeroed, self.fusion.hop):
            scales[piece.start], latest = self.learning.scale, self.learning.misfit
            misfit[piece], excess_misfit[piece], trust[piece] = (
                latest,
                beyond_good(latest),
                trust_in_model(latest),
            )
            self.learning.add(zeroed.rows(piece))
        self.physics.filter.strain_scales = scales
        self.uncertainty.model_error.misfit, self.fusion.bnn_limit = excess_misfit, trust
        return np.asarray(misfit)

    def _run_chain(self, rows: Block, zeroed: Block, delay_s: float) -> list[Estimates]:
        misfit = self._learn(zeroed)
        final = self._chain.run(Measurements(rows, zeroed))
        for quantity, at_rest in self._at_rest.items():
            final[quantity] = replace(final[quantity], value=final[quantity].value + at_rest)

        provisional = self.zeros.provisional_zeros() if self._zero_channels else {}
        zero_ns = _earliest_zero_ns(provisional, self._zero_channels)
        caveats = Caveat.POOR_FIT.value * (misfit > POOR_MISFIT)
        return [
            _estimates(
                final[quantity],
                quantity,
                series,
                rows,
                (zero_ns,) * len(series),
                delay_s,
                self._version,
                caveats,
            )
            for quantity, series in self.reported.items()
            if quantity in final
        ]

    @property
    def model_fit(self) -> ModelFit | None:
        return self.learning.verdict

    def finish(self, last_row_ns: int) -> Estimates | None:
        return None

    def restart(self, gap_s: float) -> None:
        self.physics.filter.resume_after(gap_s)
        self.fusion.restart()
        self._unloaded.restart()

    def filter_components(self) -> list[Component]:
        modal_filter = Component.of("filter", self.physics.filter, ModalFilterState)
        return filter_components(modal_filter, self.fusion, self._stored.filter_digest)

    def other_components(self) -> list[Component]:
        digest, evidence = self._stored.model_digest, self.fusion.evidence
        checked = tuple(predictor_component(predictor).key for predictor in self.fusion.checked)
        of_evidence = (
            [Component.of("network-evidence", evidence, EvidenceState, checked, digest)] if evidence else []
        )
        return [
            *fusion_components(self.fusion, self.reported[DISPLACEMENT]),
            *of_evidence,
            *([self.physics.warming.component()] if self.physics.warming else []),
            *([self._unloaded.component("strains-at-rest")] if self._stress else []),
            *self.learning.components(digest),
            Component.of("model-error", self.uncertainty.model_error, ModelErrorState, self.physics.columns),
            Component.of("variance-inflation", self.uncertainty.inflation, VarianceInflationState),
            Component.of("zero-shape", self.uncertainty.zero_shape, Floats),
        ]


class ModelFreeEstimator:
    """Without an FE model, each displacement that sensors measure is estimated from those sensors alone."""

    has_late_estimates = True
    model_fit = None

    def __init__(self, site: Site, stored: ModelVersion, grid: Grid) -> None:
        self._site, self._grid, self._version = site, grid, stored.version
        self._series = site.sensed_series
        self.reported: Mapping[Quantity, tuple[Series, ...]] = site.reported
        self._readings = ReportedReadings(site)
        self._stress = gauged_stress(site, stored)
        self.zeros = OffsetEstimator(site, stored.zeros)
        self.physics = KinematicPhysics(site, grid.step_s)
        self.fusion = kinematic_fusion(site, stored, grid.step_s)
        self.out_of_band = out_of_band_variance(site)
        self._chain = EstimationChain(self.physics, self.fusion, self.out_of_band)
        row_delay_s = aligner_for(site, grid, self.fusion.hop).delay_ns / SECOND_NS
        self._double_integration = DoubleIntegration(site, grid, row_delay_s)
        # Each series is relative to the provisional zeros of its own position sensors.
        self._zero_channels = [
            [channel.name for channel in site.positions_at(series)] for series in self._series
        ]

    def run(
        self,
        rows: Block,
        zeroed: Block,
        delay_s: float,
        smoothed_m: Floats | None = None,
        withheld: Mask | bool = False,
    ) -> EstimatedRows:
        out_of_band_m = None
        if smoothed_m is not None:
            out_of_band_m = Block(
                rows.channels, rows.time_ns, np.where(np.isnan(rows.values), np.nan, smoothed_m)
            )
        final = self._chain.run(Measurements(rows, zeroed, out_of_band_m))[DISPLACEMENT]
        provisional = self.zeros.provisional_zeros() if any(self._zero_channels) or self._readings else {}
        zeros_ns = tuple(_earliest_zero_ns(provisional, channels) for channels in self._zero_channels)
        prompt = _estimates(final, DISPLACEMENT, self._series, rows, zeros_ns, delay_s, self._version)
        outputs = [prompt, *self._readings.run(zeroed, provisional, delay_s)]
        outputs += [self._stress.run(zeroed, provisional, delay_s)] if self._stress else []
        if smoothed_m is None:
            return EstimatedRows(outputs)
        return EstimatedRows(outputs, self._double_integration.run(rows, smoothed_m, prompt, withheld))

    def finish(self, last_row_ns: int) -> Estimates | None:
        return self._double_integration.finish(last_row_ns, self._version)

    def restart(self, gap_s: float) -> None:
        self.physics.filter.restart()
        self.fusion.restart()
        self._double_integration.integrator.restart()

    def filter_components(self) -> list[Component]:
        kinematic_filter = Component.of("filter", self.physics.filter, KinematicState)
        return filter_components(kinematic_filter, self.fusion, model_digest="")

    def other_components(self) -> list[Component]:
        return [
            *fusion_components(self.fusion, self._series),
            Component.of("out-of-band", self.out_of_band, ExponentialAverage),
            Component("double-integration", "", IntegrationState, self._integration, self._set_integration),
        ]

    def _integration(self) -> IntegrationState:
        return IntegrationState(
            self._double_integration.row_delay_s, self._double_integration.integrator.state
        )

    def _set_integration(self, state: IntegrationState) -> None:
        # The late estimates keep their delay, even if a later version's predictors make the rows later.
        if state.row_delay_s != self._double_integration.row_delay_s:
            self._double_integration = DoubleIntegration(self._site, self._grid, state.row_delay_s)
        self._double_integration.integrator.state = state.integrator


def _earliest_zero_ns(provisional: Mapping[str, ProvisionalZero], channels: Sequence[str]) -> int | None:
    return min((provisional[name].time_ns for name in channels if name in provisional), default=None)


def _estimates(
    final: FinalEstimate,
    quantity: Quantity,
    series: tuple[Series, ...],
    rows: Block,
    relative_to_ns: tuple[int | None, ...],
    delay_s: float,
    version: str,
    shared_caveats: Integers | int = 0,
) -> Estimates:
    caveats = (
        shared_caveats
        + final.lacks_slow_part * Caveat.LACKS_SLOW_PART.value
        + final.lacks_dynamic_part * Caveat.LACKS_DYNAMIC_PART.value
        + final.extrapolated * Caveat.EXTRAPOLATED.value
    )
    return Estimates(
        time_ns=rows.time_ns,
        series=series,
        value=final.value,
        std=final.std,
        parts=final.parts,
        caveats=caveats.astype(np.uint8),
        relative_to_ns=relative_to_ns,
        delay_s=delay_s,
        version=version,
        expected_std=final.expected_std,
        dynamic_std=np.sqrt(final.dynamic_variance),
        quantity=quantity,
        load_m=final.load.value if final.load else None,
        load_std_m=np.sqrt(final.load.variance) if final.load else None,
    )
