"""A site: what `site.toml` says about one bridge."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field, PrivateAttr, model_validator

from fem.loads.settings import Traffic
from fem.structure.strengths import Strengths
from models.outputs import DISPLACEMENT, Output, Quantity
from models.predictors.runtime import Device
from models.statespace.priors import DEFAULT_PRIORS, Priors
from streams.readers import ReadOptions
from twin.config.alarm_rules import MOST_RULES, AlarmRule, CaptureSettings, check_alarms
from twin.config.base import Name, Position, Settings, first_repeated, optional, require_distinct
from twin.config.bearings import DEFAULT_STICKING_RULE, Bearing, check_bearings
from twin.config.cables import DEFAULT_LOSS_RULE, Cable, ModelledCable, check_cables, modelled_cables
from twin.config.channels import Channel
from twin.config.crossings import CrossingSettings
from twin.config.details import NORMAL, STRESS, Detail, check_details
from twin.config.indicators import INDICATOR_KINDS
from twin.config.influx import Influx
from twin.config.modes import MOST_MEASURED_MODES, MeasuredMode, UpdateSettings, check_modes
from twin.config.notify import MOST_RECIPIENTS, Recipient
from twin.config.outputs import OUTPUT_KINDS
from twin.config.places import Place
from twin.config.report import ReportSettings
from twin.config.retraining import RetrainSettings
from twin.config.rules.estimates import Twist
from twin.config.rules.matching import unwatched
from twin.config.sensor_kinds import SENSOR_KINDS, SensorKind
from twin.config.sensors import Sensor
from twin.config.site_tables import Point
from twin.config.sources import Source, check_sources
from twin.config.store import Retention
from twin.config.structure import Structure
from twin.config.tracking import TrackingSettings
from twin.results import Series

REFERENCE_TEMPERATURE_C = 15.0
_MOST_SENSORS, _MOST_SOURCES = 2000, 200


class EstimateSettings(Settings):
    """The `[estimate]` table."""

    rate_hz: float | None = Field(default=None, ge=1 / 3600, le=200)
    """Estimates a second. By default it follows the model's modes; without a model it is 10, or the data's
    rate if slower."""
    lowest_hz: float = Field(default=0.07, ge=0.01, le=10)
    """The lowest frequency that an accelerometer alone gives."""
    lateness_s: float = Field(default=1.0, ge=0, le=600)
    """How long the live service waits for samples that come out of order."""
    zero_temperature_c: float = REFERENCE_TEMPERATURE_C
    """The temperature at which displacement is zero; `twin zero` sets it."""
    cable_forces: bool = optional(False)
    """Whether to estimate the force of every stay or hanger that a builder has made."""
    device: Device = Field(default="auto", exclude=True)
    """Where the networks train and run: `"cpu"`, `"cuda"`, or `"auto"` for CUDA if it works."""


class Site(Settings):
    """A validated site file. `load_site` reads one."""

    name: Name
    """The site's name in reports, on the page and in a fleet."""
    timezone: str = "UTC"
    """The zone of time stamps that state none, such as `"Europe/Berlin"`."""
    bearing_deg: float | None = None
    """The compass bearing of the x axis, for sensors that give compass directions."""
    estimate: EstimateSettings = EstimateSettings()
    files: ReadOptions = ReadOptions()
    structure: Structure | None = None
    traffic: Traffic | None = None
    priors: Priors = DEFAULT_PRIORS
    strengths: Strengths = Strengths()
    points: tuple[Point, ...] = Field(default=(), alias="point", max_length=_MOST_SENSORS)
    sensors: tuple[Sensor, ...] = Field(alias="sensor", min_length=1, max_length=_MOST_SENSORS)
    cables: tuple[Cable, ...] = optional((), alias="cable", max_length=_MOST_SENSORS)
    bearings: tuple[Bearing, ...] = optional((), alias="bearing", max_length=_MOST_SENSORS)
    details: tuple[Detail, ...] = optional((), alias="detail", max_length=_MOST_SENSORS)
    crossings: CrossingSettings = optional(CrossingSettings())
    modes: tuple[MeasuredMode, ...] = Field(default=(), alias="mode", max_length=MOST_MEASURED_MODES)
    update: UpdateSettings = UpdateSettings()
    alarms: tuple[AlarmRule, ...] = Field(default=(), alias="alarm", max_length=MOST_RULES)
    recipients: tuple[Recipient, ...] = Field(default=(), alias="notify", max_length=MOST_RECIPIENTS)
    capture: CaptureSettings = CaptureSettings()
    # Left out of dumps, and so of the monitor's fingerprint: a new broker need not restart the filters.
    sources: tuple[Source, ...] = Field(default=(), alias="source", max_length=_MOST_SOURCES, exclude=True)
    store: Retention = Field(default=Retention(), exclude=True)
    influx: Influx | None = Field(default=None, exclude=True)
    retrain: RetrainSettings = Field(default=RetrainSettings(), exclude=True)
    tracking: TrackingSettings = Field(default=TrackingSettings(), exclude=True)
    report: ReportSettings = Field(default=ReportSettings(), exclude=True)
    _folder: Path = PrivateAttr(Path())
    NEEDS_ESTIMATES: ClassVar[bool] = True

    @model_validator(mode="before")
    @classmethod
    def _files_take_the_timezone(cls, table: dict[str, Any]) -> dict[str, Any]:
        files = table.get("files", {})
        if not isinstance(files, dict):
            return table
        return table | {"files": {"timezone": table.get("timezone", "UTC")} | files}

    @model_validator(mode="before")
    @classmethod
    def _cables_and_bearings_are_watched(cls, table: dict[str, Any]) -> dict[str, Any]:
        """Adds the default rule for those that no rule of its kind in the site file watches."""

        def tables(key: str) -> list[dict[str, Any]]:
            listed = table.get(key)
            return (
                [one for one in listed if isinstance(one, dict)] if isinstance(listed, list | tuple) else []
            )

        defaults = []
        for key, rule in (("cable", DEFAULT_LOSS_RULE), ("bearing", DEFAULT_STICKING_RULE)):
            names = [str(one.get("name")).strip() for one in tables(key) if one.get("sensor")]
            if left := unwatched(names, str(rule["kind"]), tables("alarm")):
                defaults.append(rule if left == names else rule | {"points": left})
        own = table.get("alarm", ())
        return table | {"alarm": [*own, *defaults]} if defaults and isinstance(own, list | tuple) else table

    def model_post_init(self, context: Path | None, /) -> None:
        self._folder = context or Path()

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_names()
        check_cables(self.cables, self.sensors)
        check_bearings(self)
        check_details(self, self.places, has_model=bool(self.structure))
        self.crossings.check(self.strain_channels)
        self.modelled_cables  # noqa: B018 - It refuses a cable that the model cannot give.
        self._check_compass_bearing()
        if self.structure:
            self._check_places()
        elif self.traffic:
            raise ValueError("[traffic] is what a model is loaded with, so it needs a [structure]")
        elif self.priors != DEFAULT_PRIORS:
            raise ValueError("[priors] are those of the filter with a model, so they need a [structure]")
        if self.NEEDS_ESTIMATES:
            self._check_something_is_estimated()
        shape_channels = self._channels_where(lambda kind: kind.is_motion or kind.is_strain)
        check_modes(self.modes, [channel.name for channel in shape_channels])
        check_alarms(self)
        self.retrain.check([sensor.name for sensor in self.sensors])
        check_sources(self.sources, self.sensors)
        return self

    def _check_names(self) -> None:
        for plural in ("sensors", "points", "cables", "bearings", "details"):
            require_distinct((table.name for table in getattr(self, plural)), plural)
        columns = (
            f"{column}\n{sensor.file}".casefold()
            for sensor in self.sensors
            for key, column in sensor.columns.items()
            if key not in sensor.auxiliary_keys
        )
        if name := first_repeated(columns):
            raise ValueError(
                f"the column '{name.splitlines()[0]}' is used twice. If it stands in several files, "
                'say which each sensor reads, such as file = "midspan*.csv"'
            )

    def _check_something_is_estimated(self) -> None:
        if self.structure and not (self.displacement_series and self.filter_channels):
            raise ValueError(
                "there is nothing to estimate. A [structure] needs a [[point]], and a sensor of its response"
            )
        if all(sensor.traits.is_wind or sensor.traits.is_weather for sensor in self.sensors):
            raise ValueError(
                "there is nothing to estimate. Add a sensor on the bridge, such as an accelerometer"
            )

    def _check_compass_bearing(self) -> None:
        """Compass directions need the bridge's bearing wherever they meet a model or the bridge's axes."""
        points_in_bridge_axes = {
            sensor.point
            for sensor in self.sensors
            if sensor.traits.is_motion and not sensor.is_turned and {"x", "y"} & set(sensor.components)
        }
        for sensor in (sensor for sensor in self.sensors if sensor.is_turned):
            compared = self.structure or (sensor.traits.is_motion and sensor.point in points_in_bridge_axes)
            if self.bearing_deg is None and compared:
                raise ValueError(
                    f"sensor '{sensor.name}' gives compass directions, so the site needs bearing_deg "
                    "at the top of the file: the compass bearing of the x axis"
                )
            if sensor.zero_bearing_deg not in (None, self.bearing_deg or 0.0):
                raise ValueError(
                    f"bearing_deg has changed since the zero of sensor '{sensor.name}' was set. "
                    "Remove its zero and zero_bearing_deg, and run: twin zero"
                )

    def _check_places(self) -> None:
        for sensor in self.sensors:
            if sensor.traits.feeds_filter and sensor.place not in self.places:
                raise ValueError(
                    f"sensor '{sensor.name}' has no position on the structure. "
                    "Give it at = [x, y, z], or a point that a [[point]] table places"
                )

    @property
    def folder(self) -> Path:
        return self._folder

    @property
    def path(self) -> Path:
        return self._folder / "site.toml"

    @cached_property
    def channels(self) -> tuple[Channel, ...]:
        """The channels of all sensors. Every selection of channels below keeps this order."""
        return tuple(channel for sensor in self.sensors for channel in sensor.channels)

    @property
    def measured_channels(self) -> list[Channel]:
        """All channels but those that carry the quality of a GNSS fix."""
        return [channel for channel in self.channels if channel.is_measurement]

    @property
    def filter_channels(self) -> list[Channel]:
        """The channels that observe the structure, and so feed the Kalman filter."""
        return self._channels_where(lambda kind: kind.feeds_filter)

    @property
    def position_channels(self) -> list[Channel]:
        """The channels that read displacement directly."""
        return self._channels_where(lambda kind: kind.is_position)

    @property
    def acceleration_channels(self) -> list[Channel]:
        return self._channels_where(lambda kind: kind.is_acceleration)

    @property
    def motion_channels(self) -> list[Channel]:
        """The channels that read the displacement or the acceleration of a point."""
        return self._channels_where(lambda kind: kind.is_motion)

    @property
    def strain_channels(self) -> list[Channel]:
        return self._channels_where(lambda kind: kind.is_strain)

    @property
    def quasi_static_channels(self) -> list[Channel]:
        """The channels that sense the steady part of the response: all in the filter but accelerometers."""
        return self._channels_where(lambda kind: kind.is_quasi_static)

    @property
    def zeroed_channels(self) -> list[Channel]:
        """The channels whose zero `twin zero` sets."""
        return self._channels_where(lambda kind: kind.needs_zero)

    @property
    def warming_channels(self) -> list[Channel]:
        """The structural thermometers that say which part of the structure they read."""
        return [channel for channel in self.channels if channel.model.warming]

    @property
    def wind_channels(self) -> list[Channel]:
        return self._channels_where(lambda kind: kind.is_wind)

    @property
    def environment_channels(self) -> list[Channel]:
        """The channels of anemometers and weather stations."""
        return self._channels_where(lambda kind: kind.is_wind or kind.is_weather)

    def channels_of(self, *kinds: str) -> list[Channel]:
        """The channels of the kinds with these names."""
        return [channel for channel in self.channels if channel.kind in kinds]

    def positions_at(self, series: Series) -> list[Channel]:
        """The channels that read a series' displacement, the most precise first."""
        return _at(series, self.position_channels)

    def accelerations_at(self, series: Series) -> list[Channel]:
        """The channels that read a series' acceleration, the most precise first."""
        return _at(series, self.acceleration_channels)

    def _channels_where(self, has_property: Callable[[SensorKind], bool]) -> list[Channel]:
        kinds = {name for name, kind in SENSOR_KINDS.items() if has_property(kind)}
        return [channel for channel in self.channels if channel.kind in kinds]

    @cached_property
    def places(self) -> dict[str, Place]:
        """Where each point, and each sensor with a place of its own, is on the structure."""
        own = {sensor.place: sensor.at for sensor in self.sensors if sensor.at}
        return {point.name: point.at for point in self.points} | own

    @cached_property
    def modelled_cables(self) -> list[ModelledCable]:
        """The cables whose force the FE model gives."""
        return modelled_cables(self.cables, self.structure, self.estimate.cable_forces)

    @cached_property
    def positions_m(self) -> dict[str, Position]:
        """The coordinates of the places that the site file gives by coordinates."""
        return {name: place for name, place in self.places.items() if isinstance(place, tuple)}

    def with_zeros_known(self) -> "Site":
        """The site as simulation sees it, where every reading is already relative to its zero."""
        table = self.model_dump(by_alias=True)
        for sensor in table["sensor"]:
            sensor["zero"] = 0.0 if SENSOR_KINDS[sensor["kind"]].needs_zero else None
            sensor["zero_bearing_deg"] = None
            sensor.pop("calibration", None)
            if "zero_temperature_c" in sensor:
                sensor["zero_temperature_c"] = REFERENCE_TEMPERATURE_C
        return Site.model_validate(table, context=self.folder)

    @cached_property
    def outputs(self) -> dict[Quantity, tuple[Output, ...]]:
        """What an FE model of the site estimates, by quantity. A quantity with no outputs is left out."""
        listed = {quantity: tuple(outputs_of(self)) for quantity, outputs_of in OUTPUT_KINDS.items()}
        return {quantity: outputs for quantity, outputs in listed.items() if outputs}

    @cached_property
    def twist_widths_m(self) -> dict[tuple[str, str], float]:
        """The width of each pair of points that a twist rule names. `check_alarms` refuses a bad pair."""
        widths_m: dict[tuple[str, str], float] = {}
        for rule in self.alarms:
            if isinstance(rule, Twist):
                with suppress(ValueError):
                    for pair, width_m in zip(rule.pairs, rule.widths_m(self), strict=True):
                        widths_m.setdefault(pair, width_m)
        return widths_m

    @cached_property
    def reported_channels(self) -> dict[Quantity, list[Channel]]:
        """Without a model, the gauges whose readings are reported as they come, by their quantity."""
        by_quantity: dict[Quantity, list[Channel]] = {}
        for channel in () if self.structure else self.channels:
            if quantity := channel.traits.quantity:
                by_quantity.setdefault(quantity, []).append(channel)
        return by_quantity

    @cached_property
    def reported(self) -> dict[Quantity, tuple[Series, ...]]:
        """The series that the site's monitor reports, by quantity. Displacement is there even without any."""
        if self.structure:
            reported = {
                quantity: tuple(Series(output.place, output.component) for output in outputs)
                for quantity, outputs in self.outputs.items()
            }
        else:
            reported = {DISPLACEMENT: self.sensed_series} | {
                quantity: tuple(Series(channel.sensor, channel.component) for channel in channels)
                for quantity, channels in self.reported_channels.items()
            }
        if self.details:
            reported[STRESS] = tuple(Series(detail.name, NORMAL) for detail in self.details)
        return reported

    @cached_property
    def indicators(self) -> dict[Quantity, tuple[Series, ...]]:
        """The series of each kind of indicator that the site has."""
        listed = {quantity: tuple(series_of(self)) for quantity, series_of in INDICATOR_KINDS.items()}
        return {quantity: series for quantity, series in listed.items() if series}

    @property
    def displacement_series(self) -> tuple[Series, ...]:
        """The displacements that are reported: of every point with a model, or else `sensed_series`."""
        return self.reported.get(DISPLACEMENT, ())

    @property
    def sensed_series(self) -> tuple[Series, ...]:
        """The displacements that a position sensor or an accelerometer measures directly."""
        measured = (Series(channel.point or "", channel.component) for channel in self.motion_channels)
        return tuple(dict.fromkeys(measured))


def _at(series: Series, channels: Iterable[Channel]) -> list[Channel]:
    at_series = (channel for channel in channels if (channel.point, channel.component) == series)
    return sorted(at_series, key=lambda channel: channel.noise)


class TrackedSite(Site):
    """A site as `twin track` and `twin accept` need it. With imported frequencies, it may have no sensor."""

    sensors: tuple[Sensor, ...] = Field(default=(), alias="sensor", max_length=_MOST_SENSORS)
    NEEDS_ESTIMATES: ClassVar[bool] = False
