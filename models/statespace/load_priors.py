"""What the modal Kalman filter expects of the loads that it cannot measure, in each regime of load."""

from dataclasses import dataclass, replace

import numpy as np

from fem.modal import AIR_DENSITY_KG_M3, GRAVITY_M_S2, SIDEWAYS, THERMAL_CASES, TWISTING, UPWARD, ModalModel
from models.arrays import Floats
from models.statespace.priors import Priors
from models.statespace.spans import vertical_bending

_VERTICAL_TURBULENCE = 0.5  # as a fraction of the intensity along the wind
_GUST_WIDTH_M = 30.0  # the distance over which the correlation of gusts falls to 1/e
# The fractions by which the aerodynamic coefficients of the deck, and the towers' drag, may be wrong.
_COEFFICIENT_ERROR, _TOWER_DRAG_ERROR = 0.15, 0.2
_MEAN_INCIDENCE_RAD = 0.004  # the standard deviation of the mean wind's angle of attack
# An error of load varies along the bridge as a sum of this many cosines. The first is uniform, and each of
# the others has this fraction of its size.
_COSINES, _COSINE_SHARE = 4, 0.4
_UNIT_TRAFFIC_N_M = 30 * GRAVITY_M_S2  # the unit of lasting traffic, which is 30 t a kilometre
_AMBIENT_M_S2 = 0.0005  # the RMS of the ground's acceleration without an earthquake
# Average traffic would make a convoy seem impossible, so these regimes have at least so many vehicles.
_FEWEST_IN_STORM, _FEWEST_IN_EARTHQUAKE = 2, 6
_LEVEL_RATIO = 5.0  # on a short span, each level of traffic is this many times lighter than the one above
_FLEXIBLE_HZ = 1.0  # gusts make a structure resonate if it has a mode below this (ASCE 7)
_LASTING_SHARE = 0.5  # of the response to a level of traffic; so much may stand on the span
_STANDING_SHARE = 0.01  # of the variance of traffic on a long span; so much stands, until more is seen to

BOUNCE_S = 0.0015  # the spectral density of the force of a bouncing lorry, divided by its weight squared
# The time constants of gusts, of standing and of steady loads, and of the temperatures.
GUST_TIME_S = 5.0
STANDING_TIME_S = 600.0
WIND_TIME_S = 1200.0
WARMING_TIME_S = 3 * 86400.0
SETTLEMENT_TIME_S = 30 * 86400.0

# The places of two patterns among `steady_patterns`.
MEAN_DRAG, LASTING_TRAFFIC = 0, -1


@dataclass(frozen=True)
class Regime:
    """One level of the loads. The filter runs once for each regime, and weighs them by their likelihood."""

    wind_m_s: float
    ground_m_s2: float  # the RMS of the ground's acceleration
    traffic_n2_m: float  # λ W², for loads of weight W that stand at random, λ to the metre
    lasting_n_m: float  # the standard deviation of the traffic that lasts, spread evenly over the deck
    initial_odds: float = 5.0
    passing_n2_m: float = 0.0  # on a short span, λ W² of the loads that cross it without shaking it

    @property
    def is_earthquake(self) -> bool:
        return self.ground_m_s2 != _AMBIENT_M_S2

    @property
    def pressure_pa(self) -> float:
        """The dynamic pressure of the mean wind."""
        return 0.5 * AIR_DENSITY_KG_M3 * self.wind_m_s**2


# The places of the regimes that every bridge has, among `regimes`.
CALM, STORM, EARTHQUAKE = range(3)


def regimes(model: ModalModel, priors: Priors, senses_ground: bool = False) -> tuple[Regime, ...]:
    """Calm, storm and earthquake, and on a short span three more levels of traffic.

    A long span carries the sum of many vehicles, which varies little. A short one is empty, and then carries
    a walker, a lorry or a train. Its levels are set by its own weight, so that they suit any kind of traffic.
    Where a sensor `senses_ground`, weaker earthquakes have regimes too, or they would pass for heavy traffic.
    For the same reason, a flexible bridge has a storm with light traffic.
    """
    weight_n = 1000 * priors.vehicle_tonnes * GRAVITY_M_S2
    per_m = priors.vehicles_per_hour / 3600 / priors.speed_m_s
    bending = vertical_bending(model)
    if bending is None or not bending.is_short:
        deck_m = max(model.deck_length_m.sum(), 1)
        calm, storm, earthquake = (
            (weight_n**2 * max(per_m, fewest / deck_m), weight_n * per_m)
            for fewest in (0, _FEWEST_IN_STORM, _FEWEST_IN_EARTHQUAKE)
        )
        return (
            Regime(priors.usual_wind_m_s, _AMBIENT_M_S2, *calm),
            Regime(priors.storm_wind_m_s, _AMBIENT_M_S2, *storm),
            Regime(priors.storm_wind_m_s, priors.earthquake_m_s2, *earthquake, initial_odds=1),
        )

    def traffic(level: int) -> tuple[float, float]:
        spread = priors.live_to_dead * bending.dead_load_m / bending.influence_norm / _LEVEL_RATIO**level
        return spread**2, _LASTING_SHARE * spread / bending.loaded_length_m**0.5

    def at_level(level: int) -> Regime:
        """The wind's pressure falls with the traffic, or it would take up the twist from one lane's load."""
        return Regime(priors.storm_wind_m_s / _LEVEL_RATIO ** (level / 2), _AMBIENT_M_S2, *traffic(level))

    weaker_earthquakes = (
        Regime(
            priors.usual_wind_m_s / 3, priors.earthquake_m_s2 / _LEVEL_RATIO**level, *traffic(level + 2), 1
        )
        for level in (1, 2, 3)
    )
    is_flexible = bool(model.frequency_hz[0] < _FLEXIBLE_HZ)
    levels = (
        at_level(1),
        at_level(0),
        Regime(priors.storm_wind_m_s, priors.earthquake_m_s2, *traffic(2 if senses_ground else 0), 1),
        *map(at_level, (2, 3, 4)),
        *(Regime(priors.storm_wind_m_s, _AMBIENT_M_S2, *traffic(2), 1),) * is_flexible,
        *(weaker_earthquakes if senses_ground else ()),
    )
    heaviest, _ = traffic(0)
    return tuple(
        replace(one, passing_n2_m=min(priors.sag_to_vibration**2 * one.traffic_n2_m, heaviest))
        for one in levels
    )


def standing_n2_m(priors: Priors) -> float:
    """λ W² of the loads that stand on a long span."""
    weight_n = 1000 * priors.vehicle_tonnes * GRAVITY_M_S2
    return _STANDING_SHARE * weight_n**2 * priors.vehicles_per_hour / 3600 / priors.speed_m_s


def gust_covariance(model: ModalModel, influence: Floats, priors: Priors) -> Floats:
    """The covariance (n, n) that turbulence at 1 Pa gives to responses with `influence` (3, stations, n).

    The buffeting loads are quasi-steady, and their correlation decays exponentially with distance.
    """
    distance_m = np.linalg.norm(model.stations_m[:, None] - model.stations_m[None], axis=-1)
    correlation = np.exp(-distance_m / _GUST_WIDTH_M)
    areas = priors.turbulence * np.array([2 * model.wind_area, _VERTICAL_TURBULENCE * model.wind_area_slope])
    responses = np.concatenate(areas[..., None] * influence)
    return np.asarray(np.sum(responses.mT @ correlation @ responses, axis=0))


def lane_influence(model: ModalModel, influence: Floats) -> Floats:
    """The responses (lanes × deck stations, n) to an upward unit load at each place in the lanes."""
    lanes = (
        influence[UPWARD, stations] + lever_m * influence[TWISTING, stations]
        for stations, lever_m in map(model.lane, model.lanes_y_m)
    )
    return np.concatenate([influence[UPWARD, :0], *lanes])


def traffic_covariance(model: ModalModel, influence: Floats) -> Floats:
    """The covariance (n, n) that traffic with λ W² = 1 gives to responses with `influence` (3, stations, n).

    Loads of weight W stand at random, λ to the metre. By Campbell's theorem the covariance is
    λ W² ∫ i(x) i(x)ᵀ dx, where i holds the influence lines of a lane.
    """
    lanes = len(model.lanes_y_m)
    lengths_m = np.tile(model.deck_length_m[model.deck_length_m > 0], lanes) / max(lanes, 1)
    response = np.sqrt(lengths_m)[:, None] * lane_influence(model, influence)
    return np.asarray(response.T @ response)


def steady_patterns(model: ModalModel) -> Floats:
    """The patterns of steady load (patterns, 3, stations), for a pascal of wind or a unit of traffic.

    1. Drag and moment, which come together and change sign with the wind. So a lateral displacement reveals
       a twist that no sensor measures.
    2. Lift, which keeps its sign.
    3. The error of the towers' drag.
    4. The errors of drag, lift and moment along the bridge, as cosines. They also stand for a stiffness
       that varies along it.
    5. Lasting traffic, spread evenly over the deck.
    """
    directions = np.eye(3)[:, :, None]
    drag_and_moment = (directions[SIDEWAYS] + directions[TWISTING]) * model.wind_area
    lift = directions[UPWARD] * model.wind_area
    tower_error = directions[SIDEWAYS] * _TOWER_DRAG_ERROR * model.wind_area * (model.deck_length_m == 0)
    area_error = np.hypot(_COEFFICIENT_ERROR * model.wind_area, _MEAN_INCIDENCE_RAD * model.wind_area_slope)
    x_m = model.stations_m[:, 0]
    cosines = np.cos(np.pi * np.arange(_COSINES)[:, None] * (x_m - x_m.min()) / np.ptp(x_m))
    deck_errors = [direction * area_error * cosine for cosine in cosines for direction in directions]
    traffic = directions[UPWARD] * _UNIT_TRAFFIC_N_M * model.deck_length_m
    return np.array([drag_and_moment, lift, tower_error, *deck_errors, traffic])


def steady_variances(regime: Regime) -> Floats:
    """The prior variance of the size of each of the `steady_patterns`."""
    traffic = regime.lasting_n_m / _UNIT_TRAFFIC_N_M
    deck_errors = np.repeat([1.0] + [_COSINE_SHARE] * (_COSINES - 1), 3)
    std: Floats = np.array([*regime.pressure_pa * np.r_[1, 1, 1, deck_errors], traffic])
    return std**2


def steady_response(model: ModalModel) -> Floats:
    """The static response (patterns, probes) to each of the `steady_patterns`."""
    patterns = steady_patterns(model)
    modal_displacement = np.tensordot(patterns, model.load_shapes, axes=2) / model.angular_frequency**2
    return modal_displacement @ model.shapes.T + np.tensordot(patterns, model.load_flexibility, axes=2)


def warming_covariance(priors: Priors) -> Floats:
    """The prior covariance of the temperatures of `THERMAL_CASES`, in °C²."""
    is_shared = np.array([case != "deck top minus bottom" for case in THERMAL_CASES], dtype=float)
    common = priors.warming_c**2 * np.outer(is_shared, is_shared)
    return np.asarray(common + np.diag(np.where(is_shared, priors.uneven_warming_c, priors.gradient_c) ** 2))


def thermal_variance(response_per_c: Floats, priors: Priors) -> Floats:
    """The prior variance (n,) of responses that change by `response_per_c` (thermal cases, n)."""
    return np.asarray(np.sum(response_per_c * (warming_covariance(priors) @ response_per_c), axis=0))
