"""The generalised likelihood ratio (GLR) test for a lasting change in any series of features.

The hypotheses are a step or a steady drift, from any onset, in one feature or in a given pattern. After each
period, `weather_filter` estimates the size of each, and the most significant is tested. A change that is
found becomes part of the filter's offset at once, so it is found only once and cannot hide the next. The test
never looks ahead.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from fem.modal import Floats, Mask
from fem.tracking.observations import DetectorState, FeatureSeries
from fem.tracking.periods import Periods, periods_of
from fem.tracking.shift import Shift
from fem.tracking.times import DAY_NS, Times
from fem.tracking.weather_filter import Estimates, WeatherFilter

# These are thresholds on the z-score. A fall of all frequencies has a lower one, since it is one pattern
# among many and the one that matters most.
_ALARM_STDS, _FALL_STDS = 5.0, 4.0
# Recent onsets lie close together and older ones further apart: each doubling of the age has this many.
_STEP_OCTAVES, _STEPS_IN_OCTAVE = range(9), 3
_DRIFT_OCTAVES, _DRIFTS_IN_OCTAVE = range(5, 11), 2
_DRIFT_H = 90 * 24.0  # A drift of unit size takes this long to add 1.
_TRANSIENT_STD, _TRANSIENT_WINDOWS = 4e-3, 3  # a traffic jam, a downpour or low sun
_FRONT_SHARE = 0.5  # This share of an unmeasured temperature can arrive at once, with a front, and stay.
# Without a thermometer, frost and heat may move a frequency by this share in a season that has not been seen.
_FIRST_SEASONS_STD, _SEASON_H, _YEAR_H = 0.02, 90 * 24.0, 365 * 24.0
_MISTAKEN_H = 12.0  # One mode can be taken for another for about this long.
_FEW_OBSERVATIONS = 4  # With fewer, one spurious pole can be the mean.
# These are the shares of the weather's variance that all frequencies may have in common, and that any
# features may be found to have.
_PRIOR_SHARED, _MOST_SHARED = 0.7, 0.9
_DISMISSED_FOR_NS = 90 * DAY_NS
_MOST_DISMISSED = 0.03  # A larger change is no error of the correction, so it is raised again while it lasts.

# The first three come from this test: "standing" is the sum of all changes since the baseline. The last two
# say that the modes differ from the FE model's, and that the known modes have disappeared.
ChangeKind = Literal["step", "drift", "standing", "model", "lost"]


@dataclass(frozen=True, eq=False)
class Detection:
    """A significant change."""

    kind: ChangeKind
    onset: int  # the row at which the change seems to have begun
    stop: int  # the row after the one that showed it
    shift: Shift
    fitted: Floats  # (features,): the significant pattern of the change

    @property
    def size(self) -> float:
        return float(np.abs(self.fitted).max(initial=0))


@dataclass(frozen=True, eq=False)
class Findings:
    """The result of testing a series."""

    detections: list[Detection]  # those on which no person has decided, in the order of time
    is_judged: Mask  # (windows,): false where the weather was too new or too extreme to show a small change


class _Significant(NamedTuple):
    hypothesis: int
    shift: Shift
    fitted: Floats


def detect_changes(
    series: FeatureSeries, state: DetectorState, patterns: Floats | None = None, least_change: float = 0.0
) -> Findings:
    """Tests the whole series. `patterns` (features, patterns) are the changes that damage may give.

    A change under `least_change`, as a share of a value, is not reported.
    """
    if not series.values.size:
        return Findings([], np.ones(len(series.time_ns), bool))
    test = SequentialTest(series, state, patterns, least_change)
    detections = list(test.detections())
    return Findings(detections, test.is_judged)


class SequentialTest:
    """One pass over a series."""

    def __init__(
        self, series: FeatureSeries, state: DetectorState, patterns: Floats | None, least_change: float
    ) -> None:
        self._series, self._state, self._least_change = series, state, least_change
        self._periods = periods_of(series)
        self._onsets = _Onsets(self._periods)
        self._filter = WeatherFilter(self._periods, len(self._onsets.rows), series.are_frequencies)
        count = series.values.shape[1]
        together = np.ones((count, int(series.are_frequencies)))
        self._patterns = np.hstack([together, np.eye(count), *([] if patterns is None else [patterns])])
        self._dismissed: Floats | None = None  # the pattern of the dismissed change, once it is found again
        self.is_judged = np.ones(len(series.time_ns), bool)

    def detections(self) -> Iterator[Detection]:
        """Yields the changes on which no person has decided. Under an alarm, it yields their sum as well."""
        periods, state = self._periods, self._state
        alarm_onset = state.active_onset
        for index, (start, stop) in enumerate(np.c_[periods.starts, periods.stops].tolist()):
            if state.baseline_row and start <= state.baseline_row < stop:
                self._filter.start_baseline()
                self._onsets.clear()
            for hypothesis in self._onsets.begin(index):
                self._filter.restart(hypothesis)
            signatures = self._onsets.signatures(index)
            self._filter.update(index, signatures)
            self.is_judged[start:stop] = self._filter.is_judged

            if (change := self._new_change(index, signatures)) and not self._is_decided(change):
                alarm_onset = max(change.onset, state.decided_rows) if alarm_onset is None else alarm_onset
                yield replace(change, onset=max(change.onset, state.decided_rows))
            elif stop > state.decided_rows and (change := self._standing_change(index, alarm_onset)):
                alarm_onset = change.onset
                yield change

    def _new_change(self, index: int, signatures: Floats) -> Detection | None:
        """Tests the hypotheses, and absorbs the most significant. The end of an earlier fall is no change."""
        change, variance, noise_variance, counts = self._filter.estimates()
        scale = signatures[:, None]
        variance = variance * scale**2 + self._unmodelled_variance(index, counts)
        estimates = Estimates(change * scale, variance, noise_variance * scale**2, counts)
        if not (found := self._most_significant(estimates, index, self._onsets.age_h(index) < _MISTAKEN_H)):
            return None
        hypothesis, shift, fitted = found
        self._filter.absorb(hypothesis, signatures[hypothesis])
        kind: ChangeKind = "drift" if self._onsets.is_drift[hypothesis] else "step"
        onset = int(self._onsets.rows[hypothesis])
        self._onsets.clear(hypothesis)
        if self._series.are_frequencies and fitted.min() >= 0:
            total = self._filter.offset().change[0] @ fitted / fitted.sum()
            if total < max(fitted.max() / 2, self._least_change):
                return None
        return Detection(kind, onset, int(self._periods.stops[index]), shift, fitted)

    def _unmodelled_variance(self, index: int, counts: Floats) -> Floats:
        """Returns the variance (hypotheses, features) of effects that look like a change to the filter."""
        periods, unmeasured_std = self._periods, self._filter.unmeasured_std
        transient_std = _TRANSIENT_STD * np.minimum(_TRANSIENT_WINDOWS / np.maximum(counts.max(1), 1), 1)
        variance = transient_std[:, None] ** 2 + (_FRONT_SHARE * unmeasured_std) ** 2
        if periods.without_temperature[index]:
            age_h = self._onsets.age_h(index)[:, None]
            variance += (age_h < 24) * unmeasured_std**2  # A hot afternoon passes with the night.
            if self._series.are_frequencies and periods.elapsed_h[index] < _YEAR_H:
                variance += (_FIRST_SEASONS_STD * np.clip(age_h / _SEASON_H, 0, 1)) ** 2
        return np.asarray(variance)

    def _is_decided(self, change: Detection) -> bool:
        """Says whether a person had this change before them at the last decision.

        An alarm that was raised within a period is found again at its end, or in the next one. So a change
        with the onset of the dismissed one counts as that, unless the two go in different directions.
        """
        state, time_ns = self._state, self._series.time_ns
        is_dismissed = (
            state.dismissed_onset is not None
            and change.onset < state.decided_rows
            and abs(time_ns[change.onset] - time_ns[state.dismissed_onset]) < DAY_NS
        )
        if is_dismissed and self._dismissed is None:
            self._dismissed = change.fitted
        is_alike = self._dismissed is not None and change.fitted @ self._dismissed > 0
        return change.stop <= state.decided_rows or bool(is_dismissed and is_alike)

    def _standing_change(self, index: int, alarm_onset: int | None) -> Detection | None:
        """Returns the sum of the changes under an alarm, or if it is too large or old to stay dismissed."""
        state, time_ns, offset = self._state, self._series.time_ns, self._filter.offset()
        stop = int(self._periods.stops[index])
        is_due = alarm_onset is not None and stop > alarm_onset
        is_due |= abs(time_ns[stop - 1] - time_ns[max(state.decided_rows - 1, 0)]) >= _DISMISSED_FOR_NS
        least_change = self._least_change if is_due else _MOST_DISMISSED
        if np.abs(offset.change).max() <= least_change:
            return None
        found = self._most_significant(offset, index, np.array([False]))
        if not found or np.abs(found.fitted).max() <= least_change:
            return None
        onset = min(state.decided_rows if alarm_onset is None else alarm_onset, stop - 1)
        return Detection("standing", onset, stop, found.shift, found.fitted)

    def _most_significant(self, estimates: Estimates, index: int, is_young: Mask) -> _Significant | None:
        """Returns the most significant pattern of any hypothesis, if one passes its threshold."""
        is_large = np.abs(estimates.change) > np.maximum(2 * np.sqrt(estimates.variance), self._least_change)
        if not len(hypotheses := np.flatnonzero(is_large.any(axis=1))):
            return None
        change, variance, noise_variance, counts = (values[hypotheses] for values in estimates)
        std, is_sparse = np.sqrt(variance), counts < _FEW_OBSERVATIONS
        # The worst sparsely observed feature is left out, so that one spurious pole decides nothing.
        is_used = counts > 0
        worst = (is_sparse * np.abs(change) / std).argmax(axis=1)
        is_used[np.arange(len(change)), worst] &= ~is_sparse.any(axis=1)
        patterns = (is_used / std)[:, :, None] * self._patterns  # (hypotheses, features, patterns)

        learned = np.zeros_like(std)
        if self._series.are_frequencies:
            learned = is_used * _factor_loadings(self._filter.innovation_covariance)
        prior = np.sqrt(_PRIOR_SHARED * self._series.are_frequencies * (1 - noise_variance / variance))
        amounts, stds = _fitted_patterns(is_used * change / std, patterns, learned, prior)

        significance = np.abs(stds) / _ALARM_STDS
        if self._series.are_frequencies:
            if len(self._patterns) > 1:
                significance[:, 0] = np.maximum(significance[:, 0], -stds[:, 0] / _FALL_STDS)
            if self._periods.frost_c[index] or self._periods.without_temperature[index]:
                significance *= amounts * self._patterns.sum(axis=0) < 0  # A rise may be ice.
        significance *= np.abs(amounts) * np.abs(self._patterns).max(axis=0) > self._least_change
        # A pattern that rests almost wholly on one feature counts only if that is well observed, and lasts.
        is_doubtful = (is_sparse | is_young[hypotheses, None])[:, :, None]
        significance *= (patterns**2 * is_doubtful).max(axis=1) <= 0.8 * (patterns**2).sum(axis=1)
        if significance.max() < 1:
            return None
        # The likeliest change is reported, although a pattern with a lower threshold may have raised it.
        row, pattern = np.unravel_index((np.abs(stds) * (significance >= 1)).argmax(), stds.shape)
        loadings = np.where(np.abs(learned[row]) > prior[row], learned[row], prior[row])
        covariance = np.outer(std[row], std[row]) * (np.outer(loadings, loadings) + np.diag(1 - loadings**2))
        shift = Shift(np.arange(len(loadings)), change[row], covariance).subset(is_used[row])
        fitted = is_used[row] * self._patterns[:, pattern] * amounts[row, pattern]
        return _Significant(int(hypotheses[row]), shift, fitted)


def _fitted_patterns(
    change: Floats, patterns: Floats, learned: Floats, prior: Floats
) -> tuple[Floats, Floats]:
    """Fits every pattern p to every standardised change d by generalised least squares.

        amount = hᵀ d / hᵀ p        z = hᵀ d / √(hᵀ Σ h)        h = Σ⁻¹ p

    Σ is the correlation that one common factor with the `learned` loadings gives, so a mode is judged against
    those that usually move with it. They may share as much as the `prior` loadings, and z allows for either.
    `patterns` is (hypotheses, features, patterns), and the others are (hypotheses, features). The amounts and
    the z-scores are (hypotheses, patterns).
    """
    own = 1 - learned**2
    ratio = learned / own
    shared = ratio[:, None] @ patterns / (1 + (ratio * learned).sum(axis=1))[:, None, None]
    filters = patterns / own[:, :, None] - ratio[:, :, None] * shared  # by Woodbury's identity
    information = (filters * patterns).sum(axis=1) + 1e-12
    least_own = np.minimum(own, 1 - prior**2)
    prior_variance = (prior[:, None] @ filters)[:, 0] ** 2 + (least_own[:, None] @ filters**2)[:, 0]
    score = (change[:, None] @ filters)[:, 0]
    return score / information, score / np.sqrt(np.maximum(information, prior_variance))


def _factor_loadings(covariance: Floats) -> Floats:
    """Returns each feature's correlation with the one factor that moves them most, such as temperature."""
    count, std = len(covariance), np.sqrt(np.maximum(covariance.diagonal(), 1))
    correlation = covariance / np.outer(std, std) * (1 - np.eye(count))
    values, vectors = np.linalg.eigh(correlation)
    loadings = vectors[:, -1] * np.sqrt(max(values[-1], 0) * count / max(count - 1, 1))
    return np.asarray(loadings.clip(-np.sqrt(_MOST_SHARED), np.sqrt(_MOST_SHARED)))


class _Onsets:
    """The onsets of the hypotheses. A period whose number is an odd multiple of 2ᵏ enters octave k."""

    def __init__(self, periods: Periods) -> None:
        self._periods = periods
        self._steps = len(_STEP_OCTAVES) * _STEPS_IN_OCTAVE
        self.is_drift = np.arange(self._steps + len(_DRIFT_OCTAVES) * _DRIFTS_IN_OCTAVE) >= self._steps
        self.rows: Times = np.zeros(len(self.is_drift), np.int64)
        self._onset_h = np.full(len(self.is_drift), np.inf)

    def begin(self, index: int) -> list[int]:
        """Returns the hypotheses that begin with this period, in the place of older ones."""
        octave = (index & -index).bit_length() - 1
        hypotheses = []
        for first, octaves, places in (
            (0, _STEP_OCTAVES, _STEPS_IN_OCTAVE),
            (self._steps, _DRIFT_OCTAVES, _DRIFTS_IN_OCTAVE),
        ):
            if octave >= octaves[0]:
                own = min(octave, octaves[-1])
                turn = index >> (own + (own < octaves[-1]))
                hypotheses.append(first + (own - octaves[0]) * places + turn % places)
        self.rows[hypotheses] = self._periods.starts[index]
        self._onset_h[hypotheses] = self._periods.elapsed_h[index]
        return hypotheses

    def clear(self, hypothesis: int | slice = slice(None)) -> None:
        self._onset_h[hypothesis] = np.inf

    def age_h(self, index: int) -> Floats:
        return np.asarray(self._periods.elapsed_h[index] - self._onset_h)

    def signatures(self, index: int) -> Floats:
        age_h = self.age_h(index)
        return np.where(self.is_drift, np.maximum(age_h, 0) / _DRIFT_H, age_h >= 0)
