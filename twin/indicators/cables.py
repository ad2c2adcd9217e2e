"""The stage that finds one cable's force from its accelerometer, and how much of that force it has lost."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar

import numpy as np

from fem.identification.cable_force import FASTEST_WAVE_M_S, MOST_MODES, CableForce, TautCable, cable_force
from models.outputs import Quantity
from streams.block import SECOND_NS, Block, Floats, Times
from streams.stats.periods import OpenPeriod
from twin.config.cables import AXIAL, CABLE_FORCE_LOSS, MEASURED_CABLE_FORCE, Cable
from twin.indicators.stage import IndicatorStage
from twin.results import Estimates, Indicator
from twin.util.components import Component

_SEGMENTS_S = (20, 30, 60, 120)
_SEGMENT_S_PER_M = 0.3  # which gives some 30 lines between one mode and the next
_AVERAGES, _FEWEST_AVERAGES = 5, 3  # segments for each result, and for the last one before a gap
_LEAST_COVERED = 0.95  # of a segment
_USABLE_BAND = 0.45  # of the sampling rate
_USUAL_LOSS = 0.04  # what traffic and temperature may do; the default warning is just above it
_BASELINE_S, _FEWEST_IN_BASELINE = 86_400, 3


@dataclass
class CableState:
    TAG: ClassVar[str] = "CableState"
    segment: Annotated[OpenPeriod, "segment"] = field(default_factory=OpenPeriod)
    periodograms: Annotated[list[Floats], "periodograms"] = field(default_factory=list)
    last_end_ns: Annotated[int, "last_end_ns"] = 0
    first_forces_n: Annotated[list[float], "first_forces_n"] = field(default_factory=list)
    last_force_n: Annotated[float, "last_force_n"] = 0.0
    # The cable as the site file gave it for the periodograms, and for the forces.
    recorded_as: Annotated[str, "recorded_as"] = ""
    fitted_as: Annotated[str, "fitted_as"] = ""


class CableStage(IndicatorStage):
    """The loss is counted from `reference_kn`, or else from the median of the first day's results."""

    def __init__(self, cable: Cable) -> None:
        assert cable.length_m
        assert cable.mass_kg_m
        self._cable, self._channel = cable, f"{cable.sensor}.value"
        self.sampled_channels = [self._channel]
        self._taut = TautCable(
            cable.length_m,
            cable.mass_kg_m,
            {"fixed": 1.0, "pinned": 0.0}.get(cable.ends or ""),
            cable.bending_stiffness_kn_m2 and 1e3 * cable.bending_stiffness_kn_m2,
            cable.axial_stiffness_kn and 1e3 * cable.axial_stiffness_kn,
            cable.inclination_deg,
        )
        wanted_s = _SEGMENT_S_PER_M * cable.length_m
        self._segment_s = next((each for each in _SEGMENTS_S if each >= wanted_s), _SEGMENTS_S[-1])
        self._most_lines = round(self._segment_s * MOST_MODES * FASTEST_WAVE_M_S / 2 / cable.length_m)
        self.state = CableState()

    def run(
        self, rows: Block, estimates: Mapping[Quantity, Estimates], samples: Sequence[Block]
    ) -> list[Indicator]:
        own = [block for block in samples if self._channel in block.channels]
        if not own:
            return []
        if self.state.recorded_as != (described := repr(self._taut)):
            self.state = replace(self.state, segment=OpenPeriod(), periodograms=[], recorded_as=described)
        time_ns = np.concatenate([block.time_ns for block in own])
        values = np.concatenate([block.columns([self._channel])[:, 0] for block in own])
        kept = np.flatnonzero(np.isfinite(values))
        kept = kept[np.argsort(time_ns[kept], kind="stable")]
        segments = self.state.segment.add(self._segment_s * SECOND_NS, time_ns[kept], values[kept])
        return [indicator for segment in segments for indicator in self._add_segment(*segment)]

    def _add_segment(self, end_ns: int, time_ns: Times, values: Floats) -> Iterator[Indicator]:
        state = self.state
        if (periodogram := self._periodogram(end_ns, time_ns, values)) is None:
            return
        if end_ns - state.last_end_ns > _AVERAGES * self._segment_s * SECOND_NS:
            # The force may have changed in the gap.
            yield from (replace(one, delay_ns=end_ns - one.time_ns) for one in self._results())
        state.last_end_ns = end_ns
        state.periodograms.append(periodogram)
        if len(state.periodograms) == _AVERAGES:
            yield from self._results()

    def _results(self) -> Iterator[Indicator]:
        """The force and its loss from the periodograms that have been gathered, which it then drops."""
        periodograms, self.state.periodograms, end_ns = self.state.periodograms, [], self.state.last_end_ns
        if len(periodograms) < _FEWEST_AVERAGES:
            return
        lines = min(map(len, periodograms))
        power = np.mean([each[:lines] for each in periodograms], axis=0)
        if found := cable_force(self._taut, power, 1 / self._segment_s, len(periodograms)):
            yield Indicator(end_ns, MEASURED_CABLE_FORCE, self._cable.name, AXIAL, found.force_n, found.std_n)
            yield from self._loss(end_ns, found)

    def _periodogram(self, end_ns: int, time_ns: Times, values: Floats) -> Floats | None:
        """A segment's periodogram, with a Hann window, or None if the samples cover too little of it."""
        step_s = float(np.median(np.diff(time_ns))) / SECOND_NS if len(time_ns) > 1 else 0.0
        if len(time_ns) * step_s < _LEAST_COVERED * self._segment_s:
            return None
        count = round(self._segment_s / step_s)
        even_s = np.arange(-count, 0) * self._segment_s / count
        even = np.interp(even_s, (time_ns - end_ns) / SECOND_NS, values - values.mean())
        lines = min(round(_USABLE_BAND * count), self._most_lines)
        return np.abs(np.fft.rfft(even * np.hanning(count))[:lines] / count) ** 2

    def _loss(self, end_ns: int, found: CableForce) -> Iterator[Indicator]:
        state, first_n = self.state, self.state.first_forces_n
        # An edit of the cable's table must leave its loss as it was.
        if state.fitted_as != state.recorded_as:
            first_n[:] = [each * found.force_n / state.last_force_n for each in first_n]
        state.last_force_n, state.fitted_as = found.force_n, state.recorded_as
        if stated_kn := self._cable.reference_kn:
            reference_n, std_n = 1e3 * stated_kn, found.std_n
        elif len(first_n) >= _FEWEST_IN_BASELINE:
            reference_n = float(np.median(first_n))
            std_n = found.repeatability_n * math.sqrt(1 + 1 / len(first_n))
        else:
            first_n.append(found.force_n)
            return
        loss = 1 - found.force_n / reference_n
        # A loss on the first day must not become the reference.
        if abs(loss) < _USUAL_LOSS and len(first_n) * _AVERAGES * self._segment_s < _BASELINE_S:
            first_n.append(found.force_n)
        yield Indicator(end_ns, CABLE_FORCE_LOSS, self._cable.name, AXIAL, loss, std_n / reference_n)

    @property
    def experience(self) -> float:
        return len(self.state.first_forces_n)

    def components(self) -> list[Component]:
        return [Component.of(f"cables/{self._cable.name}", self, CableState)]
