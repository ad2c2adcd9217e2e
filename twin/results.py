"""What a `Monitor` returns, and what an operator may tell it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntFlag
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from models.outputs import DISPLACEMENT, Quantity
from streams.block import SECOND_NS, Floats, Mask, Times

LOAD_COLUMNS = ("load_m", "load_std_m")
PARTS = ("filter", "mha_bilstm", "bnn", "mfnn")
PERIOD_NS = 600 * SECOND_NS  # of the statistics
LONGEST_SHELF_S = 7 * 86_400
GUST_S, MEAN_S = 3.0, 600.0  # the World Meteorological Organization's averaging times for wind

Level = Literal["notice", "warning", "critical"]
LEVELS: tuple[Level, ...] = get_args(Level)
Transition = Literal[
    "raised",
    "escalated",
    "renewed",  # a new cause has joined an alarm that already stands
    "eased",
    "cleared",
    "acknowledged",
    "shelved",
    "unshelved",
    "not-armed",
    "armed",  # a rule that was not armed can watch again
]
SystemAlarmName = Literal["disk-space", "data-loss", "source", "monitor-fault", "notification", "retraining"]
ConditionName = Literal[SystemAlarmName, "structural-change"]
ANNOUNCEMENTS: tuple[Transition, ...] = ("raised", "escalated", "renewed")  # Each must be acknowledged.
ARMING: tuple[Transition, ...] = ("not-armed", "armed")  # These are of a rule, and belong to no alarm.
WORST = "At its worst: "  # In the message of a `cleared` event, the alarm's worst value follows this.


class Series(NamedTuple):
    """Names one output among those of its quantity."""

    point: str
    axis: str  # or whatever other component the quantity has


class Caveat(IntFlag):
    """What a reader must know before trusting a value."""

    EXTRAPOLATED = 1  # a predictor with some weight is outside the range that it was trained on
    LACKS_SLOW_PART = 2  # nothing has lately measured or predicted the steady displacement
    LACKS_DYNAMIC_PART = 4  # only the slow displacement is known
    POOR_FIT = 16  # the FE model has lately failed to predict the sensors from one another; InfluxDB uses 8
    COASTING = 32  # its sensors have stopped, so the value is only the filter's prediction
    UNCONFIRMED = 64  # it includes a lasting change that no other sensor can confirm or contradict


# Each caveat by the name of its column in the tables.
CAVEAT_COLUMNS = {
    "extrapolated": Caveat.EXTRAPOLATED,
    "lacks_slow_part": Caveat.LACKS_SLOW_PART,
    "lacks_dynamic_part": Caveat.LACKS_DYNAMIC_PART,
    "poor_fit": Caveat.POOR_FIT,
    "coasting": Caveat.COASTING,
    "unconfirmed": Caveat.UNCONFIRMED,
}


@dataclass(frozen=True, eq=False)
class Estimates:
    """The outputs of one quantity at consecutive times, in its SI unit.

    Arrays are (times, series), and NaN where there is no estimate.
    """

    TAG: ClassVar[str] = "Estimates"
    time_ns: Annotated[Times, "time_ns"]
    series: Annotated[tuple[Series, ...], "series"]
    value: Annotated[Floats, "value_m"]
    std: Annotated[Floats, "std_m"]
    parts: Annotated[dict[str, Floats], "parts_m"]  # each estimator's own series, by its name in `PARTS`
    caveats: Annotated[NDArray[np.uint8], "caveats"]  # bits of `Caveat`
    # For each series, the date of its provisional zero, if it has one.
    relative_to_ns: Annotated[tuple[int | None, ...], "relative_to_ns"]
    delay_s: Annotated[float, "delay_s"]  # no value uses a sample later than its own time plus this
    version: Annotated[str, "version"]  # of the predictors; empty where there are none
    expected_std: Annotated[Floats | None, "expected_std_m"] = None  # of the BNN's part
    quantity: Annotated[Quantity, "quantity"] = DISPLACEMENT
    # The response to load, without thermal movement, and its standard deviation. They need an FE model.
    load_m: Annotated[Floats | None, "load_m"] = None
    load_std_m: Annotated[Floats | None, "load_std_m"] = None
    hindsight: Annotated[bool, "hindsight"] = False  # whether they also use later samples
    dynamic_std: Annotated[Floats | None, "dynamic_std"] = None  # of the value less its moving mean

    @property
    def value_m(self) -> Floats:
        """The value of a quantity that is a length."""
        return self._in_metres(self.value)

    @property
    def std_m(self) -> Floats:
        """The standard deviation of a quantity that is a length."""
        return self._in_metres(self.std)

    def _in_metres(self, array: Floats) -> Floats:
        if self.quantity.unit != "m":
            raise TypeError(f"{self.quantity.label} is in {self.quantity.unit}, not in metres")
        return array

    @property
    def present(self) -> Mask:
        return np.isfinite(self.value)

    @property
    def measured(self) -> Floats:
        """The value, with NaN where it only coasts. Peaks, statistics and alarms are made from this."""
        is_coasting = self.caveats & Caveat.COASTING.value
        return np.where(is_coasting, np.nan, self.value) if is_coasting.any() else self.value

    def of(self, series: Sequence[tuple[str, str]]) -> "Estimates":
        """The value, its std and its caveats for other series, with NaN for those that are not here."""
        if series == self.series:
            return self
        wanted = tuple(map(Series._make, series))
        columns = np.array([self.series.index(one) if one in self.series else -1 for one in wanted])
        value, std = (np.where(columns < 0, np.nan, array[:, columns]) for array in (self.value, self.std))
        dates = tuple(self.relative_to_ns[column] if column >= 0 else None for column in columns)
        caveats = self.caveats[:, columns] * (columns >= 0)
        return replace(
            self,
            series=wanted,
            value=value,
            std=std,
            parts={},
            caveats=caveats,
            relative_to_ns=dates,
            expected_std=None,
            load_m=None,
            load_std_m=None,
            dynamic_std=None,
        )

    def or_else(self, other: "Estimates") -> "Estimates":
        """Takes each missing value from the same row of `other`, whatever its time."""
        other, present = other.of(self.series), self.present
        names = ("value", "std", "caveats")
        arrays: dict[str, Any] = {
            name: np.where(present, getattr(self, name), getattr(other, name)) for name in names
        }
        if self.dynamic_std is not None:
            arrays["dynamic_std"] = np.where(present, self.dynamic_std, other.std)
        return replace(self, **arrays)

    def marked(self, caveat: Caveat, where: Mask) -> "Estimates":
        """The same estimates, with one more caveat `where` that is true."""
        return replace(self, caveats=self.caveats | (where * caveat.value).astype(np.uint8))

    @property
    def load_columns(self) -> dict[str, Any]:
        """Those of `LOAD_COLUMNS` that it has, by name."""
        return {name: array for name in LOAD_COLUMNS if (array := getattr(self, name)) is not None}

    @property
    def _array_names(self) -> list[str]:
        return [name for name, value in vars(self).items() if isinstance(value, np.ndarray)]

    @staticmethod
    def joined(pieces: Sequence["Estimates"]) -> "Estimates":
        """Consecutive pieces from one estimator, as one."""
        first = pieces[0]
        if len(pieces) == 1:
            return first
        arrays: dict[str, Any] = {
            name: np.concatenate([vars(piece)[name] for piece in pieces]) for name in first._array_names
        }
        parts = {name: np.concatenate([piece.parts[name] for piece in pieces]) for name in first.parts}
        return replace(first, parts=parts, **arrays)

    def rows(self, which: Mask) -> "Estimates":
        """The same estimates at some of their times."""
        arrays: dict[str, Any] = {name: vars(self)[name][which] for name in self._array_names}
        return replace(self, parts={name: part[which] for name, part in self.parts.items()}, **arrays)


@dataclass(frozen=True, eq=False)
class Wind:
    """The horizontal wind at consecutive times. Arrays are (times, sensors), and NaN where it is unknown."""

    TAG: ClassVar[str] = "Wind"
    time_ns: Annotated[Times, "time_ns"]
    sensors: Annotated[tuple[str, ...], "sensors"]
    x_m_s: Annotated[Floats, "x_m_s"]  # average these two, never the direction
    y_m_s: Annotated[Floats, "y_m_s"]
    speed_m_s: Annotated[Floats, "speed_m_s"]
    gust_m_s: Annotated[Floats, "gust_m_s"]  # the mean speed over the last 3 seconds
    mean_m_s: Annotated[Floats, "mean_m_s"]  # and over the last 10 minutes
    bearing_deg: Annotated[float | None, "bearing_deg"]  # of the x axis

    def rows(self, which: Mask) -> "Wind":
        """The same wind at some of its times."""
        arrays = (self.x_m_s, self.y_m_s, self.speed_m_s, self.gust_m_s, self.mean_m_s)
        x, y, speed, gust, mean = (array[which] for array in arrays)
        return Wind(self.time_ns[which], self.sensors, x, y, speed, gust, mean, self.bearing_deg)

    @property
    def direction_deg(self) -> Floats:
        """Where it blows from, clockwise from north, or from the x axis if the site has no bearing."""
        return (np.degrees(np.arctan2(self.y_m_s, -self.x_m_s)) + (self.bearing_deg or 0.0)) % 360


@dataclass(frozen=True, eq=False)
class Statistics:
    """The statistics of one ten-minute period of the clock, in SI units.

    Arrays are (names,), and NaN where `count` is 0. What a name is depends on `of`:

        "channels"           a sensor and its component
        "series"             a point and the axis of its displacement
        a quantity's name    a point and the component of that quantity
        "wind"               an anemometer and "speed" or "gust"
    """

    TAG: ClassVar[str] = "Statistics"
    start_ns: Annotated[int, "start_ns"]
    end_ns: Annotated[int, "end_ns"]
    of: Annotated[str, "of"]
    names: Annotated[tuple[tuple[str, str], ...], "names"]
    count: Annotated[NDArray[np.int64], "count"]  # of the grid's rows that had a value
    mean: Annotated[Floats, "mean"]
    std: Annotated[Floats, "std"]
    low: Annotated[Floats, "low"]
    high: Annotated[Floats, "high"]


def statistics_group(quantity: Quantity) -> str:
    """The `Statistics.of` under which a quantity's outputs come."""
    return "series" if quantity == DISPLACEMENT else quantity.name


@dataclass(frozen=True)
class Indicator:
    """One value of a result that comes every few minutes or at an event, in its quantity's SI unit."""

    TAG: ClassVar[str] = "Indicator"
    time_ns: Annotated[int, "time_ns"]
    quantity: Annotated[Quantity, "quantity"]  # a key of `twin.config.indicators.INDICATOR_KINDS`
    place: Annotated[str, "place"]
    component: Annotated[str, "component"]
    value: Annotated[float, "value"]
    std: Annotated[float, "std"] = math.nan
    # How long after its time the monitor knew it, as a vehicle is weighed when it has left. It is not stored.
    delay_ns: Annotated[int, "delay_ns"] = field(default=0, compare=False)
    hindsight: Annotated[bool, "hindsight"] = False  # whether it comes from a run in hindsight

    @property
    def known_ns(self) -> int:
        return self.time_ns + self.delay_ns


@dataclass(frozen=True)
class SensorHealth:
    """A sensor's state from this time on."""

    TAG: ClassVar[str] = "SensorHealth"
    time_ns: Annotated[int, "time_ns"]
    sensor: Annotated[str, "sensor"]
    # It is waiting until its first sample.
    state: Annotated[Literal["waiting", "ok", "silent", "faulty"], "state"]
    reason: Annotated[str, "reason"] = ""


@dataclass(frozen=True)
class AlarmEvent:
    """One line of the alarm history. The same inputs always give the same `id`."""

    TAG: ClassVar[str] = "AlarmEvent"
    time_ns: Annotated[int, "time_ns"]
    rule: Annotated[str, "rule"]
    level: Annotated[Level, "level"]
    event: Annotated[Transition, "event"]
    subject: Annotated[str, "subject"]
    message: Annotated[str, "message"]
    id: Annotated[str, "id"] = ""
    alarm_id: Annotated[str, "alarm_id"] = ""  # the `id` of the event that raised this alarm
    operator: Annotated[str, "operator"] = ""
    shelved: Annotated[bool, "shelved"] = False  # if so, nobody is notified
    late: Annotated[bool, "late"] = False  # whether it belongs to an alarm that only hindsight found
    # Whether it is a notice of arming that another rule has already given, for an outage of the whole site.
    is_repeat: Annotated[bool, "is_repeat"] = False


@dataclass(frozen=True)
class ActiveAlarm:
    """An alarm that stands, or that has cleared and is still shelved or unacknowledged. A rule has one."""

    rule: str
    level: Level
    subject: str
    message: str  # with its worst value so far
    raised_ns: int
    alarm_id: str
    event_id: str  # of its latest announcement
    acknowledged: bool
    acknowledged_by: str
    shelved_until_ns: int | None
    stale: bool  # the data behind it is missing, so it cannot clear
    cleared_ns: int | None = None
    late: bool = False

    @property
    def stands(self) -> bool:
        return self.cleared_ns is None


@dataclass(frozen=True)
class OperatorAction:
    """What an operator does to an alarm. With an `event_id`, it is ignored once the alarm is worse."""

    TAG: ClassVar[str] = "OperatorAction"
    action: Annotated[Literal["acknowledge", "shelve", "unshelve"], "action"]
    rule: Annotated[str, "rule"]
    operator: Annotated[str, "operator"] = ""
    note: Annotated[str, "note"] = ""
    duration_s: Annotated[float, "duration_s"] = 3600.0  # of a shelf
    event_id: Annotated[str | None, "event_id"] = None

    def __post_init__(self) -> None:
        if self.action not in ("acknowledge", "shelve", "unshelve"):
            raise ValueError(f"there is no action '{self.action}'. Use acknowledge, shelve or unshelve")
        if not 0 < self.duration_s <= LONGEST_SHELF_S:
            raise ValueError(f"a shelf must last more than 0 s and at most {LONGEST_SHELF_S} s (7 days)")


@dataclass(frozen=True)
class Condition:
    """A problem that only the program around the monitor can detect. With no level, it has ended."""

    TAG: ClassVar[str] = "Condition"
    time_ns: Annotated[int, "time_ns"]
    rule: Annotated[ConditionName, "rule"]
    subject: Annotated[str, "subject"]
    level: Annotated[Level | None, "level"]
    message: Annotated[str, "message"]
    unarmed_reason: Annotated[str, "unarmed_reason"] = ""  # why the problem could not be detected now


@dataclass(frozen=True)
class Capture:
    """A period whose raw data is worth keeping. It comes twice: when it opens, and with its end."""

    TAG: ClassVar[str] = "Capture"
    id: Annotated[str, "id"]  # safe as a file name
    start_ns: Annotated[int, "start_ns"]
    end_ns: Annotated[int | None, "end_ns"]
    reason: Annotated[str, "reason"]  # the names of the rules behind it, or "storm"


@dataclass(frozen=True)
class Results:
    """Each series is in time order. Different quantities or delays come in different `Estimates`."""

    TAG: ClassVar[str] = "Results"
    outputs: Annotated[tuple[Estimates, ...], "estimates"] = ()
    alarms: Annotated[tuple[AlarmEvent, ...], "alarms"] = ()
    wind: Annotated[tuple[Wind, ...], "wind"] = ()
    health: Annotated[tuple[SensorHealth, ...], "health"] = ()  # only the changes
    statistics: Annotated[tuple[Statistics, ...], "statistics"] = ()
    captures: Annotated[tuple[Capture, ...], "captures"] = ()
    indicators: Annotated[tuple[Indicator, ...], "indicators"] = ()

    @property
    def estimates(self) -> tuple[Estimates, ...]:
        """Those of `outputs` that are displacements."""
        return tuple(estimates for estimates in self.outputs if estimates.quantity == DISPLACEMENT)
