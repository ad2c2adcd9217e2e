"""The `[[alarm]]` and `[capture]` tables of the site file.

Every subclass of `Rule` in this module that has a `kind` can be used in a site file.
"""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self, Union, get_args

from pydantic import (
    AliasChoices,
    BeforeValidator,
    Discriminator,
    Field,
    GetPydanticSchema,
    Tag,
    model_validator,
)

from models.outputs import DISPLACEMENT, Quantity
from streams.units import (
    ACCELERATION,
    FORCE,
    LENGTH,
    SPEED,
    STRAIN,
    Dimension,
    known_units,
    to_si,
    weather_scale,
)
from twin.assessments import DYNAMIC_AMPLIFICATION, VEHICLE_SPEED, VEHICLE_WEIGHT
from twin.config.base import Name, Position, Settings
from twin.config.indicators import INDICATOR_KINDS
from twin.config.notify import Recipient, check_recipients
from twin.config.outputs import OUTPUT_KINDS
from twin.config.sensors import Channel
from twin.config.site_tables import SiteTables
from twin.results import LEVELS, ConditionName, Series

MOST_RULES = 200
STORM = ""  # The name of the rule that only opens captures in a storm. No user's rule can have it.

_LONGEST_S = 30 * 86_400
_ANGLE = Dimension("angle", {"deg": math.pi / 180, "°": math.pi / 180, "rad": 1.0, "mrad": 1e-3})
_TIME = Dimension("time", {"s": 1.0, "min": 60.0, "h": 3600.0})
_RATE_TIMES_S = {**_TIME.units, "day": 86_400.0, "week": 7 * 86_400.0, "year": 365.25 * 86_400.0}


def _as_list(setting: object) -> object:
    return [setting] if isinstance(setting, str) else setting


def _normalised(text: object) -> object:
    return text.strip().lower().replace("_", "-").replace(" ", "-") if isinstance(text, str) else text


Names = Annotated[tuple[Name, ...], BeforeValidator(_as_list), Field(min_length=1)]
Axis = Annotated[Literal["x", "y", "z"], BeforeValidator(_normalised)]
Axes = Annotated[tuple[Axis, ...], BeforeValidator(_as_list), Field(min_length=1)]
Limit = Annotated[float, Field(gt=0)]
Delay = Annotated[float, Field(ge=0, le=_LONGEST_S)]
Window = Annotated[float, Field(ge=1, le=_LONGEST_S)]
Confidence = Annotated[float, Field(ge=0.5, le=0.9999)]


class EstimatedSite(SiteTables, Protocol):
    """What a rule may ask of a `Site`, which cannot be imported here because it holds the rules."""

    @property
    def reported(self) -> Mapping[Quantity, Sequence[Series]]: ...

    @property
    def structure(self) -> object: ...

    @property
    def indicators(self) -> Mapping[Quantity, Sequence[Series]]: ...

    @property
    def positions_m(self) -> Mapping[str, Position]: ...

    @property
    def position_channels(self) -> Sequence[Channel]: ...

    @property
    def acceleration_channels(self) -> Sequence[Channel]: ...

    @property
    def wind_channels(self) -> Sequence[Channel]: ...


class Rule(Settings):
    """The keys that every `[[alarm]]` has. Rules that share a name make one alarm."""

    dimension: ClassVar[Dimension]  # of the limits

    name: Name
    """By default its kind. Rules that share a name make one alarm."""
    unit: str
    """The unit of the limits."""
    notice: Limit | None = None
    """The lowest limit. Give at least one of the three."""
    warning: Limit | None = None
    """The middle limit."""
    critical: Limit | None = None
    """The highest limit."""
    source: Annotated[str, Field(max_length=500)] = ""
    """A note of where the limits come from."""
    hysteresis: float = Field(default=0.1, ge=0, le=0.9)
    """The share by which the value must fall below a limit again."""
    on_delay_s: Delay = 0.0
    """How long the value must stay above a limit to raise the alarm."""
    off_delay_s: Delay = 600.0
    """How long it must stay below to clear the alarm."""
    capture: bool = True
    """Whether the raw data around the alarm is kept."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = [limit for level in LEVELS if (limit := getattr(self, level)) is not None]
        if not given:
            raise ValueError("there is no limit. Give at least one of notice, warning and critical")
        if given != sorted(set(given)):
            raise ValueError("the limits must rise from notice to warning to critical")
        self.unit_si  # noqa: B018 - It refuses an unknown unit.
        return self

    @property
    def unit_si(self) -> float:
        """The size of the rule's `unit` in SI units."""
        size = to_si(self.unit, self.dimension)
        if size is None:
            raise _unknown_unit(self.unit, self.dimension.name, known_units(self.dimension))
        return size

    @property
    def limits(self) -> list[float]:
        """The limit of each level in SI units, which is infinite for a level that the rule does not use."""
        return [(getattr(self, level) or math.inf) * self.unit_si for level in LEVELS]

    def format(self, value: float, digits: int = 3) -> str:
        """Writes an SI value in the rule's own unit."""
        rounded = float(f"{value / self.unit_si:.{digits}g}")
        return f"{rounded:g} {self.unit}"

    def targets(self, site: EstimatedSite) -> list[Series] | list[Channel]:
        """The series or channels that the rule applies to. A ValueError says what the site lacks."""
        raise NotImplementedError


class QuantityLimit(Rule):
    """The keys of the rules whose `kind` is the name of a quantity. A saved state depends on their order."""

    kind: str
    """What the limits apply to."""
    points: Names = ("*",)
    """The points to watch."""
    axes: Names | None = Field(default=None, validation_alias=AliasChoices("axes", "components"))
    """The axes, or `components`, to watch; by default all."""
    direction: Literal["both", "positive", "negative"] = "both"
    """`"positive"` or `"negative"` watches one side only."""

    @property
    def quantity(self) -> Quantity:
        raise NotImplementedError

    @property
    def unit_si(self) -> float:
        return _size_of_unit(self.unit, self.quantity)

    def targets(self, site: EstimatedSite) -> list[Series]:
        reported = {**site.reported, **site.indicators}.get(self.quantity, ())
        components = list(dict.fromkeys(series.axis for series in reported))
        if reported and (unknown := set(self.axes or ()) - set(components)):
            raise ValueError(
                f"{self.quantity.label} has no component '{min(unknown)}'. Use {', '.join(components)}"
            )
        candidates = [series for series in reported if series.axis in (self.axes or components)]
        return _at_points(self.points, candidates, f"point whose {self.quantity.label} is estimated")


class OutputLimit(QuantityLimit):
    """Limits on the estimates of one quantity of `OUTPUT_KINDS`."""

    part: Literal["total", "load", "dynamic"] = "total"
    """`"dynamic"` measures from the last minute's mean. With a model, `"load"` leaves thermal movement out of
    a displacement."""
    confidence: Confidence = 0.95
    """How sure it must be that a limit is passed. At 0.5 the value alone decides."""

    @property
    def quantity(self) -> Quantity:
        return _by_kind(OUTPUT_KINDS)[self.kind]

    def targets(self, site: EstimatedSite) -> list[Series]:
        if self.part == "load":
            raise ValueError('only a displacement has part = "load". Use total or dynamic')
        return super().targets(site)


class IndicatorLimit(QuantityLimit):
    """Limits on one quantity of `INDICATOR_KINDS`. A value stands until the next, for at most `valid_s`."""

    confidence: Confidence = 0.95
    valid_s: Window = 7200.0
    """How long a value stands if no other follows."""
    capture: bool = False

    @property
    def quantity(self) -> Quantity:
        return _by_kind(INDICATOR_KINDS)[self.kind]


class CrossingLimit(Rule):
    """Limits on each vehicle or train."""

    kind: Literal["overload", "vehicle-speed", "dynamic-amplification"]
    confidence: Confidence = 0.95

    @property
    def quantity(self) -> Quantity:
        return _by_kind([VEHICLE_WEIGHT, VEHICLE_SPEED, DYNAMIC_AMPLIFICATION])[self.kind]

    @property
    def unit_si(self) -> float:
        return _size_of_unit(self.unit, self.quantity)

    def targets(self, site: EstimatedSite) -> list[Series]:
        if self.quantity not in site.indicators:
            raise ValueError("the site lists no crossings. They need strain gauges; see [crossings]")
        return list(site.indicators[self.quantity])


class Displacement(OutputLimit):
    """The `OutputLimit` of displacement, whose components are always the bridge's axes."""

    dimension = LENGTH
    kind: Literal["displacement"] = "displacement"
    axes: Axes = ("x", "y", "z")

    @property
    def unit_si(self) -> float:
        return super(QuantityLimit, self).unit_si

    def targets(self, site: EstimatedSite) -> list[Series]:
        if self.part == "load" and not site.structure:
            raise ValueError('part = "load" needs a [structure]. Add one, or use total or dynamic')
        candidates = [series for series in site.reported.get(DISPLACEMENT, ()) if series.axis in self.axes]
        return _at_points(self.points, candidates, f"point that is estimated in {' or '.join(self.axes)}")


class Twist(Rule):
    """Limits on the rotation of the deck between pairs of points on its two edges."""

    dimension = _ANGLE
    kind: Literal["twist"] = "twist"
    pairs: tuple[tuple[Name, Name], ...] = Field(min_length=1)
    """Points on the deck's two edges, such as `[["left", "right"]]`."""
    width_m: Limit | None = None
    """The distance between them; by default from their places."""
    part: Literal["total", "dynamic"] = "total"
    confidence: Confidence = 0.95

    def targets(self, site: EstimatedSite) -> list[Series]:
        """The vertical displacements of both points of each pair in turn."""
        edges = [Series(point, "z") for pair in self.pairs for point in pair]
        if unknown := set(edges) - set(site.reported.get(DISPLACEMENT, ())):
            raise ValueError(f"no point '{min(unknown).point}' is estimated in z. Name one that is")
        self.widths_m(site)  # It refuses a pair whose width is unknown.
        return edges

    def widths_m(self, site: EstimatedSite) -> list[float]:
        """The horizontal distance between the points of each pair."""
        widths_m, positions_m = [], site.positions_m
        for first, second in self.pairs:
            are_placed = first in positions_m and second in positions_m
            distance_m = math.dist(positions_m[first][:2], positions_m[second][:2]) if are_placed else 0.0
            if first == second or not (self.width_m or distance_m):
                raise ValueError(
                    f"'{first}' and '{second}' must be two points a known way apart. Give width_m"
                )
            widths_m.append(self.width_m or distance_m)
        return widths_m


class Gap(Rule):
    """Limits on the gap between what position sensors measure and what the BNN expects."""

    dimension = LENGTH
    kind: Literal["gap"] = "gap"
    points: Names = ("*",)
    axes: Axes = ("x", "y", "z")
    window_s: Window = 600.0
    """The length of the moving window."""
    confidence: Confidence = 0.95
    on_delay_s: Delay = 3600.0
    off_delay_s: Delay = 3600.0

    def targets(self, site: EstimatedSite) -> list[Channel]:
        channels = [channel for channel in site.position_channels if channel.component in self.axes]
        description = f"point with a gnss or displacement sensor in {' or '.join(self.axes)}"
        points = _matching(self.points, (channel.point or "" for channel in channels), description)
        return [channel for channel in channels if channel.point in points]


class WindSpeed(Rule):
    dimension = SPEED
    kind: Literal["gust", "mean-wind"]
    sensors: Names = ("*",)
    """The sensors to watch."""

    def targets(self, site: EstimatedSite) -> list[Channel]:
        return _of_sensors(self.sensors, site.wind_channels, ("x", "y"), "anemometer")


class AccelerationRule(Rule):
    """The keys that all rules on accelerometers' readings have."""

    dimension = ACCELERATION
    sensors: Names = ("*",)
    axes: Axes

    def targets(self, site: EstimatedSite) -> list[Channel]:
        return _of_sensors(self.sensors, site.acceleration_channels, self.axes, "accelerometer")


class RmsAcceleration(AccelerationRule):
    kind: Literal["rms-acceleration"] = "rms-acceleration"
    axes: Axes = ("x", "y", "z")
    window_s: Window = 600.0


class Vortex(AccelerationRule):
    kind: Literal["vortex"] = "vortex"
    axes: Axes = ("z",)
    purity: float = Field(default=0.8, gt=0, lt=1)
    """The share of the power that one tone must hold."""
    strongest_wind_m_s: Limit | None = None
    """Above this mean wind no tone counts."""
    on_delay_s: Delay = 60.0


class Earthquake(AccelerationRule):
    kind: Literal["earthquake"] = "earthquake"
    axes: Axes = ("x", "y")
    suddenness: float = Field(default=3.0, ge=1)
    """How many times stronger than in the ten minutes before the shaking must be."""
    agreeing: int = Field(default=2, ge=1)
    """How many sensors must reach the limit together."""


class ChannelRule(Rule):
    """The keys of the rules on any channel. It applies to its sensors' channels that can have its unit."""

    sensors: Names
    axes: Names | None = Field(default=None, validation_alias=AliasChoices("axes", "components"))
    direction: Literal["both", "positive", "negative"] = "both"

    @property
    def unit_si(self) -> float:
        """The limits stay in the rule's unit. "kn" may be a force or a speed."""
        return 1.0

    @property
    def reading_unit(self) -> str:
        return self.unit

    def size_of_unit(self, channel: Channel) -> float | None:
        """The size of `reading_unit` in the channel's SI unit, or None if it is no unit of that."""
        if dimension := channel.traits.dimension:
            return to_si(self.reading_unit, dimension)
        quantity = "temperature" if channel.traits.is_temperature else channel.component
        gain, zero = weather_scale(quantity, self.reading_unit) or (None, 0)
        return None if zero else gain

    def targets(self, site: EstimatedSite) -> list[Channel]:
        measured = [
            one
            for one in site.channels
            if one.is_measurement and one.component in (self.axes or [one.component])
        ]
        description = f"sensor in {' or '.join(self.axes)}" if self.axes else "sensor"
        fitting = [channel for channel in measured if self.size_of_unit(channel)]
        for pattern in self.sensors:
            named = _matching((pattern,), (channel.sensor for channel in measured), description)
            if named.isdisjoint(channel.sensor for channel in fitting):
                units = dict.fromkeys(one.display[0] for one in measured if one.sensor in named)
                raise _unknown_unit(self.reading_unit, f"what '{min(named)}' reads", units)
        sensors = _matching(self.sensors, (channel.sensor for channel in fitting), description)
        return [channel for channel in fitting if channel.sensor in sensors]


class Reading(ChannelRule):
    """Limits on how far a reading, or its mean over a window, lies from `reference`."""

    kind: Literal["reading"] = "reading"
    reference: float = 0.0
    """The reading from which the limits are counted."""
    window_s: Window | None = None


class Rate(ChannelRule):
    """Limits on how fast a reading changes. Its `unit` is a reading's over a time, such as mm/day."""

    kind: Literal["rate"] = "rate"
    window_s: Window = 3600.0

    @model_validator(mode="after")
    def _has_a_time(self) -> Self:
        self.per_s  # noqa: B018 - It refuses an unknown time.
        return self

    @property
    def reading_unit(self) -> str:
        return self.unit.rpartition("/")[0]

    @property
    def per_s(self) -> float:
        if (
            not self.reading_unit
            or (per := self.unit.rpartition("/")[2].strip().lower()) not in _RATE_TIMES_S
        ):
            raise ValueError(f"the unit of a rate ends in one of /{', /'.join(_RATE_TIMES_S)}, as in mm/day")
        return _RATE_TIMES_S[per]


class SensorRule(Rule):
    """Limits on how long a sensor has been faulty or silent. They take the place of the on delay."""

    dimension = _TIME
    kind: Literal["sensor-fault", "silent-sensor", "silent-site"]
    sensors: Names = ("*",)
    unit: str = "s"
    off_delay_s: Delay = 60.0
    capture: bool = False

    @model_validator(mode="after")
    def _has_no_other_delay(self) -> Self:
        if self.on_delay_s:
            raise ValueError("the limits of this kind are its delays. Remove on_delay_s")
        if self.kind == "silent-site" and self.sensors != ("*",):
            raise ValueError("silent-site watches all sensors. Remove sensors, or use silent-sensor")
        if any(_LONGEST_S < limit < math.inf for limit in self.limits):
            raise ValueError("a limit may be at most 30 days")
        return self

    def targets(self, site: EstimatedSite) -> list[Channel]:
        sensors = _matching(self.sensors, (sensor.name for sensor in site.sensors), "sensor")
        return [channel for channel in site.channels if channel.sensor in sensors]


class CaptureSettings(Settings):
    before_s: float = Field(default=600.0, ge=0, le=86_400)
    """How much is kept from before the onset."""
    after_s: float = Field(default=300.0, ge=0, le=86_400)
    """How much is kept after the last alarm has cleared."""
    longest_s: float = Field(default=86_400.0, ge=60, le=7 * 86_400)
    """A capture ends this long after its last alarm was raised, escalated or renewed."""
    storm_m_s: Limit = 17.2
    """The ten-minute mean wind that opens a capture. The default is a gale."""

    @property
    def storm_rule(self) -> WindSpeed:
        """The rule that opens a capture in a storm, and raises no alarm."""
        rule = WindSpeed(name="storm", kind="mean-wind", unit="m/s", notice=self.storm_m_s)
        return rule.model_copy(update={"name": STORM})


# These apply to the sensors that no rule of the same kind covers.
DEFAULT_RULES = (
    SensorRule(name="sensor-fault", kind="sensor-fault", warning=30, off_delay_s=300),
    SensorRule(name="silent-sensor", kind="silent-sensor", warning=30),
    SensorRule(name="silent-site", kind="silent-site", critical=30, off_delay_s=10),
)
# It is slow enough to outlast a queue of lorries, a storm and GNSS multipath.
DEFAULT_GAP = Gap(
    name="unexpected-shape",
    unit="mm",
    warning=10,
    window_s=6 * 3600,
    on_delay_s=86_400,
    off_delay_s=6 * 3600,
    capture=False,
)


def _classes_with_a_kind(base: type[Rule]) -> Iterator[type[Rule]]:
    for subclass in base.__subclasses__():
        if "kind" in subclass.model_fields and subclass is not QuantityLimit:
            yield subclass
        yield from _classes_with_a_kind(subclass)


RULE_CLASSES = tuple(_classes_with_a_kind(Rule))
_CLASS_OF_KIND = {
    kind: rule_class
    for rule_class in RULE_CLASSES
    for kind in get_args(rule_class.model_fields["kind"].annotation)
}


def _by_kind(quantities: Iterable[Quantity]) -> dict[str, Quantity]:
    """The quantities by the `kind` of their rules."""
    return {"overload" if one == VEHICLE_WEIGHT else one.name.replace("_", "-"): one for one in quantities}


def _with_kind_and_name(table: object) -> object:
    if not isinstance(table, dict):
        return table
    kinds = list(dict.fromkeys([*_CLASS_OF_KIND, *_by_kind([*OUTPUT_KINDS, *INDICATOR_KINDS])]))
    if (kind := _normalised(table.get("kind"))) not in kinds:
        problem = f"there is no kind '{table['kind']}'" if "kind" in table else "kind is missing"
        raise ValueError(f"{problem}. Use one of {', '.join(kinds)}")
    return {"name": kind} | table | {"kind": kind}


def _class_name(rule: object) -> str:
    """The name of the class for a rule, or for the table of one."""
    kind = rule["kind"] if isinstance(rule, dict) else getattr(rule, "kind", None)
    return _CLASS_OF_KIND.get(
        kind, IndicatorLimit if kind in _by_kind(INDICATOR_KINDS) else OutputLimit
    ).__name__


_TAGGED_CLASSES = tuple(Annotated[rule_class, Tag(rule_class.__name__)] for rule_class in RULE_CLASSES)
_ANY_RULE: Any = Annotated[Union[_TAGGED_CLASSES], Discriminator(_class_name)]  # noqa: UP007

# The type of one `[[alarm]]` table: whichever subclass of `Rule` its `kind` names.
AlarmRule = Annotated[
    Rule,
    GetPydanticSchema(lambda _, handler: handler.generate_schema(_ANY_RULE)),
    BeforeValidator(_with_kind_and_name),
]


class SiteWithAlarms(EstimatedSite, Protocol):
    @property
    def alarms(self) -> Sequence[Rule]: ...

    @property
    def recipients(self) -> tuple[Recipient, ...]: ...


def gap_rules(site: SiteWithAlarms) -> list[Gap]:
    """The site's own gap rules, or else the default. Without any, a slow sag would raise no alarm."""
    own = [rule for rule in site.alarms if isinstance(rule, Gap)]
    return own or ([DEFAULT_GAP] if site.position_channels else [])


def all_rules(site: SiteWithAlarms) -> list[Rule]:
    """The site's own rules and the defaults. Its own gap rules are listed twice."""
    return [*site.alarms, *DEFAULT_RULES, *gap_rules(site)]


def alarm_names(site: SiteWithAlarms) -> list[str]:
    """The names of all alarms that the site can have, including those of the service itself."""
    return list(dict.fromkeys([*(rule.name for rule in all_rules(site)), *get_args(ConditionName)]))


def check_alarms(site: SiteWithAlarms) -> None:
    """Refuses a rule that applies to nothing, or a recipient of no rule. Either would look like safety."""
    for rule in site.alarms:
        try:
            rule.targets(site)
        except ValueError as error:
            raise ValueError(f"alarm '{rule.name}': {error}") from None
    check_recipients(site.recipients, set(alarm_names(site)))


def _size_of_unit(unit: str, quantity: Quantity) -> float:
    """A rule takes the quantity's SI and display units, and the others of a dimension that has a table."""
    own_units = {quantity.unit: 1.0, quantity.display_unit: 1 / quantity.display_scale}
    for own, size in own_units.items():
        if _with_plain_micro(own) == _with_plain_micro(unit):  # Case matters, as in mPa and MPa.
            return size
    for dimension in (LENGTH, SPEED, ACCELERATION, STRAIN, FORCE, _ANGLE):
        if to_si(quantity.unit, dimension) == 1 and (other_size := to_si(unit, dimension)):
            return other_size
    raise _unknown_unit(unit, quantity.label, own_units)


def _unknown_unit(unit: str, of: str, known: Iterable[str]) -> ValueError:
    return ValueError(f"'{unit}' is no unit of {of}. Use one of {', '.join(known)}")


def _with_plain_micro(unit: str) -> str:
    return unicodedata.normalize("NFKC", unit).replace("μ", "u")


def _at_points(patterns: Names, candidates: list[Series], description: str) -> list[Series]:
    points = _matching(patterns, (series.point for series in candidates), description)
    return [series for series in candidates if series.point in points]


def _of_sensors(
    patterns: Names, channels: Iterable[Channel], axes: Sequence[str], kind: str
) -> list[Channel]:
    candidates = [channel for channel in channels if channel.component in axes]
    sensors = _matching(
        patterns, (channel.sensor for channel in candidates), f"{kind} in {' or '.join(axes)}"
    )
    return [channel for channel in candidates if channel.sensor in sensors]


def _matching(patterns: Names, names: Iterable[str], description: str) -> set[str]:
    """The names that match any pattern. A pattern that matches none is a ValueError."""
    known, matched = set(names), set()
    for pattern in patterns:
        matches = {pattern} if pattern in known else {name for name in known if fnmatchcase(name, pattern)}
        if not known:
            raise ValueError(f"the site has no {description}. Add one, or remove the rule")
        if not matches:
            raise ValueError(
                f"the site has no {description} named {pattern!r}. Use a name such as '{min(known)}'"
            )
        matched |= matches
    return matched
