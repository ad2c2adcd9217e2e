"""Limits on estimated outputs: displacement, and every other quantity in `OUTPUT_KINDS`."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from models.averages import SLOW_S
from models.outputs import DISPLACEMENT, Quantity
from streams.block import Floats
from streams.stats.rolling import MovingMean
from twin.alarms.kinds.evaluator import (
    AlarmContext,
    AlarmInputs,
    Bounds,
    Member,
    SignalEvaluator,
    watched_size,
    with_caveats,
)
from twin.config.channels import Channel
from twin.config.details import NORMAL
from twin.config.rules.estimates import OutputLimit, Twist
from twin.config.sensor_kinds import AXES
from twin.config.site import Site
from twin.results import Caveat, Series
from twin.util.formatting import Z_95, listed

_BEYOND_MODEL = "the sensors show a shape that no load explains, as after a settlement"


class EstimateEvaluator(SignalEvaluator):
    """Bounds a value y that is computed from estimated series, by its standard deviation σ.

    The bounds are |y| ∓ z σ, where z is the normal quantile of the rule's confidence. With
    `part = "dynamic"`, each series is first taken relative to its moving mean, and σ is that of
    the difference.
    """

    def __init__(
        self,
        rule: OutputLimit | Twist,
        context: AlarmContext,
        quantity: Quantity,
        series: Sequence[Series],
        members: Sequence[Member],
        direction: str = "both",
    ) -> None:
        """Each member takes an equal share of the `series`. With one `direction`, ± y replaces |y|."""
        super().__init__(rule, members)
        site = context.site
        self._quantity, self._direction = quantity, direction
        self._columns = np.array([context.series[quantity].index(one) for one in series])
        self._z = NormalDist().inv_cdf(rule.confidence)
        self._is_dynamic, self._is_load = rule.part == "dynamic", rule.part == "load"
        if self._is_dynamic:
            self.means = [MovingMean(len(series), SLOW_S, context.grid.step_ns)]

        # A filter goes on predicting when its sensors stop, which must not look like a bridge at rest.
        self._observed_by = np.zeros((len(site.channels), len(series)))
        self._unobserved_caveats = np.full(len(series), Caveat.LACKS_DYNAMIC_PART.value, np.uint8)
        for index, one in enumerate(series):
            static, vibration = _observing_channels(site, one)
            # Gauges alone always lack the thermal movement, and the standard deviation allows for that.
            if rule.part == "total" and any(channel.traits.is_position for channel in static):
                self._unobserved_caveats[index] |= Caveat.LACKS_SLOW_PART.value
            observing = static if static and not self._is_dynamic else static + vibration
            self._observed_by[context.columns(observing), index] = 1

        self._is_measured = np.array(
            [quantity == DISPLACEMENT and bool(site.positions_at(one)) for one in series]
        )
        self._armed = np.array([self._is_dynamic or one not in context.relative_series for one in series])
        if points := [one.point for one, armed in zip(series, self._armed, strict=True) if not armed]:
            self.unarmed_reason = f"The zero of {listed(points)} is provisional. Set it with: twin zero"
            self.unarmed_members = np.asarray(~self._armed.reshape(len(members), -1).all(axis=1))
        elif self._is_dynamic:
            self.unarmed_reason = context.why_no_vibration
        elif points := [one.point for one in series if not _observing_channels(site, one)[0]]:
            self.unarmed_reason = (
                f"Only accelerometers observe {listed(points)}, so it sees vibration and no lasting "
                'movement. Add a position sensor, or set part = "dynamic".'
            )
        elif rule.part == "total" and quantity == DISPLACEMENT and _misses_settlement(site, series):
            self.unarmed_reason = (
                "No position sensor reads a height, so it would not see a support settle. Add one, or set "
                'part = "load".'
            )

    def combine(self, value: Floats, std: Floats) -> tuple[Floats, Floats]:
        """Computes y and σ (rows, members) from those of the series (rows, series)."""
        return value, std

    def label(self, member: int) -> str:
        """The words with which a message about the member begins."""
        raise NotImplementedError

    def evaluate(self, inputs: AlarmInputs) -> Bounds:
        estimates = inputs.estimates[self._quantity]
        if self._is_load and estimates.load_m is not None and estimates.load_std_m is not None:
            estimates = replace(estimates, value=estimates.load_m, std=estimates.load_std_m)
        value = estimates.measured.take(self._columns, axis=1)
        if self._is_dynamic:
            value = value - self.means[0].update(estimates.time_ns, value)
        if self.unarmed_reason:
            value = np.where(self._armed, value, np.nan)
        std = (
            estimates.dynamic_std if self._is_dynamic and estimates.dynamic_std is not None else estimates.std
        )
        value, std = self.combine(value, std.take(self._columns, axis=1))
        size = watched_size(value, self._direction)
        margin = self._z * std

        def describe(row: int, member: int) -> str:
            reached = self.rule.format(value[row, member])
            interval = self.rule.format(Z_95 * std[row, member], digits=2)
            reference = " about its mean" if self._is_dynamic else " under load" * self._is_load
            message = f"{self.label(member)} reached {reached} ± {interval}{reference}."
            columns = self._columns.reshape(len(self.members), -1)[member]
            caveats = Caveat(int(np.bitwise_or.reduce(estimates.caveats[row, columns])))
            if self._is_dynamic or self._is_load:
                caveats &= ~Caveat.LACKS_SLOW_PART
            return with_caveats(message, caveats)

        bounds = Bounds(size - margin, self._where_observed(inputs, size + margin), describe, margin)
        if self._is_dynamic or inputs.is_beyond_model is None or not inputs.is_beyond_model.any():
            return bounds
        # Only a sensor at the very point bounds a shape that the model does not know.
        unfit = inputs.is_beyond_model & ~self._is_measured.reshape(len(self.members), -1).all(axis=1)
        return bounds._replace(
            upper=np.where(unfit, np.nan, bounds.upper), unfit=unfit, why_unfit=_BEYOND_MODEL
        )

    def _where_observed(self, inputs: AlarmInputs, upper: Floats) -> Floats:
        """Makes the upper bound NaN where no sensor observes the member, so that it cannot clear an alarm."""
        caveats = inputs.estimates[self._quantity].caveats
        if inputs.working is None and not np.count_nonzero(caveats):
            return upper
        unobserved = caveats[:, self._columns] & self._unobserved_caveats > 0
        if inputs.working is not None:
            unobserved |= inputs.working @ self._observed_by == 0
        return np.where(unobserved.reshape(*upper.shape, -1).any(axis=2), np.nan, upper)


class OutputEvaluator(EstimateEvaluator):
    """Each series of the rule's quantity is one member."""

    TAG = "MotionWatch"

    def __init__(self, rule: OutputLimit, context: AlarmContext) -> None:
        quantity, self._series = rule.quantity, rule.targets(context.site)
        # Rules for two quantities may share a name, a point and a component, and must not share a member.
        prefix = "" if quantity == DISPLACEMENT else f"{quantity.name} "
        members = [Member(point, prefix + component) for point, component in self._series]
        super().__init__(rule, context, quantity, self._series, members, rule.direction)

    def label(self, member: int) -> str:
        point, component = self._series[member]
        direction = (
            f" in {component}" if len({one.axis for one in self._series}) > 1 or component in AXES else ""
        )
        return f"The {self._quantity.label} of {point}{direction}"


def _misses_settlement(site: Site, series: Sequence[Series]) -> bool:
    """Gauges and accelerometers do not feel a span that moves as a rigid body."""
    reads_height = any(channel.component == "z" for channel in site.position_channels)
    return not reads_height and any(one.axis == "z" for one in series)


def _observing_channels(site: Site, series: Series) -> tuple[list[Channel], list[Channel]]:
    """The channels that observe the static part of a series, and those that observe only its vibration."""
    if site.structure:
        return site.quasi_static_channels, site.acceleration_channels
    if series.axis == NORMAL:
        return site.strain_channels, []
    positions = site.positions_at(series)
    static = positions + site.strain_channels if positions else []
    return static, site.accelerations_at(series)
