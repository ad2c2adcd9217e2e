"""A channel, which is one quantity that one sensor measures."""

from dataclasses import dataclass

from models.sensors import SensorModel
from streams.units import LENGTH
from twin.config.sensor_kinds import SENSOR_KINDS, SensorKind

# The kind of a channel that carries the standard deviation of a receiver's channel, in m.
FIX_QUALITY = "quality"
_FIX_QUALITY_TRAITS = SensorKind(models={}, dimension=LENGTH)
_NO_MODEL = SensorModel()


@dataclass(frozen=True)
class Channel:
    """One quantity that one sensor measures, in SI units and in the bridge's axes."""

    sensor: str
    kind: str  # a key of `SENSOR_KINDS`, or `FIX_QUALITY`
    component: str  # an axis of the bridge, or a key of the sensor's `columns`
    point: str | None
    place: str  # where the FE model is probed for it
    noise: float  # the RMS of its white noise
    zero: float | None  # None where the site file gives none and the kind has no natural one
    zero_temperature_c: float | None = None  # what a structural thermometer read at the bridge's zero shape
    is_noise_stated: bool = False  # whether the site file gives `noise`, which no learned one then replaces

    @property
    def name(self) -> str:
        return f"{self.sensor}.{self.component}"

    @property
    def is_measurement(self) -> bool:
        """Whether it is a reading, and not the stated quality of one."""
        return self.kind != FIX_QUALITY

    @property
    def traits(self) -> SensorKind:
        """The properties of its kind."""
        return SENSOR_KINDS[self.kind] if self.is_measurement else _FIX_QUALITY_TRAITS

    @property
    def model(self) -> SensorModel:
        return self.traits.models.get(self.component, _NO_MODEL)

    @property
    def display(self) -> tuple[str, float]:
        """The unit in which people read it, and the number of those in one SI unit."""
        return self.traits.display or (self.traits.unit_by_key.get(self.component, ""), 1)

    @property
    def is_air_temperature(self) -> bool:
        return self.traits.is_weather and self.component == "temperature"
