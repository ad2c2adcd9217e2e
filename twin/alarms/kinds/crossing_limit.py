"""Limits on each vehicle or train: on its gross weight, its speed or its dynamic amplification."""

from statistics import NormalDist

import numpy as np

from models.weighing.passages import LONGEST_S
from streams.block import SECOND_NS, Mask
from twin.alarms.kinds.evaluator import AlarmContext, AlarmInputs, Bounds, Member, SignalEvaluator
from twin.assessments import DECK, VEHICLE_WEIGHT, Crossing
from twin.config.rules.estimates import CrossingLimit
from twin.results import Indicator
from twin.util.formatting import Z_95, moment

_UNBROKEN_S = 0.8 * LONGEST_S  # A crossing this long that could not be fitted is many vehicles.


class CrossingEvaluator(SignalEvaluator):
    """The bounds are y ∓ z σ in the row at which a crossing is known, and 0 in every other.

    They are unknown while no gauge works, and in traffic that never leaves the deck at rest.
    """

    TAG = "CrossingWatch"
    clear_message = "No vehicle since then has been over the limit."

    def __init__(self, rule: CrossingLimit, context: AlarmContext) -> None:
        super().__init__(rule, [Member(DECK, rule.quantity.name)], window_s=60.0)
        self._quantity, self._z, site = rule.quantity, NormalDist().inv_cdf(rule.confidence), context.site
        self._columns = context.columns(site.crossings.chosen(site.strain_channels))
        self.arrays = [np.zeros(1)]  # the time until which traffic is taken to be unbroken
        self.unarmed_reason = context.why_no_crossings
        remedy = ", and twin calibrate narrows it" * (self._quantity == VEHICLE_WEIGHT)
        self.why_too_wide = (
            f"the {self._quantity.label} of the latest crossing has so wide an error bar "
            f"that a limit lies inside it. The list of crossings gives it{remedy}"
        )
        if self._quantity == VEHICLE_WEIGHT and not (site.structure or site.crossings.influence_area):
            self.unarmed_reason = "Without a model, crossings have no weight until you run: twin calibrate"

    def evaluate(self, inputs: AlarmInputs) -> Bounds:
        time_ns = inputs.rows.time_ns
        lower, upper, margins = np.zeros((3, len(time_ns), 1))
        if inputs.working is not None:
            upper[~inputs.working[:, self._columns].any(axis=1)] = np.nan
        is_unbroken = self._is_unbroken(inputs)[:, None]
        upper[is_unbroken] = np.nan
        worst: dict[int, Indicator] = {}
        for one in (one for one in inputs.indicators if one.quantity == self._quantity):
            row = min(int(time_ns.searchsorted(one.known_ns)), len(time_ns) - 1)
            if one.value - (margin := self._z * np.nan_to_num(one.std)) > lower[row, 0]:
                worst[row], lower[row], upper[row] = one, one.value - margin, one.value + margin
                margins[row] = margin

        def describe(row: int, member: int) -> str:
            if not (one := worst.get(row)):
                return self.clear_message
            [crossing] = Crossing.among(each for each in inputs.indicators if each.time_ns == one.time_ns)
            value = self.rule.format(one.value)
            value += f" ± {self.rule.format(Z_95 * one.std, digits=2)}" if one.std > 0 else ""
            if self._quantity != VEHICLE_WEIGHT:
                return f"The {self._quantity.label} of the crossing at {moment(one.time_ns)} was {value}."
            speed = f", at {3.6 * crossing.speed_m_s:.0f} km/h" if crossing.speed_m_s > 0 else ""
            return (
                f"A vehicle of {value} entered at {moment(one.time_ns)}{speed}."
                + " It shared the deck with another." * crossing.overlaps
                + " The weights are not calibrated." * (not crossing.calibrated)
            )

        why = "the traffic has left the deck at rest too seldom for its vehicles to be weighed"
        return Bounds(lower, upper, describe, margins, unfit=is_unbroken & np.isnan(upper), why_unfit=why)

    def _is_unbroken(self, inputs: AlarmInputs) -> Mask:
        """Whether each row follows such a crossing so closely that the next may be under way."""
        time_ns, known_ns = inputs.rows.time_ns, {one.time_ns: one.known_ns for one in inputs.indicators}
        is_unbroken = time_ns < self.arrays[0]
        for crossing in Crossing.among(inputs.indicators):
            if crossing.duration_s > _UNBROKEN_S and np.isnan(crossing.speed_m_s):
                since_ns = known_ns[crossing.time_ns]
                self.arrays = [np.array([since_ns + 1.2 * LONGEST_S * SECOND_NS])]
                is_unbroken |= (time_ns >= since_ns) & (time_ns < self.arrays[0])
        return is_unbroken
