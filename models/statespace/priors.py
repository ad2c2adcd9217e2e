"""What the modal Kalman filter assumes before it has seen a reading."""

from dataclasses import dataclass, fields

_WIDEST_RATIO = 1e4  # to a default; beyond it the covariances lose their precision


@dataclass(frozen=True)
class Priors:
    """A site file's `[priors]` table. Errors are standard deviations."""

    usual_wind_m_s: float = 9.0
    """The mean wind across the deck."""
    storm_wind_m_s: float = 28.0
    """The mean wind in a storm."""
    turbulence: float = 0.12
    """Its intensity along the wind."""
    earthquake_m_s2: float = 1.5
    """The RMS of the ground's acceleration."""
    support_shaking: float = 0.4
    """The RMS of each support's own acceleration, as a fraction of that."""
    earthquake_model_weight: float = 0.05
    """In an earthquake, the weight of the model between a short deck's sensors, against interpolation."""
    settlement_mm: float = 2.0
    """The settlement of each support in a day, until more is seen."""

    vehicle_tonnes: float = 32.0
    """The weight of a heavy vehicle. `[traffic]` replaces this and the next two."""
    vehicles_per_hour: float = 250.0
    """Their number, over all lanes."""
    speed_m_s: float = 22.0
    """Their speed."""
    live_to_dead: float = 0.5
    """A short span's deflection under the heaviest traffic, over that under its own weight."""
    sag_to_vibration: float = 20.0
    """On a short span without gauges, the sag under a passing load over the vibration that it causes."""

    stiffness_error: float = 0.1
    """The fraction by which a real mode's stiffness differs from the model's."""
    strain_scale_error: float = 0.12
    """The fraction by which all gauges differ from the model, as when the neutral axis lies elsewhere."""
    gauge_gain_error: float = 0.04
    """The same for each gauge alone."""
    tie_relief: float = 0.6
    """The tension that a sticking bearing takes from the deck of a tied arch, over what it leaves."""
    reference_gain_error: float = 0.015
    """The gain error of an accelerometer or a position sensor, against which the gauges' scale is learned."""
    apparent_strain_um_m: float = 20.0
    """What temperature adds to all gauges at once."""
    gauge_drift_um_m: float = 2.2
    """Each gauge's drift."""
    gauge_drift_s: float = 900.0
    """Its time constant."""
    multipath: float = 0.75
    """GNSS multipath, as a multiple of a receiver's white noise. A site without an FE model ignores it."""
    multipath_s: float = 80.0
    """Its time constant."""

    warming_c: float = 10.0
    """The warming that all members share."""
    uneven_warming_c: float = 2.5
    """The warming that each kind of member has alone."""
    gradient_c: float = 5.0
    """How much warmer the deck's top is than its bottom. A long span's filter takes `uneven_warming_c`."""

    def __post_init__(self) -> None:
        for field in fields(self):
            assert isinstance(field.default, float)
            least, most = field.default / _WIDEST_RATIO, field.default * _WIDEST_RATIO
            most = 1.0 if field.name.endswith("_weight") else most
            if not least <= (value := getattr(self, field.name)) <= most:
                raise ValueError(f"{field.name} must be from {least:g} to {most:g}, not {value}")


DEFAULT_PRIORS = Priors()
