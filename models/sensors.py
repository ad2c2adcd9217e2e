"""The model of a sensor channel: what it observes, how it errs, and when it counts as faulty.

A channel's reading, less its zero, is

    y = Σ wᵢ rᵢ + Σ aⱼ r̈ⱼ + e + z + v

where r are the responses of the structure at the sensor's place (the probes of the FE model), w and a are
the weights of its observation row, e is its slow error, z is the error of its zero, and v is white noise.
Everything is in SI units. The models of the kinds that a site may have are in `twin.config.sensor_kinds`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from fem.modal import Probe

# The standard deviation of a GNSS receiver's multipath error, as a fraction of its white noise.
MULTIPATH = 0.7

_AXES = ("x", "y", "z")
_NEVER = math.inf


@dataclass(frozen=True, eq=False)
class ObservationRow:
    """What a channel reads, as weights on the probes at its place.

    The keys are the quantities of a `Probe`: "x", "y" and "z" (m), "rx" and "ry" (rad), and "strain".
    """

    response: Mapping[str, float] = field(default_factory=dict)
    # Weights on the absolute accelerations of the probes, which include the ground's.
    acceleration: Mapping[str, float] = field(default_factory=dict)
    # The same for a pendulum, which is not built to measure them but cannot tell them from a rotation.
    swing: Mapping[str, float] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.response or self.acceleration)

    @property
    def position_axis(self) -> str | None:
        """The axis along which the channel reads displacement directly, or None if it reads anything else."""
        if self.acceleration:
            return None
        return next((axis for axis in _AXES if self.response == {axis: 1.0}), None)

    @property
    def main_quantity(self) -> str:
        """The quantity that the channel is built to measure."""
        return next(iter(self.acceleration or self.response))


@dataclass(frozen=True)
class SlowError:
    """A first-order Gauss-Markov error of the channel's own, such as bias, multipath or drift.

    Its stationary variance is std² + (per_noise × white noise)² + gain_error² × (variance of the steady
    response that the channel reads). An error of gain is included because under a steady load it cannot be
    told from drift.
    """

    time_constant_s: float
    std: float = 0.0
    per_noise: float = 0.0
    gain_error: float = 0.0

    def variance(self, noise: float, steady_variance: float) -> float:
        return self.std**2 + (self.per_noise * noise) ** 2 + self.gain_error**2 * steady_variance


@dataclass(frozen=True)
class FaultThresholds:
    """The limits of the health checks on one channel. Infinity turns a check off."""

    # A channel that was changing is stuck once it has repeated one value for this long.
    stuck_s: float = _NEVER
    # Any channel is stuck once it has repeated one value for this long.
    dead_s: float = _NEVER
    # Whether a constant zero is a sound reading, as it is from a cup anemometer in a calm.
    rests_at_zero: bool = False
    # The smallest change between two readings that counts as a step.
    min_step: float = _NEVER
    # The fastest change, per second, that the bridge can make without a jolt that other sensors feel.
    max_rate: float = 0.0
    # A step of this size is withheld until it has lasted, even where no other sensor can contradict it.
    impossible_step: float = _NEVER


@dataclass(frozen=True)
class Zeroing:
    """How a kind of sensor that has no natural zero gets one. Values are in SI units.

    Until the site file gives a zero, the first reading stands in. That reading may be a glitch, so it is
    confirmed by the readings that follow without a jump. A change between two readings is a jump if it
    exceeds min(`min_jump` + `max_rate` × the interval, `max_jump`).
    """

    confirming_readings: int
    min_jump: float
    max_rate: float
    max_jump: float
    # The largest jump that the bridge itself may make time after time.
    max_real_jump: float = 0.0
    # Whether a zero that was taken while the readings were unsteady is taken again once they settle.
    waits_for_rest: bool = False
    # The largest standard deviation of the readings of a bridge at rest, which is what traffic alone gives
    # on a long span. With None the zero is a mere bias, which `twin zero` does not set.
    max_rest_std: float | None = None


@dataclass(frozen=True, eq=False)
class SensorModel:
    """One channel of a kind of sensor. A channel with an empty `row` does not feed the Kalman filter."""

    row: ObservationRow = field(default_factory=ObservationRow)
    # The RMS of the white noise within the estimate's band, where the site file states none.
    noise: float = 0.0
    slow_error: SlowError = SlowError(_NEVER)
    # The fraction of the vibration at the sensor that the FE model is expected to get wrong.
    model_error: float = 0.0
    # How far a first reading may lie from the true zero, as a standard deviation. It is 0 where the zero
    # needs no state of its own.
    unknown_zero_std: float = 0.0
    faults: FaultThresholds = FaultThresholds()
    # For a thermometer on the structure, its weights on the warming of the model's `THERMAL_CASES`.
    warming: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Observation:
    """One channel of one sensor, as the Kalman filter sees it."""

    model: SensorModel
    place: str
    noise: float  # the RMS of its white noise
    zero_std: float = 0.0  # the standard deviation of its zero
    own_slow_error: SlowError | None = None  # where the site has another than its kind's
    is_receiver: bool = False

    @property
    def slow_error(self) -> SlowError:
        return self.own_slow_error or self.model.slow_error

    @property
    def is_gauge(self) -> bool:
        """Whether it reads strain."""
        return "strain" in self.model.row.response

    @property
    def is_tiltmeter(self) -> bool:
        return bool(self.model.row.swing)

    @property
    def drifts_like_load(self) -> bool:
        """Whether temperature and drift change its reading by as much as a lorry on a short span does."""
        return self.is_gauge or self.is_tiltmeter

    def without_swing(self) -> "Observation":
        return replace(self, model=replace(self.model, row=replace(self.model.row, swing={})))

    def weights(self, by_quantity: Mapping[str, float]) -> dict[Probe, float]:
        """One half of its observation row, as weights on the probes at its place."""
        return {Probe._make((self.place, quantity)): weight for quantity, weight in by_quantity.items()}
