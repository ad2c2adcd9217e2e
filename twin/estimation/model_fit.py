"""Judges a site's FE model by its own records; `models.learning.model_fit` has the method."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np

from models.arrays import Floats, Integers, Mask
from models.learning.leave_one_out import LeaveOneOut, Withheld
from models.learning.model_fit import GOOD_MISFIT, POOR_MISFIT, MisfitSums, group_medians
from models.learning.segments import FIRST_ACCELERATION_LINE, FLAT_BAND, Segment, Segmenter
from models.learning.sensor_errors import drift_power
from models.statespace.assembly import ModalSystem
from twin.config.site import Site
from twin.estimation.priors import priors_of, slow_error_of
from twin.util.formatting import listed

_ABOVE_FIRST_MODE = 1.5  # the band ends at this factor on the first vertical mode, and holds the displacement
_MEMORY_SEGMENTS = 30
_DRIFT_MARGIN = 3.0  # sensors may drift this many times as far as is assumed, and the model is not to blame

Verdict = Literal["good", "fair", "poor", "unknown"]
_OPENINGS = {
    "good": "The model fits these records well.",
    "fair": "The model fits these records only roughly.",
    "poor": "The model does not fit these records.",
}


@dataclass(frozen=True)
class ModelFit:
    """How well the FE model fits some records. A misfit is a fraction of the reading, from 0 to 1."""

    TAG: ClassVar[str] = "ModelFit"
    verdict: Annotated[Verdict, "verdict"]
    misfit: Annotated[dict[str, float], "misfit"]  # of each channel that the others could check
    message: Annotated[str, "message"]


UNKNOWN_FIT = ModelFit(
    "unknown",
    {},
    "These records cannot show whether the model fits. That takes a minute or more in which the bridge moves "
    "well above the noise, at sensors that the model can predict from one another.",
)


@dataclass
class FitState:
    """Each list has the sums with one sensor withheld, and then those with its whole kind withheld."""

    TAG: ClassVar[str] = "FitState"
    recent: Annotated[list[MisfitSums], "recent"]
    whole: Annotated[list[MisfitSums], "whole"]


class RunningFit:
    """Withholds each of the filter's sensors from each segment that it is given.

    It then withholds each whole kind, because sensors that share a wrong sign or unit bear one another out.
    """

    def __init__(self, site: Site, system: ModalSystem, segmenter: Segmenter, first_mode_hz: float) -> None:
        channels, all_lines_hz, priors = site.filter_channels, segmenter.frequency_hz, priors_of(site)
        highest_hz = min(_ABOVE_FIRST_MODE * first_mode_hz, FLAT_BAND / system.step_s)
        self.frequency_hz: Floats = all_lines_hz[all_lines_hz < highest_hz]
        lowest_hz = max(site.estimate.lowest_hz, all_lines_hz[FIRST_ACCELERATION_LINE])
        is_acceleration = [channel.traits.is_acceleration for channel in channels]
        # The lines (lines, channels) on which each channel is judged.
        self.in_band: Mask = self.frequency_hz[:, None] >= np.where(
            is_acceleration, lowest_hz, all_lines_hz[1]
        )

        errors = [(slow_error_of(channel, priors), channel.noise) for channel in channels]
        drift = drift_power(
            _DRIFT_MARGIN * np.sqrt([error.variance(noise, 0.0) for error, noise in errors]),
            np.array([error.time_constant_s for error, _ in errors]),
            segmenter.duration_s,
            np.arange(1, len(self.frequency_hz) + 1),
        )
        self._leave_one_out = LeaveOneOut(system.space, system.channel_scale, segmenter.rows, drift)
        self._channels = channels
        self._groupings = [
            _numbered(each.sensor for each in channels),
            _numbered(each.kind for each in channels),
        ]
        self._alike = _numbered(f"{channel.kind} {channel.component}" for channel in channels)
        empty = [MisfitSums.empty(len(channels))] * len(self._groupings)
        self.state = FitState(empty, empty)

    def withheld(self, segment: Segment) -> list[Withheld]:
        """The segment with each sensor withheld in turn, and then with each kind."""
        return list(self._leave_one_out.predict(segment, self._groupings))

    def add(self, segment: Segment) -> Withheld:
        """Takes a segment whose gauges have been scaled, and returns it with each sensor withheld in turn."""
        withheld = self.withheld(segment)

        def added(sums: list[MisfitSums], decay: float) -> list[MisfitSums]:
            return [old.plus(new, self.in_band, decay) for old, new in zip(sums, withheld, strict=True)]

        self.state = FitState(added(self.state.recent, 1 - 1 / _MEMORY_SEGMENTS), added(self.state.whole, 1))
        return withheld[0]

    @property
    def state(self) -> FitState:
        return self._state

    @state.setter
    def state(self, state: FitState) -> None:
        """Also sets `recent_misfit`: that of the kind and axis that lately fit worst, or 0 while unknown."""
        misfits = [group_medians(sums.misfit, self._alike) for sums in state.recent]
        self._state, self.recent_misfit = state, float(np.fmax.reduce(misfits, axis=None, initial=0))

    @property
    def verdict(self) -> ModelFit:
        """The verdict on all the segments so far, which is that of the kind and axis that fit worst."""
        whole = self.state.whole
        misfits = np.array([group_medians(sums.misfit, self._alike) for sums in whole])
        errors = np.array([group_medians(sums.error, self._alike) for sums in whole])
        if np.isnan(misfits).all():
            return UNKNOWN_FIT
        worst = by_kind, column = np.unravel_index(np.nanargmax(misfits), misfits.shape)
        misfit, channel = misfits[worst], self._channels[column]
        verdict: Verdict = "good" if misfit <= GOOD_MISFIT else "fair" if misfit <= POOR_MISFIT else "poor"
        label = f"{channel.kind} readings" + f" along {channel.component}" * channel.traits.is_motion
        others = "the other kinds of sensor" if by_kind else "the other sensors"
        message = (
            f"{_OPENINGS[verdict]} The {label} fit least well. Predicted from {others}, they are "
            f"{errors[worst]:.0%} off, or {misfit:.0%} without the error that the model itself expects. "
            f"Up to {GOOD_MISFIT:.0%} is good."
        )
        pairs = zip(self._channels, whole[0].misfit.tolist(), strict=True)
        by_name = {each.name: value for each, value in pairs if not math.isnan(value)}
        if verdict != "good":
            message += " Check the model's supports and sections, and the sensors' places, units and signs."
        if odd := [name for name, value in by_name.items() if value > POOR_MISFIT]:
            message += f" These disagree with the others: {listed(odd)}."
        return ModelFit(verdict, by_name, message)


def _numbered(labels: Iterable[str]) -> Integers:
    """Equal numbers for equal labels."""
    return np.unique_inverse(list(labels)).inverse_indices
