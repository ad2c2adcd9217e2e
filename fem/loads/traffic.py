"""Road traffic: vehicles that arrive at random and cross as bouncing point loads."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from fem.errors import StructureError
from fem.loads.quarter_car import QuarterCar
from fem.loads.random import DAY_S, HOUR_S
from fem.loads.settings import Flow, Traffic
from fem.modal import GRAVITY_M_S2, SIDEWAYS, TWISTING, UPWARD, Floats, Indices, ModalModel

# Lightest and heaviest, in the order of `Flow`.
WEIGHT_N = GRAVITY_M_S2 * np.array([[1_500, 1_500], [13_000, 13_000], [10_000, 45_000]])
SPEED_M_S = (60 / 3.6, 100 / 3.6)
# A rough road makes the body bounce and the axles hop. Each tone has a frequency range, and an RMS force
# as a share of the weight.
BOUNCE_HZ = np.array([[1.2, 2.0], [2.0, 3.5], [8.0, 12.0]])
BOUNCE_SHARE = np.array([0.05, 0.05, 0.03])


@dataclass(frozen=True)
class Vehicle:
    """One point load: a whole vehicle, one of its axles, or a person."""

    enters_s: float
    speed_m_s: float
    lane_y_m: float
    weight_n: float
    bounce_hz: Floats  # (tones,)
    bounce_n: Floats  # (tones,), amplitudes
    bounce_phase: Floats | float = 0.0
    suspension: QuarterCar | None = None
    sway_n: float = 0.0  # the amplitude of a walker's sideways force, at half the first tone's frequency
    # When it stops, and for how long. If that is before `enters_s`, it enters so much later.
    stop: tuple[float, float] = (np.inf, 0.0)

    def reaches_s(self, driven_m: float) -> float:
        """Returns the time at which it is this far on to the deck."""
        time_s = self.enters_s + driven_m / self.speed_m_s
        return time_s + self.stop[1] * (time_s > self.stop[0])

    def leaves_s(self, bridge: ModalModel) -> float:
        return self.reaches_s(float(np.ptp(deck_x_m(bridge))))

    def driven_m(self, time_s: Floats) -> Floats:
        return self.speed_m_s * (time_s - self.enters_s - np.clip(time_s - self.stop[0], 0, self.stop[1]))


@dataclass(frozen=True)
class VehiclePath:
    """Where a vehicle is at each of the `rows` that find it on the deck."""

    rows: Indices
    before: Indices  # the station on its −x side
    onward: Floats  # the share of the way from there to the next
    lever_m: float  # with which its weight twists them

    @classmethod
    def of(cls, bridge: ModalModel, vehicle: Vehicle, time_s: Floats) -> "VehiclePath":
        stations_m = deck_x_m(bridge)
        rows = np.arange(*np.searchsorted(time_s, [vehicle.reaches_s(0), vehicle.leaves_s(bridge)]))
        driven_m = vehicle.driven_m(time_s[rows])
        x_m = stations_m[0] + driven_m if vehicle.lane_y_m < 0 else stations_m[-1] - driven_m
        position = np.interp(x_m, stations_m, np.arange(len(stations_m)))
        before = np.minimum(position.astype(int), len(stations_m) - 2)
        stations, lever_m = bridge.lane(vehicle.lane_y_m)
        return cls(rows, stations[before], position - before, lever_m)

    def add_force(self, forces: Floats, upward_n: Floats) -> None:
        """Adds the vehicle's force to `forces` (rows, 3, stations). The two stations around it share it."""
        for station, share in ((self.before, 1 - self.onward), (self.before + 1, self.onward)):
            forces[self.rows, UPWARD, station] += share * upward_n
            forces[self.rows, TWISTING, station] += share * upward_n * self.lever_m


def traffic_forces(
    rng: np.random.Generator, bridge: ModalModel, flow: Flow, rate_hz: int, chunk_s: int
) -> Iterator[Floats]:
    """Yields chunks of station forces, with the deck already full at the start."""
    length_m = float(np.ptp(deck_x_m(bridge)))
    offsets_s = np.arange(chunk_s * rate_hz + 1) / rate_hz
    vehicles = arrivals(rng, bridge.lanes_y_m, flow, -length_m / SPEED_M_S[0], 0)
    for start_s in count(0, chunk_s):
        vehicles = [vehicle for vehicle in vehicles if vehicle.leaves_s(bridge) >= start_s]
        vehicles += arrivals(rng, bridge.lanes_y_m, flow, start_s, start_s + chunk_s)
        yield vehicle_forces(bridge, vehicles, start_s + offsets_s)


def arrivals(
    rng: np.random.Generator, lanes_y_m: Floats, flow: Flow, from_s: float, to_s: float
) -> list[Vehicle]:
    """Draws the vehicles that arrive in a period: a Poisson stream of each kind in each lane."""
    vehicles = []
    for (kind, lane), number in np.ndenumerate(rng.poisson(per_lane(flow, lanes_y_m) * (to_s - from_s))):
        for _ in range(number):
            weight_n = rng.uniform(*WEIGHT_N[kind])
            vehicles.append(
                Vehicle(
                    enters_s=rng.uniform(from_s, to_s),
                    speed_m_s=rng.uniform(*SPEED_M_S),
                    lane_y_m=float(lanes_y_m[lane]),
                    weight_n=weight_n,
                    bounce_hz=rng.uniform(BOUNCE_HZ[:, 0], BOUNCE_HZ[:, 1]),
                    bounce_n=rng.rayleigh(weight_n * BOUNCE_SHARE),
                )
            )
    return vehicles


def vehicle_forces(bridge: ModalModel, vehicles: list[Vehicle], time_s: Floats) -> Floats:
    """Returns the vehicles' forces (rows, 3, stations) at evenly spaced times."""
    highest_hz = 0.25 / (time_s[1] - time_s[0])
    forces = np.zeros((len(time_s), 3, len(bridge.stations_m)))
    for vehicle in vehicles:
        path = VehiclePath.of(bridge, vehicle, time_s)
        resolved = vehicle.bounce_hz < highest_hz
        angles = np.outer(time_s[path.rows] - vehicle.enters_s, 2 * np.pi * vehicle.bounce_hz)
        tones = np.sin((angles + vehicle.bounce_phase)[:, resolved])
        path.add_force(forces, tones @ vehicle.bounce_n[resolved] - vehicle.weight_n)
        if vehicle.sway_n:
            nearest = path.before + (path.onward > 0.5)
            forces[path.rows, SIDEWAYS, nearest] += vehicle.sway_n * np.sin(angles[:, 0] / 2)
    return forces


def relative_flow(time_s: Floats) -> Floats:
    """Returns the flow over its weekday peak, at times in seconds since 1970.

    Weekdays have two rush hours, and nights and weekends are quiet.
    """
    hour = time_s % DAY_S / HOUR_S
    weekday = np.interp(hour, [0, 4, 8, 11, 15, 17, 21, 24], [0.15, 0.1, 1, 0.7, 0.75, 1, 0.35, 0.15])
    weekend = np.interp(hour, [0, 5, 12, 17, 24], [0.15, 0.08, 0.5, 0.5, 0.15])
    days_since_monday = (time_s // DAY_S + 3) % 7
    return np.where(days_since_monday < 5, weekday, weekend)


def mean_lane_loads(
    rng: np.random.Generator, lanes_y_m: Floats, peak: Flow | Traffic, time_s: Floats, interval_s: float
) -> Floats:
    """Draws the mean weight in N/m on each lane (rows, lanes), during the interval around each time."""
    numbers = rng.poisson(np.multiply.outer(relative_flow(time_s) * interval_s, per_lane(peak, lanes_y_m)))
    mean_n = WEIGHT_N.mean(axis=1)
    variance_n2 = np.ptp(WEIGHT_N, axis=1) ** 2 / 12
    weight_n = np.maximum(rng.normal(mean_n @ numbers, np.sqrt(variance_n2 @ numbers)), 0)
    slowest, fastest = SPEED_M_S if isinstance(peak, Flow) else np.divide(peak.speed_km_h, 3.6)
    mean_pace_s_m = np.log(fastest / slowest) / (fastest - slowest) if fastest > slowest else 1 / slowest
    return np.asarray(weight_n * mean_pace_s_m / interval_s)


def lane_forces(bridge: ModalModel) -> Floats:
    """Returns the station forces (lanes, 3, stations) of a weight of 1 N/m along each lane."""
    forces = np.zeros((len(bridge.lanes_y_m), 3, len(bridge.stations_m)))
    lengths_m = bridge.deck_length_m[bridge.deck_length_m > 0]
    for of_lane, (stations, lever_m) in zip(forces, map(bridge.lane, bridge.lanes_y_m), strict=True):
        of_lane[UPWARD, stations] = -lengths_m
        of_lane[TWISTING, stations] = -lever_m * lengths_m
    return forces


def deck_x_m(bridge: ModalModel) -> Floats:
    return bridge.stations_m[bridge.deck_length_m > 0, 0]


def per_lane(flow: Flow | Traffic, lanes_y_m: Floats) -> Floats:
    """Returns the flows (kinds, lanes) in vehicles a second.

    By default, heavy vehicles favour outer lanes.
    """
    outer = 1 + np.abs(lanes_y_m)
    preference = np.array([np.ones_like(outer), outer, outer])
    flows = np.zeros_like(preference)
    for kind, stated in enumerate(flow if isinstance(flow, Flow) else flow.flows):
        if not isinstance(stated, tuple):
            flows[kind] = stated / HOUR_S * preference[kind] / preference[kind].sum()
        elif len(stated) == len(lanes_y_m):
            flows[kind] = np.divide(stated, HOUR_S)
        else:
            raise StructureError(
                f"{Flow._fields[kind]} lists {len(stated)} lanes, but the structure has {len(lanes_y_m)}; "
                "give one number for each of its lanes_y_m, or one for all together"
            )
    if isinstance(flow, Traffic) and np.any(flows.sum(axis=0) * flow.least_headway_s >= 1):
        raise StructureError(
            f"a lane cannot carry {flows.sum(axis=0).max() * HOUR_S:.0f} vehicles an hour with "
            f"least_headway_s = {flow.least_headway_s:g}; lower one of them"
        )
    return flows
