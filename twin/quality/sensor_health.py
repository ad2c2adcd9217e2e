"""Sensor health: says which of a site's channels are faulty, and keeps their readings out of the estimate."""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import NDArray

from fem.modal import ModalModel
from streams.block import Block, Mask
from streams.geo.fix_quality import POOR
from streams.quality.clock_offsets import ClockFinding
from streams.quality.consistency import WINDOW_S, ConsistencyChecksState
from streams.quality.detector import FaultDetector
from streams.quality.faults import CODES, FAULTS, MESSAGES, HealthChange
from streams.quality.sequential import period_rows
from streams.quality.signal_checks import Marks, SignalChecksState
from streams.timing.align import Rows
from streams.timing.grid import Grid
from streams.timing.raw_samples import WithinRows
from twin.config.site import Site
from twin.estimation.noise_scale import NoiseScale
from twin.quality.channel_covariance import (
    covariance_with_model,
    covariance_without_model,
    equal_labels,
    redundant,
)
from twin.quality.references import clock_pairs, patterns
from twin.quality.thresholds import signal_thresholds

# A spike is at least this many times its channel's noise. A smaller one may be the flicker of the last digit.
_MIN_SPIKE = 10.0


@dataclass(frozen=True, eq=False)
class ScreenedRows:
    """Rows in which the readings of faulty channels are NaN, and the faults that were found in them."""

    rows: Block
    judged: Block  # the same rows less their zeros, for the alarm rules
    zeroed: Block  # those again, without the channels whose clock is wrong, for the estimate
    states: NDArray[np.uint8]  # (rows, channels), of `streams.quality.states.State`
    codes: NDArray[np.uint8]  # (rows, channels): 0 for a sound one, else 1 + its fault's place in `FAULTS`
    changes: tuple[HealthChange, ...]
    clock_messages: dict[int, str]  # by column, what says more than the message of "mistimed"
    within: WithinRows  # the samples behind the rows of the filter's channels
    is_beyond_model: Mask  # (rows, 1): several sensors agree on a shape that no load explains
    may_have_reshaped: Mask  # (rows, 1): the first signs of a settlement or of a lost cable


@dataclass
class HealthState:
    """What `HealthChecks` carries from one block of rows to the next. The checks begin with the first row."""

    TAG: ClassVar[str] = "HealthState"
    codes: Annotated[NDArray[np.uint8], "codes"]  # of the last row
    signal: Annotated[SignalChecksState | None, "screen"] = None
    consistency: Annotated[ConsistencyChecksState | None, "review"] = None


class HealthChecks:
    """Runs the fault detector on a site's channels. Those that feed the filter are compared with each other.

    Like the monitor, it is causal, and its results do not depend on how the rows are cut into blocks.
    """

    def __init__(self, site: Site, grid: Grid, model: ModalModel | None = None) -> None:
        self._channels, self._grid = site.channels, grid
        self._thresholds = signal_thresholds(site.channels, model, grid.step_s)
        self._noise_scale = NoiseScale(site, site.channels)
        self._is_measurement = np.array([channel.is_measurement for channel in site.channels])
        self._same_sensor = equal_labels([channel.sensor for channel in site.channels]) & self._is_measurement
        self._feeds_filter = np.array([channel.traits.feeds_filter for channel in site.channels])
        self._filter_channels = {channel.name for channel in site.filter_channels}
        self._period_rows = period_rows(grid.step_s)
        self._window_rows = self._period_rows * max(1, round(WINDOW_S / (self._period_rows * grid.step_s)))

        channels = site.filter_channels
        if model:
            expected = covariance_with_model(site, model, grid.step_s, self._window_rows)
            expected = replace(expected, patterns=patterns(channels, model, expected.noise))
        else:
            expected = covariance_without_model(channels)
        self._expected = replace(expected, clock_pairs=list(clock_pairs(channels, model)))
        # Without a model, nothing can tell which of just two is wrong. The error bars widen instead.
        read_alike, is_position = redundant(channels), [channel.traits.is_position for channel in channels]
        self._rivals = (
            read_alike & (read_alike.sum(axis=1) == 2) & np.array(is_position, bool) & (model is None)
        )
        self.state = HealthState(np.zeros(len(site.channels), np.uint8))

    @property
    def state(self) -> HealthState:
        return self._state

    @state.setter
    def state(self, state: HealthState) -> None:
        self._state = state
        if state.signal and state.consistency:
            self._detector = FaultDetector(
                self._thresholds,
                self._expected,
                self._feeds_filter,
                self._rivals,
                state.signal,
                state.consistency,
                self._grid.step_s,
            )

    def screen(self, rows: Rows, zeroed: Block) -> ScreenedRows:
        """Checks the aligner's next `rows`. `zeroed` holds the same rows less their zeros."""
        first = self._grid.index(int(rows.time_ns[0]))
        if not self.state.consistency:
            self._begin(first)
        poor = self._noise_scale(rows) > POOR
        spiked = rows.spikes > _MIN_SPIKE * self._thresholds.noise
        within = WithinRows.of(rows, rows.samples, self._filter_channels)
        found = self._detector.run(first, zeroed.values, Marks(spiked, rows.clipped, poor, within.variance))
        codes = found.codes
        clock_messages = {column: _clock_message(finding) for column, finding in found.clocks.items()}
        if np.count_nonzero(codes):
            # A sensor that is silent as a whole gets no code, because it has an alarm of its own.
            silent = codes == CODES["silent"]
            codes *= self._is_measurement & ~(silent & ~(~silent @ self._same_sensor.T))
        judged = Block(rows.channels, rows.time_ns, np.where(found.withheld, np.nan, found.values))
        knocked = found.values - zeroed.values  # The bias that a knock has added is taken off `kept` too.
        as_read = rows.values + np.where(np.isnan(knocked), 0, knocked)
        kept = Block(rows.channels, rows.time_ns, np.where(found.withheld, np.nan, as_read))
        in_time = Block(rows.channels, rows.time_ns, np.where(found.mistimed, np.nan, judged.values))
        changes = self._changes(rows, codes, clock_messages)
        return ScreenedRows(
            kept,
            judged,
            in_time,
            found.states,
            codes,
            changes,
            clock_messages,
            within,
            found.is_beyond_model,
            found.may_have_reshaped,
        )

    def _begin(self, row: int) -> None:
        period_start, compared = row - row % self._period_rows, int(self._feeds_filter.sum())
        consistency = ConsistencyChecksState.at(period_start, self._window_rows, compared)
        self.state = HealthState(
            self.state.codes, SignalChecksState.at(row, len(self._channels)), consistency
        )

    def _changes(
        self, rows: Block, codes: NDArray[np.uint8], clock_messages: dict[int, str]
    ) -> tuple[HealthChange, ...]:
        before = np.concatenate([self.state.codes[None], codes[:-1]])
        self.state.codes = codes[-1].copy()
        changes = []
        for row, column in zip(*np.nonzero(codes != before), strict=True):
            channel, fault = self._channels[column], (None, *FAULTS)[codes[row, column]]
            time_ns = int(rows.time_ns[row])
            message = clock_messages[column] if fault == "mistimed" else MESSAGES[fault]
            changes.append(HealthChange(time_ns, channel.sensor, channel.name, fault, message))
        return tuple(changes)


def _clock_message(finding: ClockFinding) -> str:
    _, ahead_s, reference = finding
    return (
        f"Its clock is {abs(ahead_s):.1f} s {'ahead of' if ahead_s > 0 else 'behind'} that of {reference}, "
        f"so the estimate does without it. Correct the one that is wrong, or add {-ahead_s:.1f} to the "
        "offset_s of this sensor's clock."
    )
