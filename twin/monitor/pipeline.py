"""The stages of a monitor that are built from one version of the model and the predictors."""

from streams.block import Block
from streams.timing.grid import Grid
from twin.config.site import Site
from twin.estimation.baseline import BaselineModel
from twin.estimation.coasting import Coasting, CoastingState
from twin.estimation.estimator import estimator_for
from twin.estimation.state import predictor_component
from twin.quality.lasting_movement import LastingMovement
from twin.quality.sensor_health import HealthChecks, HealthState
from twin.registry.version import ModelVersion
from twin.results import Estimates
from twin.util.components import Component, within

BASELINE_PREFIX = "baseline/"


class Pipeline:
    """The zeros, the health checks, the estimator, and the baseline that the gap alarm measures from.

    Building one can take a second, and any thread may do it.
    """

    def __init__(self, site: Site, predictors: ModelVersion, grid: Grid) -> None:
        self.predictors = predictors
        self.estimator = estimator_for(site, predictors, grid)
        self.health = HealthChecks(site, grid, predictors.model)
        self.lasting_movement = LastingMovement(site, predictors.model, predictors.learned)
        self.coasting = Coasting(site, predictors.model is not None, grid.step_ns)
        self.baseline = BaselineModel.accepted(site, predictors) if predictors.separate_baseline else None
        # (channels,): the zeros that the site file or the version fixes, and NaN for the others.
        self.fixed_zeros = self.estimator.zeros.state.value.copy()

    @property
    def hop(self) -> int:
        """The estimator takes rows in whole multiples of this number."""
        return self.estimator.fusion.hop

    def with_baseline(self, displacement: Estimates, rows: Block) -> Estimates:
        """Puts the baseline in place of the BNN, since alarms must not follow a BNN that learned a change."""
        return self.baseline.replace_bnn_part(displacement, rows) if self.baseline else displacement

    def baseline_components(self) -> list[Component]:
        """The moving averages of the weather that the baseline's BNNs keep."""
        return within(BASELINE_PREFIX, map(predictor_component, self.baseline.bnns if self.baseline else ()))

    def marking_components(self) -> list[Component]:
        """What the correction of lasting movement and the mark of coasting remember."""
        return [*self.lasting_movement.components(), Component.of("coasting", self.coasting, CoastingState)]

    def components(self) -> list[Component]:
        """All components of its state but the zeros, which outlast more changes than these do."""
        return [
            Component.of("health", self.health, HealthState),
            *self.marking_components(),
            *self.estimator.filter_components(),
            *self.estimator.other_components(),
            *self.baseline_components(),
        ]
