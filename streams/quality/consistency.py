"""The residuals of each channel from what the others imply. They are taken in windows of about 20 s.

    level      a window's mean
    shift      the change of that mean from its recent average, which needs no zero
    gain       the changes over one second
    pair       an accelerometer's spectrum, against that of a position sensor at the same point
    prompt     the shift again, every 2 s; see `shifts`
    relation   the changes over one second again, among sensors of one kind; see `relations`
    clock      an accelerometer's timing, against sensors that see the same motion; see `clock_offsets`

A level or a shift that deviates may be the bridge's, so it gets the `verdict` of the other sensors.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import NDArray

from streams.block import Floats, Mask
from streams.quality.clock_offsets import ClockPair, ClockState, ClockTest
from streams.quality.covariance import Covariance
from streams.quality.explanations import Patterns
from streams.quality.gain_and_lag import LONGEST_GAIN_STEP_S, apparent_gain
from streams.quality.gain_errors import SOUND_TOLERANCE, WITHHOLD_TOLERANCE, is_gain_wrong
from streams.quality.leave_one_out import (
    DEVIANT_SIGMAS,
    FOLLOWED_SHARE,
    SOUND_SIGMAS,
    check_gains,
    level_sigmas,
    neighbours_stand_still,
)
from streams.quality.relations import RelationState, RelationTest
from streams.quality.sequential import cusum, gaussian_log_ratio, outcome_log_ratio, period_rows
from streams.quality.shifts import BASELINE_S, ShiftState, ShiftTest
from streams.quality.states import References, State, verdict
from streams.stats.moments import column_means
from streams.stats.spectra import hann_window

WINDOW_S = 20.0
# The gain test compares changes over this time, which leaves zeros and biases out.
LAG_S = 1.0
_TOGETHER_S = 300.0  # channels that begin to deviate within this time of each other have one cause
_PAIR_S = 240.0
_MIN_ROWS = 40
# A channel with a longer gap in a window is not judged in it.
_MAX_FILLED_GAP_S = 1.15
# If the median power of the windows is below this fraction of their mean power, they hold an event in which
# the ground may have moved too.
_MIN_MEDIAN_POWER = 0.2
# If a quarter of the channels have this many times their usual power, the ground is taken to be moving.
_EARTHQUAKE_POWER = 10.0
_LEVEL, _SHIFT, _GAIN, _PAIR = range(4)


@dataclass(frozen=True, eq=False)
class ChannelCovariance:
    """How the channels should vary together. Covariances are (channels, channels), in units of `noise`."""

    noise: Floats  # in SI units
    changes: Floats  # the covariance of changes over `LAG_S`
    levels: Floats  # the covariance of a window's means
    shifts: Floats  # the covariance of those means less their recent average
    has_level: Mask  # the channels that the level test judges
    has_shift: Mask  # the channels that the shift test judges
    pairs: Sequence[tuple[int, int]]  # each an accelerometer, and a position sensor that it should agree with
    # The highest frequency that the covariances describe, as a fraction of the rate: for all, or by channel.
    band: Floats | float = 0.5
    clock_pairs: list[ClockPair] = field(default_factory=list)
    prompt_shifts: Floats | None = None  # the covariance for `shifts.ShiftTest`, which needs a model
    patterns: Patterns | None = None  # for the same test
    # With a model, the pairs of accelerometers on one axis, each also with itself. See `is_corroborated`.
    peers: Mask | None = None


@dataclass
class Verdicts:
    TAG: ClassVar[str] = "Verdicts"
    states: Annotated[NDArray[np.uint8], "states"]  # (channels,), the `State` that each one's level gives it
    onset_s: Annotated[Floats, "onset_s"]  # when it last began to deviate, or NaN while it does not


@dataclass
class ConsistencyChecksState:
    """What the checks carry from one block of rows to the next."""

    TAG: ClassVar[str] = "ReviewState"
    start: Annotated[int, "start"]  # the number of the window's first row
    window: Annotated[Floats, "window"]  # (rows, channels)
    pair_windows: Annotated[list[Floats], "paired"]  # the latest windows of the channels in pairs
    baseline: Annotated[Floats, "baseline"]  # the recent average of each channel's means
    flagged: Annotated[Mask, "accused"]  # (tests, channels)
    evidence: Annotated[Floats, "contrary"]  # (tests, channels), against each flag
    usual_log_power: Annotated[Floats, "usual_power"]  # of each channel's changes
    verdicts: Annotated[Verdicts | None, "verdicts"] = None
    clocks: Annotated[ClockState | None, "clocks"] = None
    relations: Annotated[RelationState | None, "relations"] = None
    prompt: Annotated[ShiftState | None, "prompt"] = None
    has_reshaped: Annotated[bool, "has_reshaped"] = False  # in this window, beyond what the model explains

    @classmethod
    def at(cls, row: int, rows: int, channels: int) -> "ConsistencyChecksState":
        """The state before any reading, for windows of `rows` rows, the first of which starts at `row`."""
        return cls(
            start=row,
            window=np.full((rows, channels), np.nan),
            pair_windows=[],
            baseline=np.full(channels, np.nan),
            flagged=np.zeros((4, channels), bool),
            evidence=np.zeros((4, channels)),
            usual_log_power=np.full(channels, np.nan),
        )

    @property
    def deviating(self) -> Mask:
        return np.asarray(self.flagged[_LEVEL] | self.flagged[_SHIFT])


class ConsistencyChecks:
    """Collects rows into windows, and updates the flags in `state` at the end of each window."""

    def __init__(
        self,
        expected: ChannelCovariance,
        references: References,
        state: ConsistencyChecksState,
        step_s: float,
    ) -> None:
        self._expected, self._references, self._state, self._step_s = expected, references, state, step_s
        self._changes, self._levels, self._shifts = map(
            Covariance, (expected.changes, expected.levels, expected.shifts)
        )
        self._taper = taper(len(state.window))
        self._verdicts = state.verdicts = state.verdicts or Verdicts(
            (state.deviating * State.FAULTY).astype(np.uint8), np.full(len(state.baseline), np.nan)
        )
        if not state.clocks or len(state.clocks.evidence) != len(expected.clock_pairs):
            state.clocks = ClockState.initial(len(expected.clock_pairs))
        self._clocks = state.clocks
        self.clock_test = ClockTest(expected.clock_pairs, len(state.baseline), state.clocks, step_s)
        self._relations = state.relations = state.relations or RelationState.none(len(state.baseline))
        self._relation_test = RelationTest(
            expected.changes, references.is_acceleration, self._relations, step_s
        )
        self.prompt = state.prompt = state.prompt or ShiftState.none(len(state.baseline))
        self._shift_test = None
        if expected.prompt_shifts is not None and expected.patterns and expected.has_level.any():
            self._shift_test = ShiftTest(
                expected.prompt_shifts, expected.patterns, expected.noise, references, self.prompt
            )

    @property
    def has_findings(self) -> bool:
        """Whether any channel is flagged or in doubt. Nearly always, none is."""
        state, others = (
            self._state,
            (self._relations.is_flagged, self.prompt.states, self._clocks.is_mistimed),
        )
        return any(
            map(np.count_nonzero, (state.flagged, state.evidence[_GAIN], self._verdicts.states, *others))
        )

    @property
    def verdicts(self) -> NDArray[np.uint8]:
        """The `State` that each channel's level gives it."""
        return np.maximum(self._verdicts.states, self.prompt.states)

    @property
    def inconsistent(self) -> Mask:
        """The channels that disagree with their neighbours in sign, gain or timing."""
        return np.asarray(
            self._state.flagged[_GAIN] | self._state.flagged[_PAIR] | self._relations.is_flagged
        )

    @property
    def in_doubt(self) -> Mask:
        """The channels to set aside until they are named or cleared. A wrong position spoils much at once."""
        has_failed = (self._state.evidence[_GAIN] > 0) & self._references.is_position
        return np.asarray(has_failed | (self.prompt.contradicted_s > 0))

    def add(self, first: int, values: Floats, has_moved: Mask, is_jolted: bool) -> None:
        """Takes the rows from number `first` on, which lie in one period.

        `has_moved` marks the channels that have made a step that other sensors felt. The bridge `is_jolted`
        if many of its accelerometers have just been shaken suddenly.
        """
        state, length = self._state, len(self._state.window)
        if first >= state.start + length:  # after a gap
            state.start, state.pair_windows = first - (first - state.start) % length, []
            state.window[:] = np.nan
            self._clocks.forget_readings()
        state.window[first - state.start :][: len(values)] = values
        self._check_period(first + len(values), has_moved, is_jolted)
        if first + len(values) < state.start + length:
            return
        self.clock_test.add(state.window)
        if np.count_nonzero(mistimed := self.clock_test.mistimed):
            state.window[:, mistimed], state.flagged[_GAIN:, mistimed] = np.nan, False
            self._relations.is_flagged &= ~mistimed
        window = state.window / self._expected.noise
        if max_gap_rows := round(_MAX_FILLED_GAP_S / self._step_s):
            _fill_short_gaps(window, max_gap_rows)
        self._check_window(window, has_moved)
        self._check_pairs()
        state.start, state.has_reshaped = state.start + length, False
        state.window[:] = np.nan

    def _check_period(self, stop: int, has_moved: Mask, is_jolted: bool) -> None:
        state, prompt, rows = self._state, self.prompt, period_rows(self._step_s)
        if not self._shift_test or stop % rows:
            return
        means = (
            column_means(state.window[stop - state.start - rows : stop - state.start]) / self._expected.noise
        )
        slow = self._verdicts.states
        is_believed = has_moved | (slow == State.MOVED.value) | (slow == State.UNCONFIRMED.value)
        self._shift_test.add(
            means,
            rows * self._step_s,
            (slow == State.FAULTY.value) | self.inconsistent,
            is_believed,
            is_jolted,
        )
        state.has_reshaped |= prompt.is_beyond_model

    def _check_window(self, window: Floats, has_moved: Mask) -> None:
        state, expected, lag = self._state, self._expected, lag_rows(self._step_s)
        if len(window) >= _MIN_ROWS:
            changes = window[lag:] - window[:-lag]
            gains = check_gains(changes, self._changes, state.flagged[_GAIN], expected.peers)
            in_band, is_strong = is_within_band(changes, expected.band), self._is_earthquake(changes)
            # While the bridge changes its shape, the model does not say which way a gauge should go.
            in_band &= self._references.is_acceleration | (not state.has_reshaped)
            is_described = in_band & (not is_strong)
            log_ratio = outcome_log_ratio(gains.failed & is_described, gains.passed, state.flagged[_GAIN])
            cusum(state.flagged[_GAIN], state.evidence[_GAIN], log_ratio)
            self._relation_test.add(changes, in_band, is_strong)
        means = np.where(state.flagged[_GAIN] | self._relations.is_flagged, np.nan, self._taper @ window)
        shifts = means - state.baseline
        trusted = self._test_levels(_LEVEL, means, self._levels, expected.has_level)
        self._test_levels(_SHIFT, shifts, self._shifts, expected.has_shift)
        self._judge_deviations(
            means, shifts, trusted, has_moved | (self.prompt.has_settled & expected.has_level)
        )

        # A channel that returns from an outage takes up the shift that the others imply for it.
        known = np.isfinite(shifts) & ~state.deviating
        returned = np.isnan(shifts) & np.isfinite(means)
        if np.count_nonzero(returned):
            weights = np.linalg.solve(expected.shifts[np.ix_(known, known)], shifts[known])
            shifts[returned] = expected.shifts[np.ix_(returned, known)] @ weights
        state.baseline = means - shifts * np.exp(-len(window) * self._step_s / BASELINE_S)

    def _test_levels(self, test: int, means: Floats, covariance: Covariance, judged: Mask) -> Mask:
        """Updates one test's flags, and returns the channels that agree with each other."""
        state = self._state
        if not np.count_nonzero(judged):
            return np.isfinite(means)
        sigmas, trusted = level_sigmas(means, covariance, state.deviating, ~self._references.is_acceleration)
        log_ratio = gaussian_log_ratio(sigmas, SOUND_SIGMAS, DEVIANT_SIGMAS)
        cusum(state.flagged[test], state.evidence[test], np.where(judged & np.isfinite(sigmas), log_ratio, 0))
        return trusted

    def _judge_deviations(self, means: Floats, shifts: Floats, trusted: Mask, has_moved: Mask) -> None:
        """Gives each deviating channel its verdict. One that the bridge has moved keeps it."""
        state, verdicts, references = self._state, self._verdicts, self._references
        deviating = state.deviating
        is_changing = deviating | state.evidence[:_GAIN].any(axis=0) | has_moved
        verdicts.onset_s = np.where(
            is_changing, np.fmin(verdicts.onset_s, state.start * self._step_s), np.nan
        )
        verdicts.states *= deviating
        if not np.count_nonzero(deviating):
            return
        for channel in np.flatnonzero(
            deviating & np.isfinite(means) & (verdicts.states != State.MOVED)
        ).tolist():
            with_it = references.alike[channel] & (
                np.abs(verdicts.onset_s - verdicts.onset_s[channel]) <= _TOGETHER_S
            )
            is_confirmed = bool(has_moved[channel] or with_it.any())
            if (references.redundant[channel] & trusted).any():
                is_confirmed, is_contradicted = False, True
            elif references.is_position[channel]:
                neighbours = references.neighbours[channel] & (verdicts.states != State.FAULTY)
                is_contradicted = neighbours_stand_still(
                    channel, means, self._levels, self._expected.noise, neighbours, trusted
                )
                is_confirmed |= not is_contradicted and self._others_have_shifted(channel, shifts)
            else:  # A bridge cannot go on accelerating, so that needs no other sensor.
                can_tell = references.contradicting[channel] & trusted
                is_contradicted = bool(references.is_acceleration[channel] or can_tell.any())
            verdicts.states[channel] = verdict(is_confirmed=is_confirmed, is_contradicted=is_contradicted)

    def _others_have_shifted(self, channel: int, shifts: Floats) -> bool:
        """Whether another position sensor has lately followed it, by far more than its own noise."""
        references, shift_m = self._references, shifts * self._expected.noise * np.sign(shifts[channel])
        has_followed = (shift_m > FOLLOWED_SHARE * shift_m[channel]) & (np.abs(shifts) > 2 * SOUND_SIGMAS)
        is_recent = abs(shifts[channel]) > 2 * SOUND_SIGMAS
        return bool(is_recent and (references.alike[channel] & references.is_position & has_followed).any())

    def _is_earthquake(self, changes: Floats) -> bool:
        """Whether power has leapt in many channels, which then move together unlike under wind or traffic.

        It also updates each channel's usual power.
        """
        state, log_power = self._state, np.log(np.mean(changes**2, axis=0) + 1)
        rise = np.nan_to_num(log_power - state.usual_log_power)
        decay = np.exp(-len(state.window) * self._step_s / BASELINE_S)
        state.usual_log_power = np.where(np.isnan(log_power), state.usual_log_power, log_power - decay * rise)
        return bool(np.count_nonzero(rise > np.log(_EARTHQUAKE_POWER)) > max(2, len(rise) / 4))

    def _check_pairs(self) -> None:
        state, pairs = self._state, self._expected.pairs
        if not pairs or self._step_s > LONGEST_GAIN_STEP_S:
            return
        state.pair_windows.append(state.window[:, np.array(pairs)])
        if len(state.pair_windows) * len(state.window) * self._step_s < _PAIR_S:
            return
        windows, state.pair_windows = np.array(state.pair_windows), []
        failed, passed = np.zeros((2, len(state.baseline)), bool)
        for number, (accelerometer, _) in enumerate(pairs):
            acceleration, position = windows[:, :, number].transpose(2, 0, 1)
            gain = apparent_gain(acceleration.ravel(), position.ravel(), self._step_s)
            if gain is not None and _is_stationary(acceleration):
                failed[accelerometer] |= is_gain_wrong(gain, WITHHOLD_TOLERANCE)
                passed[accelerometer] |= not is_gain_wrong(gain, SOUND_TOLERANCE)
        state.flagged[_PAIR] = (state.flagged[_PAIR] | failed) & ~passed


def lag_rows(step_s: float) -> int:
    """The number of rows in `LAG_S`."""
    return max(1, round(LAG_S / step_s))


def taper(rows: int) -> Floats:
    """The weights of a window's mean: a Hann window, which lets little vibration through."""
    weights = hann_window(rows + 2, periodic=False)[1:-1]
    return np.asarray(weights / weights.sum())


def is_within_band(changes: Floats, band: Floats | float) -> Mask:
    """Whether each channel's power is centred below the fraction `band` of the rate.

    A sine at that frequency has a lag-one autocorrelation of cos(2π band), and a slower signal has more.
    """
    lag_one = np.sum(changes[1:] * changes[:-1], axis=0)
    return np.asarray(lag_one >= np.cos(2 * np.pi * band) * np.sum(changes**2, axis=0))


def _is_stationary(windows: Floats) -> bool:
    power = np.sum(np.nan_to_num(np.diff(windows)) ** 2, axis=1)
    return bool(np.median(power) > _MIN_MEDIAN_POWER * power.mean())


def _fill_short_gaps(window: Floats, max_gap_rows: int) -> None:
    """Interpolates, in place, across the gaps of each channel that has none longer than `max_gap_rows`."""
    rows, missing = np.arange(len(window)), np.isnan(window)
    for channel in np.flatnonzero(missing.sum(axis=0) % len(window)):
        known = rows[~missing[:, channel]]
        if np.diff(known, prepend=-1, append=len(window)).max() <= max_gap_rows:
            window[:, channel] = np.interp(rows, known, window[known, channel])
