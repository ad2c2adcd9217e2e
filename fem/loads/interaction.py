"""Vehicle-bridge interaction: the deck's motion excites sprung vehicles, which act back on the deck."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fem.analysis.modal_response import Complexes, ModalState, integrate, poles_of, propagators
from fem.loads.arrivals import Arrivals
from fem.loads.headways import chassis_of, lane_streams
from fem.loads.quarter_car import discrete_system
from fem.loads.settings import Traffic
from fem.loads.traffic import Vehicle, VehiclePath, deck_x_m, vehicle_forces
from fem.modal import GRAVITY_M_S2, TWISTING, UPWARD, Floats, ModalModel

# Faster modes move the deck too little to affect a vehicle.
COUPLED_BELOW_HZ = 30.0


@dataclass(eq=False)
class _Axle:
    """An axle on the deck, whose state is carried from one chunk to the next."""

    vehicle: Vehicle
    state: Floats  # (4,): the motion of its body and wheel that the deck's motion has caused


class Interaction:
    """The forces that the deck's movement adds to those of a rigid road, over consecutive chunks."""

    def __init__(self, bridge: ModalModel) -> None:
        self._bridge = bridge
        self._modes = max(1, int(np.sum(bridge.frequency_hz < COUPLED_BELOW_HZ)))
        self._shapes = bridge.load_shapes[:, :, : self._modes]
        self._axles: list[_Axle] = []
        self._state: ModalState | None = None

    def forces(self, arrivals: list[Vehicle], force: Floats, damping_ratio: Floats, time_s: Floats) -> Floats:
        """Returns the added forces (rows, 3, stations).

        `force` (rows, modes) is that of all loads on a rigid road.
        """
        omega, damping_ratio = (
            by_mode[: self._modes] for by_mode in (self._bridge.angular_frequency, damping_ratio)
        )
        force = force[:, : self._modes]
        step_ns = round((time_s[1] - time_s[0]) * 1e9)
        start = self._state or ModalState(force[0] / omega**2, 0 * omega)
        rigid_road = integrate(omega, damping_ratio, force, step_ns, start)

        axles = self._axles + [_Axle(arrival, np.zeros(4)) for arrival in arrivals]
        paths = {axle: VehiclePath.of(self._bridge, axle.vehicle, time_s) for axle in axles}
        self._axles = [axle for axle in axles if axle.vehicle.leaves_s(self._bridge) > time_s[-1]]
        upward_n = self._step_together(
            paths, rigid_road.displacement(), poles_of(omega, damping_ratio), step_ns
        )

        forces = np.zeros((len(time_s), 3, len(self._bridge.stations_m)))
        for axle, path in paths.items():
            path.add_force(forces, upward_n[axle])
        whole = force + np.tensordot(forces, self._shapes)
        self._state = integrate(omega, damping_ratio, whole, step_ns, start).end
        return forces

    def _step_together(
        self,
        paths: dict[_Axle, VehiclePath],
        on_rigid_road: Floats,
        poles: Complexes,
        step_ns: int,
    ) -> dict[_Axle, Floats]:
        """Steps the axles and the modes together, and returns each axle's force along its path.

        A force moves the deck from the next step on. What it does within its own step is left out: about
        tyre stiffness × step² / (6 × modal mass) of itself.
        """
        free, held, ramped = propagators(poles, step_ns, step_ns)
        gain = (free * ramped + held - ramped) / poles.imag
        # This is z / Im λ of `fem.analysis.modal_response`, so its imaginary part is a displacement.
        added = np.zeros_like(poles)
        upward_n = {axle: np.zeros(len(path.rows)) for axle, path in paths.items()}
        for first, last, axles in _runs_of_same_axles(paths, len(on_rigid_road)):
            if not axles:
                added *= free ** (last - first)
                continue
            parts = [slice(first - paths[axle].rows[0], last - paths[axle].rows[0]) for axle in axles]
            shapes = np.stack(
                [self._shapes_under(paths[axle], part) for axle, part in zip(axles, parts, strict=True)],
                1,
            )
            systems = np.array([discrete_system(axle.vehicle.suspension, step_ns / 1e9) for axle in axles])
            systems[:, 4] *= [[-axle.vehicle.weight_n / GRAVITY_M_S2] for axle in axles]
            states = np.array([[*axle.state, 0.0] for axle in axles])[..., None]
            axle_forces = np.empty((last - first, len(axles)))
            for row, shape in enumerate(shapes):
                states[:, 4, 0] = shape @ (on_rigid_road[first + row] + added.imag)
                previous, states = states, systems @ states
                axle_forces[row] = states[:, 4, 0]
                added = free * added + gain * (axle_forces[row] @ shape)
            # The next chunk starts with this one's last row.
            for axle, part, state, axle_force in zip(
                axles, parts, previous if last == len(on_rigid_road) else states, axle_forces.T, strict=True
            ):
                axle.state, upward_n[axle][part] = state[:4, 0], axle_force
        return upward_n

    def _shapes_under(self, path: VehiclePath, part: slice) -> Floats:
        """Returns the mode shapes under an axle, (rows, modes)."""
        lane = self._shapes[UPWARD] + path.lever_m * self._shapes[TWISTING]
        before, onward = path.before[part], path.onward[part, None]
        return np.asarray((1 - onward) * lane[before] + onward * lane[before + 1])


class SprungTraffic:
    """Consecutive chunks of a bridge's own traffic, with the deck already full at the start."""

    def __init__(self, rng: np.random.Generator, bridge: ModalModel, traffic: Traffic, from_s: float) -> None:
        length_m = np.ptp(deck_x_m(bridge)) + max(chassis.axles_m[-1] for chassis in chassis_of(traffic))
        crossing_s = float(length_m) / (traffic.speed_km_h[0] / 3.6)
        self._bridge, self._interaction = bridge, Interaction(bridge)
        self._arrivals = Arrivals(bridge, lane_streams(rng, bridge.lanes_y_m, traffic, from_s - crossing_s))

    def forces(self, other_force: Floats, damping_ratio: Floats, time_s: Floats) -> Floats:
        """Returns the traffic's forces (rows, 3, stations), given the other loads' modal force."""
        arrivals = self._arrivals.during(time_s)
        forces = vehicle_forces(self._bridge, self._arrivals.on_deck, time_s)
        force = other_force + np.tensordot(forces, self._bridge.load_shapes)
        return forces + self._interaction.forces(arrivals, force, damping_ratio, time_s)


def _runs_of_same_axles(paths: dict[_Axle, VehiclePath], rows: int) -> Iterator[tuple[int, int, list[_Axle]]]:
    """Yields runs of rows, each with the axles that are on the deck all through it."""
    axles = [axle for axle, path in paths.items() if len(path.rows)]
    enters, leaves = (np.array([paths[axle].rows[end] for axle in axles], dtype=int) for end in (0, -1))
    for first, last in pairwise(np.unique([0, *enters, *(leaves + 1), rows]).tolist()):
        yield first, last, [axles[index] for index in np.flatnonzero((enters <= first) & (first <= leaves))]
