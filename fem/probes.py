"""Displacements and strains at named places, as weights on the displacements of one beam's two nodes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial

from fem.errors import StructureError
from fem.frame import FREEDOMS, Frame, Vector
from fem.modal import THERMAL_CASES, Floats, Probe, Quantity
from fem.runner import LinearModel
from fem.tangent import free_strains

POINT_QUANTITIES: tuple[Quantity, ...] = ("x", "y", "z", "rx", "ry")
# How far outside a beam's outline a point may be: room for a mast or a bracket.
POINT_REACH_M = 5.0

# The cubics for an end's deflection and slope, first end then second; one column each, powers down the rows.
_HERMITE = np.array([[1, 0, -3, 2], [0, 1, -2, 1], [0, 0, 3, -2], [0, 0, -1, 1]], dtype=float).T


@dataclass(frozen=True, eq=False)
class Readings:
    """probe = weights · nodal displacements − free_strain · warming"""

    probes: tuple[Probe, ...]
    weights: Floats  # (probes, nodes, 6)
    free_strain: Floats  # (thermal cases, probes), per °C


@dataclass(frozen=True, eq=False)
class _Seat:
    """Where a place sits on its nearest beam."""

    beam: int
    length_m: float
    fraction: float  # of the way along
    offset_m: Floats  # (3,), from the axis, in the beam's own axes
    outside_m: float  # how far beyond the beam's outline


def readings(
    frame: Frame, model: LinearModel, points: Mapping[str, Vector], gauges: Mapping[str, Vector]
) -> Readings:
    probes = [Probe(name, quantity) for name in points for quantity in POINT_QUANTITIES]
    probes += [Probe(name, "strain") for name in gauges]
    row = {probe: index for index, probe in enumerate(probes)}
    weights = np.zeros((len(probes), *model.mass.shape))
    free_strain = np.zeros((len(THERMAL_CASES), len(probes)))

    def record(probe: Probe, beam: int, in_own_axes: Floats) -> None:
        turned = in_own_axes.reshape(4, 3) @ model.beam_axes[beam]
        weights[row[probe], model.beam_ends[beam]] = turned.reshape(2, 6)

    for name, place_m in points.items():
        seat = _seat(frame, model, place_m)
        _refuse_beyond(POINT_REACH_M, seat, f"point '{name}' at {place_m}")
        motion = np.kron(np.eye(2), model.beam_axes[seat.beam].T) @ _rigid_motion(seat)
        for quantity in POINT_QUANTITIES:
            record(Probe(name, quantity), seat.beam, motion[FREEDOMS.index(quantity)])

    at_axis, per_m = free_strains(frame)
    for name, place_m in gauges.items():
        seat = _seat(frame, model, place_m)
        # The outline is centred on the axis, but the real section may lie all to one side of it.
        _refuse_beyond(frame.beams[seat.beam].section.depth_m / 2, seat, f"gauge '{name}' at {place_m}")
        probe = Probe(name, "strain")
        record(probe, seat.beam, _fibre_strain(seat))
        free_strain[:, row[probe]] = at_axis[:, seat.beam] + per_m[:, seat.beam] * seat.offset_m[2]
    return Readings(tuple(probes), weights, free_strain)


def _seat(frame: Frame, model: LinearModel, place_m: Vector) -> _Seat:
    """Nearest by outline, then by axis: a deck's edge may be nearer to a tower's axis than to its own."""
    first_m, second_m = model.nodes_m[model.beam_ends.T]
    length_m = np.linalg.norm(second_m - first_m, axis=1)
    offset_m = np.einsum("bij,bj->bi", model.beam_axes, place_m - first_m)
    along_m = offset_m[:, 0].clip(0, length_m)
    offset_m[:, 0] -= along_m
    outline_m = np.array([(0, beam.section.width_m, beam.section.depth_m) for beam in frame.beams]) / 2
    outside_m = np.linalg.norm((np.abs(offset_m) - outline_m).clip(min=0), axis=1)
    beam = int(np.lexsort(np.round([np.linalg.norm(offset_m, axis=1), outside_m], 6))[0])
    return _Seat(beam, length_m[beam], along_m[beam] / length_m[beam], offset_m[beam], outside_m[beam])


def _refuse_beyond(reach_m: float, seat: _Seat, what: str) -> None:
    if not seat.outside_m <= reach_m:
        raise StructureError(
            f"{what} is {seat.outside_m:.1f} m from the nearest beam; give its position in metres, "
            "with x along the bridge and y and z from the deck's axis"
        )


def _axis_motion(seat: _Seat, derivative: int) -> Floats:
    """The axis's displacement and twist, or a derivative along it, (4, 12), from both ends' freedoms."""

    def at_seat(coefficients: Floats) -> Floats:
        differentiated = polynomial.polyder(coefficients, derivative, 1 / seat.length_m)
        return np.asarray(polynomial.polyval(seat.fraction, differentiated))

    cubic = at_seat(_HERMITE) * [1, seat.length_m, 1, seat.length_m]
    motion = np.zeros((4, 12))
    motion[0, [0, 6]] = motion[3, [3, 9]] = at_seat(np.array([[1.0, 0.0], [-1.0, 1.0]]))
    motion[1, [1, 5, 7, 11]] = cubic
    motion[2, [2, 4, 8, 10]] = cubic * [1, -1, 1, -1]  # a positive turn about y dips the axis
    return motion


def _rigid_motion(seat: _Seat) -> Floats:
    """The place's displacement and rotation in the beam's own axes, (6, 12)."""
    axis, slope = _axis_motion(seat, 0), _axis_motion(seat, 1)
    rotation = np.array([axis[3], -slope[2], slope[1]])
    return np.vstack([axis[:3] + np.cross(rotation, seat.offset_m, axisa=0, axisc=0), rotation])


def _fibre_strain(seat: _Seat) -> Floats:
    """du/dx − y d²v/dx² − z d²w/dx², (12,)."""
    return np.asarray(_axis_motion(seat, 1)[0] - seat.offset_m[1:] @ _axis_motion(seat, 2)[1:3])
