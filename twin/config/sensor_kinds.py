"""The kinds of sensor that a site file accepts, and everything that depends on the kind.

To add a kind, add an entry to `SENSOR_KINDS`. To simulate it, which commissioning does, also give it a
datasheet in `fem.simulation.sensors`. Other code asks for a property of a kind, and never for its name.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from fem.modal import TILT
from models.gauges import STRAIN_DRIFT
from models.outputs import Quantity
from models.sensors import MULTIPATH, FaultThresholds, ObservationRow, SensorModel, SlowError, Zeroing
from streams.geo import fix_quality
from streams.geo.coordinate_frames import BRIDGE, COMPASS, ECEF, GEODETIC, INSTRUMENT, POLAR, Frame
from streams.units import ACCELERATION, ANGLE, FORCE, LENGTH, SPEED, STRAIN, Dimension

AXES = ("x", "y", "z")
_HOUR_S = 3600.0
# A tiltmeter's maker may give its angle as a slope.
_TILT = Dimension("angle", {**ANGLE.units, "mm/m": 1e-3, "um/m": 1e-6})


@dataclass(frozen=True, eq=False)
class SensorKind:
    """One kind of sensor: its columns and units in the site file, and the model of each of its channels."""

    # By component: an axis of the bridge for a vector, and otherwise a key of the sensor's `columns`.
    models: Mapping[str, SensorModel]
    # What the sensor's `unit` measures. With None it takes no unit.
    dimension: Dimension | None
    # A value outside this range, in SI units, is a logger's code for a fault and not a measurement.
    possible_range: tuple[float, float] = (-float("inf"), float("inf"))
    possible_range_by_key: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    # The frames in which its columns may give a vector. With none, the keys of `models` are its columns.
    frames: tuple[Frame, ...] = ()
    # It is None where a reading of 0 means no movement, unless the site file says otherwise.
    zeroing: Zeroing | None = None
    # The least time for which its last reading stands in for later ones.
    hold_s: float = 0.0
    # The heading above such sensors on the page. By default it is the kind's name.
    title: str = ""
    # The unit in which charts show it, and the number of those in one SI unit.
    display: tuple[str, float] | None = None
    unit_by_key: Mapping[str, str] = field(default_factory=dict)  # for a kind without a `display`
    # The quantity under which a site without a model reports its readings. Such a kind is a gauge, which
    # may be a grating or a vibrating wire, and may be compensated for temperature.
    quantity: Quantity | None = None
    # Whether it is a satellite receiver: it reports the quality of its fixes, suffers from multipath, and
    # shares its base station and its sky with the site's other receivers.
    is_receiver: bool = False
    is_wind: bool = False
    is_weather: bool = False
    is_on_cable: bool = False

    @cached_property
    def column_keys(self) -> tuple[str, ...]:
        """The keys that its `columns` may have."""
        vector_keys = [key for frame in self.frames for key in frame.keys]
        quality_keys = fix_quality.KEYS if self.is_receiver else ()
        return tuple(dict.fromkeys([*(vector_keys or self.models), *quality_keys]))

    @cached_property
    def feeds_filter(self) -> bool:
        """Whether it observes the structure, and so needs a position on it and feeds the Kalman filter."""
        return any(model.row for model in self.models.values())

    @cached_property
    def is_position(self) -> bool:
        """Whether it reads displacement directly, and so is a reference for the estimate."""
        return any(model.row.position_axis for model in self.models.values())

    @cached_property
    def is_acceleration(self) -> bool:
        return any(model.row.acceleration for model in self.models.values())

    @cached_property
    def is_strain(self) -> bool:
        """Whether it reads the strain of a member, where other sensors move with a point."""
        return any("strain" in model.row.response for model in self.models.values())

    @cached_property
    def is_motion(self) -> bool:
        """Whether it follows the displacement of one point, which gives an estimate even without a model."""
        return self.is_position or self.is_acceleration

    @cached_property
    def follows_vibration(self) -> bool:
        """Whether it shows the vibration of a point above its own noise, which a receiver does not."""
        return self.is_motion and not self.is_receiver

    @cached_property
    def is_quasi_static(self) -> bool:
        """Whether it senses the steady part of the structure's response, which an accelerometer cannot."""
        return self.feeds_filter and not self.is_acceleration

    @cached_property
    def is_temperature(self) -> bool:
        """Whether it reads the temperature of the structure."""
        return any(model.warming for model in self.models.values())

    @cached_property
    def needs_zero(self) -> bool:
        """Whether its readings depend on a zero that `twin zero` sets."""
        return self.zeroing is not None and self.zeroing.max_rest_std is not None


def _accelerometer(axis: str) -> SensorModel:
    bias_m_s2, bias_walk_m_s2 = 1.0, 2e-5  # at the start, and added by each √s
    # A horizontal axis also reads gravity once the deck tilts.
    gravity: dict[str, float] = dict([TILT[axis]]) if axis in TILT else {}
    return SensorModel(
        ObservationRow(response=gravity, acceleration={axis: 1.0}),
        noise=3e-4,
        slow_error=SlowError(time_constant_s=2 * (bias_m_s2 / bias_walk_m_s2) ** 2, std=bias_m_s2),
        model_error=0.1,
        faults=FaultThresholds(stuck_s=0.5, dead_s=30, min_step=0.02),
    )


def _receiver(axis: str) -> SensorModel:
    return SensorModel(
        ObservationRow({axis: 1.0}),
        noise=0.01 if axis == "z" else 0.005,
        slow_error=SlowError(time_constant_s=60.0, per_noise=MULTIPATH),
        model_error=0.015,
        unknown_zero_std=0.5,
        faults=FaultThresholds(stuck_s=2, dead_s=30, min_step=0.05, max_rate=0.2, impossible_step=0.5),
    )


def _displacement_sensor(axis: str) -> SensorModel:
    return SensorModel(
        ObservationRow({axis: 1.0}),
        noise=1e-4,
        slow_error=SlowError(time_constant_s=60.0, per_noise=1.0, gain_error=0.03),
        model_error=0.03,
        faults=FaultThresholds(stuck_s=5, dead_s=24 * _HOUR_S, min_step=0.005, max_rate=0.2),
    )


_STRAIN_GAUGE = SensorModel(
    ObservationRow({"strain": 1.0}),
    noise=0.5e-6,
    slow_error=SlowError(time_constant_s=600.0, std=STRAIN_DRIFT, gain_error=0.04),
    model_error=0.04,
    unknown_zero_std=200e-6,
    faults=FaultThresholds(stuck_s=2, dead_s=6 * _HOUR_S, min_step=15e-6, max_rate=100e-6),
)


def _tiltmeter(rotation: str) -> SensorModel:
    """It is an accelerometer on a horizontal axis, whose reading is divided by gravity."""
    [swing] = ({axis: 1 / m_s2} for axis, (tilted, m_s2) in TILT.items() if tilted == rotation)
    return SensorModel(
        ObservationRow({rotation: 1.0}, swing=swing),
        noise=4e-6,
        slow_error=SlowError(time_constant_s=2400.0, std=20e-6, gain_error=0.02),
        model_error=0.1,
        unknown_zero_std=1e-3,
        faults=FaultThresholds(dead_s=24 * _HOUR_S, min_step=2e-4, max_rate=5e-3),
    )


def _thermometer(**warming: float) -> SensorModel:
    cases = {name.replace("_", " "): weight for name, weight in warming.items()}
    return SensorModel(noise=0.1, faults=FaultThresholds(dead_s=24 * _HOUR_S), warming=cases)


_ANEMOMETER = SensorModel(faults=FaultThresholds(stuck_s=60, dead_s=24 * _HOUR_S, rests_at_zero=True))
_CHANGES_DAILY = SensorModel(faults=FaultThresholds(dead_s=24 * _HOUR_S))

# The key is the `kind` of a `[[sensor]]` table.
SENSOR_KINDS: dict[str, SensorKind] = {
    "accelerometer": SensorKind(
        {axis: _accelerometer(axis) for axis in AXES},
        ACCELERATION,
        possible_range=(-200.0, 200.0),
        frames=(BRIDGE, COMPASS),
        # A bridge can really jolt it this much, so only a glitch at power-on is looked for.
        zeroing=Zeroing(50, min_jump=1.0, max_rate=0.0, max_jump=1.0, max_real_jump=10.0),
        display=("m/s²", 1),
        title="Accelerometers",
    ),
    "gnss": SensorKind(
        {axis: _receiver(axis) for axis in AXES},
        LENGTH,
        possible_range=(-1e8, 1e8),
        frames=(BRIDGE, COMPASS, GEODETIC, ECEF),
        zeroing=Zeroing(6000, min_jump=0.3, max_rate=2.0, max_jump=3.0, max_rest_std=0.06),
        display=("mm", 1000),
        is_receiver=True,
        title="GNSS",
    ),
    "displacement": SensorKind(
        {axis: _displacement_sensor(axis) for axis in AXES},
        LENGTH,
        possible_range=(-100.0, 100.0),
        frames=(BRIDGE, COMPASS),
        display=("mm", 1000),
        title="Displacement sensors",
    ),
    "strain": SensorKind(
        {"value": _STRAIN_GAUGE},
        STRAIN,
        possible_range=(-0.1, 0.1),
        zeroing=Zeroing(
            50, min_jump=200e-6, max_rate=1e-3, max_jump=1e-3, waits_for_rest=True, max_rest_std=60e-6
        ),
        display=("µm/m", 10**6),
        quantity=Quantity("strain", "m/m", "µm/m", 1e6),
        title="Strain gauges",
    ),
    "tilt": SensorKind(
        {"x": _tiltmeter("rx"), "y": _tiltmeter("ry")},
        _TILT,
        possible_range=(-1.6, 1.6),
        zeroing=Zeroing(50, min_jump=2e-3, max_rate=0.01, max_jump=0.01, max_rest_std=3e-4),
        display=("mrad", 1000),
        quantity=Quantity("tilt", "rad", "mrad", 1e3),
        title="Tiltmeters",
    ),
    # A real step is what the next two are there to show, so none is taken for a fault.
    "force": SensorKind(
        {"value": SensorModel(noise=500.0, faults=FaultThresholds(dead_s=7 * 24 * _HOUR_S))},
        FORCE,
        possible_range=(-2e9, 2e9),
        display=("kN", 1e-3),
        quantity=Quantity("force", "N", "kN", 1e-3),
        title="Load cells",
    ),
    "crack": SensorKind(
        {"value": SensorModel(noise=5e-6, faults=FaultThresholds(dead_s=7 * 24 * _HOUR_S))},
        LENGTH,
        possible_range=(-5.0, 5.0),
        display=("mm", 1000),
        quantity=Quantity("opening", "m", "mm", 1e3),
        title="Cracks and joints",
    ),
    "temperature": SensorKind(
        {
            "deck": _thermometer(deck=1),
            "top": _thermometer(deck=1, deck_top_minus_bottom=0.5),
            "bottom": _thermometer(deck=1, deck_top_minus_bottom=-0.5),
            "cables": _thermometer(cables=1),
            "towers": _thermometer(towers=1),
            "value": _thermometer(),
        },
        dimension=None,
        possible_range=(-70.0, 150.0),
        hold_s=1800.0,
        display=("°C", 1),
        quantity=Quantity("temperature", "C", "°C", 1.0),
        title="Structural thermometers",
    ),
    "cable-accelerometer": SensorKind(
        {"value": SensorModel(noise=1e-3, faults=FaultThresholds(stuck_s=2, dead_s=600))},
        ACCELERATION,
        possible_range=(-200.0, 200.0),
        display=("m/s²", 1),
        is_on_cable=True,
        title="Accelerometers on cables",
    ),
    "anemometer": SensorKind(
        dict.fromkeys(AXES, _ANEMOMETER),
        SPEED,
        possible_range=(-120.0, 120.0),
        possible_range_by_key={"speed": (0.0, 120.0), "direction": (-360.0, 720.0)},
        frames=(BRIDGE, POLAR, COMPASS, INSTRUMENT),
        hold_s=2.0,
        unit_by_key=dict.fromkeys(AXES, "m/s"),
        is_wind=True,
        title="Anemometers",
    ),
    "weather": SensorKind(
        # Humidity may stay at 100 % for days.
        {"temperature": _CHANGES_DAILY, "humidity": SensorModel(), "pressure": _CHANGES_DAILY},
        dimension=None,
        possible_range_by_key={
            "temperature": (-70.0, 100.0),
            "humidity": (0.0, 110.0),
            "pressure": (400.0, 1200.0),
        },
        hold_s=1800.0,  # weather is often uploaded in batches
        unit_by_key={"temperature": "°C", "humidity": "%", "pressure": "hPa"},
        is_weather=True,
    ),
}

READING_QUANTITIES = tuple(kind.quantity for kind in SENSOR_KINDS.values() if kind.quantity)
