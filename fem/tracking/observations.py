"""The tracked modes as arrays, the structural-change alarm, and what people have decided about it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np

from fem.modal import Floats
from fem.tracking.times import DAY_NS, SECOND_NS, Times

Level = Literal["notice", "warning", "critical"]

DAY_WINDOWS = 24
_BASELINE_NS = 14 * DAY_NS
# A track that is never observed in this share of a week's windows consists of spurious poles.
_WEEK_WINDOWS, _LEAST_SHARE = 168, 0.15
_USUAL_STD = 3e-3  # of an imported frequency, as a share, until its real scatter has been learned


class Observations(NamedTuple):
    """Every identified mode of every window, as arrays of the shape (observations,)."""

    row: Times  # the window
    mode: Times  # the number of the track
    frequency_hz: Floats
    std_hz: Floats  # NaN for a mode that was identified elsewhere


@dataclass(frozen=True, eq=False)
class FeatureSeries:
    """Quantities that the weather moves and that damage would move, with the weather of every window.

    A value is a share, such as the logarithm of a frequency or of a ratio of strains.
    """

    time_ns: Times  # (windows,), the middle of each window
    temperature_c: Floats  # (windows,); this and the next two are NaN where unknown
    wind_m_s: Floats
    vibration_rms: Floats
    values: Floats  # (windows, features), NaN where one is missing
    std: Floats  # (windows, features), as it was stated; the detector learns a factor on it
    are_frequencies: bool = False  # Frost raises all of them, and damage seldom does.


@dataclass(frozen=True, eq=False)
class ModeHistory:
    """The weather and the frequencies of every window.

    The rows are in the order in which the windows were tracked. For files, that need not be the order of
    time.
    """

    time_ns: Times  # (windows,), the middle of each window
    temperature_c: Floats  # (windows,); this and the next two are NaN where unknown
    wind_m_s: Floats
    vibration_rms: Floats  # It stands in for the traffic, which is not measured.
    mode_count: Floats  # how many modes were identified here in each window, whatever their track
    modes: tuple[int, ...]  # the tracks' numbers
    log_hz: Floats  # (windows, modes), NaN where the mode was missed
    relative_std: Floats  # (windows, modes), as the identifier states it

    @classmethod
    def of(cls, time_ns: Times, weather: Floats, observations: Observations) -> "ModeHistory":
        """Tabulates the observations, without the tracks that consist of spurious poles.

        `weather` is (windows, 3): the temperature, the wind speed and the RMS of the vibration.
        """
        count = len(time_ns)
        track_weeks, per_week = np.unique(
            observations.mode * count + observations.row // _WEEK_WINDOWS, return_counts=True
        )
        modes = np.unique(track_weeks[per_week >= _LEAST_SHARE * min(count, _WEEK_WINDOWS)] // max(count, 1))
        modes = np.union1d(modes, observations.mode[np.isnan(observations.std_hz)])  # Imported ones are real.
        kept = np.isin(observations.mode, modes)
        cells = observations.row[kept], modes.searchsorted(observations.mode[kept])
        log_hz, relative_std = np.full((2, count, len(modes)), np.nan)
        log_hz[cells] = np.log(observations.frequency_hz[kept])
        shares = observations.std_hz / observations.frequency_hz
        relative_std[cells] = np.nan_to_num(shares[kept], nan=_USUAL_STD)
        temperature_c, wind_m_s, vibration_rms = weather.T
        identified_here = observations.row[np.isfinite(observations.std_hz)]
        mode_count = np.bincount(identified_here, minlength=count).astype(float)
        return cls(
            time_ns,
            temperature_c,
            wind_m_s,
            vibration_rms,
            mode_count,
            tuple(modes.tolist()),
            log_hz,
            relative_std,
        )

    def __len__(self) -> int:
        return len(self.time_ns)

    @property
    def series(self) -> FeatureSeries:
        weather = self.temperature_c, self.wind_m_s, self.vibration_rms
        return FeatureSeries(self.time_ns, *weather, self.log_hz, self.relative_std, are_frequencies=True)

    @cached_property
    def run_starts(self) -> Times:
        """The first row of each window's run, (windows,). Within a run, time only goes forward."""
        begins = np.diff(self.time_ns, prepend=self.time_ns[:1]) < 60 * SECOND_NS
        return np.maximum.accumulate(np.where(begins, np.arange(len(self)), 0))

    def firsts_within(self, span_ns: int) -> Times:
        """Returns for each row the first one that is in the same run, and under `span_ns` before it."""
        elapsed_ns = np.abs(np.diff(self.time_ns, prepend=self.time_ns[:1])).cumsum()
        return np.asarray(np.maximum(elapsed_ns.searchsorted(elapsed_ns - span_ns, "right"), self.run_starts))

    def first_within(self, span_ns: int, stop: int) -> int:
        return int(self.firsts_within(span_ns)[stop - 1])

    def baseline(self, first: int) -> slice:
        """Returns the rows of the fortnight that begins at row `first`."""
        time_ns = self.time_ns[first:]
        inside = (self.run_starts[first:] <= first) & (time_ns < time_ns[0] + _BASELINE_NS)
        return slice(first, first + int(inside.sum()))

    def training_stop(self, stop: int) -> int:
        """Returns how many of the first `stop` rows the environmental regression may be fitted to.

        The last two days are left out, or a step in frequency could be taken for an effect of the weather
        that came with it. The result advances once a day.
        """
        return self.first_within(2 * DAY_NS + int(self.time_ns[stop - 1] % DAY_NS), stop)


def mode_name(number: int) -> str:
    return f"mode-{number:02}"


@dataclass(frozen=True)
class ChangeAlarm:
    """A structural-change alarm. It stays active until a person accepts or dismisses the change."""

    TAG: ClassVar[str] = "Alarm"
    onset: Annotated[int, "onset"]  # the row at which the change seems to have begun
    onset_ns: Annotated[int, "onset_ns"]
    raised_ns: Annotated[int, "raised_ns"]
    level: Annotated[Level, "level"]
    size: Annotated[float, "size"]  # the largest change of a frequency so far, as a share
    subject: Annotated[str, "subject"] = ""
    message: Annotated[str, "message"] = ""


@dataclass(frozen=True)
class DetectorState:
    """What earlier alarms and decisions mean for change detection. All numbers are rows of the history."""

    baseline_row: int = 0  # the first row of the baseline
    decided_rows: int = 0  # A person has decided on all rows before this one, so they raise nothing again.
    # the onsets of all alarms, where the bridge may have changed suddenly
    change_points: tuple[int, ...] = ()
    dismissed_onset: int | None = None  # the onset of the last alarm, if a person dismissed it
    active_onset: int | None = None  # the onset of the alarm on which nobody has yet decided
    is_commissioning: bool = True  # nobody has yet accepted or dismissed anything
