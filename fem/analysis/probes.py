"""Displacements and strains at named places, as weights on the displacements of one or two nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.polynomial import polynomial

from fem.analysis.linear_model import LinearModel
from fem.analysis.tangent import free_strains
from fem.errors import StructureError
from fem.modal import THERMAL_CASES, Floats, Indices, Mask, Probe, ProbeQuantity
from fem.places import AtNode, OnElement, Place, Places, Tag, Vector
from fem.structure.frame import FREEDOMS, Frame

POINT_QUANTITIES: tuple[ProbeQuantity, ...] = ("x", "y", "z", "rx", "ry")
# How far outside a beam's outline a point may be: room for a mast or a bracket.
POINT_REACH_M = 5.0

# The Hermite shape functions for the deflection and slope of the first end and then of the second. Each is a
# column, with rising powers down the rows.
_HERMITE = np.array([[1, 0, -3, 2], [0, 1, -2, 1], [0, 0, 3, -2], [0, 0, -1, 1]], dtype=float).T


@dataclass(frozen=True, eq=False)
class MemberGeometry:
    """The nodes, and the straight two-node members, to which probes can be attached."""

    nodes_m: Floats  # (nodes, 3)
    ends: Indices  # (members, 2)
    axes: Floats  # (members, 3, 3), a member's own x, y and z as rows
    outline_m: Floats  # (members, 2), width and depth
    bends: Mask  # (members,); the others are bars
    gauged: Mask  # (members,): those on which a gauge's coordinates may fall
    # What each °C would do to a free member, (thermal cases, members): strain, and its rise per metre up.
    free_strain: Floats
    free_strain_per_m: Floats
    # The user's own tags, in lower case. With them, a point that is near no beam takes the nearest node.
    node_tags: Mapping[str, int] = field(default_factory=dict)
    member_tags: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, frame: Frame, model: LinearModel) -> "MemberGeometry":
        """The beams, and after them the stays and the hangers, whose names are their tags."""
        named = [index for index, cable in enumerate(frame.cables) if cable.name]
        beams, cables = len(frame.beams), [frame.cables[index] for index in named]
        free_strain, free_strain_per_m = (np.pad(of, ((0, 0), (0, len(named)))) for of in free_strains(frame))
        free_strain[THERMAL_CASES.index("cables"), beams:] = [cable.expansion_per_c for cable in cables]
        outline_m = [(beam.section.width_m, beam.section.depth_m) for beam in frame.beams]
        return cls(
            model.nodes_m,
            np.concatenate([model.beam_ends, model.link_ends[named]]),
            np.concatenate([model.beam_axes, model.link_axes[named]]),
            np.array(outline_m + [(0.0, 0.0)] * len(named)),
            np.arange(beams + len(named)) < beams,
            np.array([beam.gauged for beam in frame.beams] + [False] * len(named)),
            free_strain,
            free_strain_per_m,
            member_tags={cable.name: member for member, cable in enumerate(cables, start=beams)},
        )


@dataclass(frozen=True, eq=False)
class ProbeWeights:
    """Each probe as a linear function: probe = weights · nodal displacements − free_strain · warming."""

    probes: tuple[Probe, ...]
    weights: Floats  # (probes, nodes, 6)
    free_strain: Floats  # (thermal cases, probes), per °C
    places_m: dict[str, Vector]

    def apply(self, fields: Floats) -> Floats:
        """Returns the probes' values (probes, fields) in displacement fields (fields, nodes, 6)."""
        return np.tensordot(self.weights, fields, axes=([1, 2], [1, 2]))


@dataclass(frozen=True, eq=False)
class _MemberLocation:
    """The position of a place relative to a member."""

    member: int
    length_m: float
    fraction: float  # of the way along
    offset_m: Floats  # (3,), from the axis, in the member's own axes
    outside_m: float = 0.0  # how far beyond the member's outline


def frame_probe_weights(frame: Frame, model: LinearModel, points: Places, gauges: Places) -> ProbeWeights:
    return attach_probes(MemberGeometry.of(frame, model), points, gauges)


def attach_probes(geometry: MemberGeometry, points: Places, gauges: Places) -> ProbeWeights:
    """Gives each point the probes x, y, z, rx and ry, and each gauge the probe strain."""
    probes = [Probe(name, quantity) for name in points for quantity in POINT_QUANTITIES]
    probes += [Probe(name, "strain") for name in gauges]
    weights = np.zeros((len(probes), len(geometry.nodes_m), len(FREEDOMS)))
    free_strain = np.zeros((len(THERMAL_CASES), len(probes)))
    places_m, per_point = {}, len(POINT_QUANTITIES)

    for index, (name, place) in enumerate(points.items()):
        nodes, motion, places_m[name] = _point_weights(geometry, place, f"point '{name}'")
        weights[per_point * index : per_point * (index + 1), nodes] = motion[:per_point]
    for row, (name, place) in enumerate(gauges.items(), start=per_point * len(points)):
        location = _locate_gauge(geometry, place, f"gauge '{name}'")
        member = location.member
        places_m[name] = _position_m(geometry, location, place)
        weights[row, geometry.ends[member]] = _in_bridge_axes(geometry, location, _fibre_strain(location))
        height_m = location.offset_m @ geometry.axes[member, :, 2]
        free_strain[:, row] = (geometry.free_strain + geometry.free_strain_per_m * height_m)[:, member]
    return ProbeWeights(tuple(probes), weights, free_strain, places_m)


def index_of_tag(tags: Mapping[str, int], tag: Tag, kind: str, what: str) -> int:
    """Returns the index of the node or element with this tag. `kind` and `what` word the error."""
    if (index := tags.get(str(tag).casefold())) is None:
        fix = "check its tag" if tags else "give its position as at = [x, y, z]"
        raise StructureError(f"{what} is at {kind} {tag}, but the structure has no such {kind}; {fix}")
    return index


def _point_weights(geometry: MemberGeometry, place: Place, what: str) -> tuple[Indices, Floats, Vector]:
    """Returns a point's nodes, the weights (6, nodes, 6) of its motion on theirs, and its position."""
    if isinstance(place, AtNode):
        return _node_weights(
            geometry, index_of_tag(geometry.node_tags, place.node, "node", what), place.offset_m
        )
    if isinstance(place, OnElement):
        location = _locate_on_element(geometry, place, what)
        if not geometry.bends[location.member]:
            raise StructureError(f"{what} is on element {place.element}, which is no beam; name a node")
    else:
        location = _locate_on_nearest(geometry, place, geometry.bends)
        offsets_m = place - geometry.nodes_m
        node = int(np.linalg.norm(offsets_m, axis=1).argmin())
        if geometry.node_tags and np.linalg.norm(offsets_m[node]) < min(location.outside_m, POINT_REACH_M):
            return _node_weights(geometry, node, tuple(offsets_m[node]))
        _refuse_beyond(POINT_REACH_M, location, f"{what} at {place}")
    motion = np.kron(np.eye(2), geometry.axes[location.member].T) @ _rigid_motion(location)
    weights = _in_bridge_axes(geometry, location, motion)
    return geometry.ends[location.member], weights, _position_m(geometry, location, place)


def _node_weights(geometry: MemberGeometry, node: int, offset_m: Vector) -> tuple[Indices, Floats, Vector]:
    """Does as `_point_weights` for a point that is rigidly offset from one node."""
    motion = np.eye(6)
    motion[:3, 3:] = np.cross(np.eye(3), offset_m).T
    return np.array([node]), motion[:, None], tuple((geometry.nodes_m[node] + offset_m).tolist())


def _locate_gauge(geometry: MemberGeometry, place: Place, what: str) -> _MemberLocation:
    if isinstance(place, AtNode):
        raise StructureError(
            f"{what} is at a node, which has no strain; write at = {{ element = 7, fibre_m = [0, -1.2] }}"
        )
    if isinstance(place, OnElement):
        location = _locate_on_element(geometry, place, what)
        if any(place.fibre_m) and not geometry.bends[location.member]:
            raise StructureError(f"{what} is on element {place.element}, which is no beam; remove fibre_m")
        return location
    location = _locate_on_nearest(geometry, place, geometry.gauged)
    # The outline is centred on the axis, but the real section may lie all to one side of it.
    reach_m = geometry.outline_m[location.member].min() / 2 if geometry.gauged.any() else 0.0
    _refuse_beyond(reach_m, location, f"{what} at {place}")
    return location


def _locate_on_element(geometry: MemberGeometry, place: OnElement, what: str) -> _MemberLocation:
    member = index_of_tag(geometry.member_tags, place.element, "beam or bar", what)
    if np.abs(place.fibre_m).max() > max(POINT_REACH_M, geometry.outline_m[member].max()):
        raise StructureError(f"{what} has its fibre at {place.fibre_m}, far off its element; it is in metres")
    first_m, second_m = geometry.nodes_m[geometry.ends[member]]
    return _MemberLocation(
        member, float(np.linalg.norm(second_m - first_m)), place.along, np.r_[0.0, place.fibre_m]
    )


def _locate_on_nearest(geometry: MemberGeometry, place_m: Vector, among: Mask) -> _MemberLocation:
    """Finds the nearest of the members `among`, first by outline and then by axis.

    The outline comes first because a deck's edge may be nearer to a tower's axis than to its own.
    """
    if not among.any():
        return _MemberLocation(0, 0.0, 0.0, np.zeros(3), np.inf)
    first_m, second_m = geometry.nodes_m[geometry.ends.T]
    length_m = np.linalg.norm(second_m - first_m, axis=1)
    offset_m = np.einsum("bij,bj->bi", geometry.axes, place_m - first_m)
    along_m = offset_m[:, 0].clip(0, length_m)
    offset_m[:, 0] -= along_m
    half_m = np.pad(geometry.outline_m / 2, ((0, 0), (1, 0)))
    outside_m = np.where(among, np.linalg.norm((np.abs(offset_m) - half_m).clip(min=0), axis=1), np.inf)
    best = int(np.lexsort(np.round([np.linalg.norm(offset_m, axis=1), outside_m], 6))[0])
    return _MemberLocation(
        best, length_m[best], along_m[best] / length_m[best], offset_m[best], outside_m[best]
    )


def _refuse_beyond(reach_m: float, location: _MemberLocation, what: str) -> None:
    if not location.outside_m <= reach_m:
        where = (
            "near no beam"
            if np.isinf(location.outside_m)
            else f"{location.outside_m:.1f} m from the nearest beam"
        )
        raise StructureError(
            f"{what} is {where}; give its position in metres, with x along the bridge, y across and z up"
        )


def _position_m(geometry: MemberGeometry, location: _MemberLocation, place: Place) -> Vector:
    if isinstance(place, tuple):
        return place
    on_axis_m = [1 - location.fraction, location.fraction] @ geometry.nodes_m[geometry.ends[location.member]]
    return tuple((on_axis_m + location.offset_m @ geometry.axes[location.member]).tolist())


def _in_bridge_axes(geometry: MemberGeometry, location: _MemberLocation, weights: Floats) -> Floats:
    """Rotates weights (..., 12) on both ends from the member's axes to the bridge's, as (..., 2, 6)."""
    leading = weights.shape[:-1]
    return np.asarray(weights.reshape(*leading, 4, 3) @ geometry.axes[location.member]).reshape(
        *leading, 2, 6
    )


def _axis_motion(location: _MemberLocation, derivative: int) -> Floats:
    """Returns the weights (4, 12) that give the axis's displacement and twist, or their derivative along it.

    Stretch and twist are interpolated linearly between the ends, and deflection by Hermite cubics.
    """

    def at_location(coefficients: Floats) -> Floats:
        differentiated = polynomial.polyder(coefficients, derivative, 1 / location.length_m)
        return np.asarray(polynomial.polyval(location.fraction, differentiated))

    cubic = at_location(_HERMITE) * [1, location.length_m, 1, location.length_m]
    motion = np.zeros((4, 12))
    motion[0, [0, 6]] = motion[3, [3, 9]] = at_location(np.array([[1.0, 0.0], [-1.0, 1.0]]))
    motion[1, [1, 5, 7, 11]] = cubic
    motion[2, [2, 4, 8, 10]] = cubic * [1, -1, 1, -1]  # a positive turn about y dips the axis
    return motion


def _rigid_motion(location: _MemberLocation) -> Floats:
    """Returns the weights (6, 12) of a place's displacement and rotation, in the beam's own axes."""
    axis = _axis_motion(location, 0)
    slope = _axis_motion(location, 1)
    rotation = np.array([axis[3], -slope[2], slope[1]])
    return np.vstack([axis[:3] + np.cross(rotation, location.offset_m, axisa=0, axisc=0), rotation])


def _fibre_strain(location: _MemberLocation) -> Floats:
    """Returns the weights (12,) of the Euler-Bernoulli strain ε = du/dx − y d²v/dx² − z d²w/dx²."""
    return np.asarray(_axis_motion(location, 1)[0] - location.offset_m[1:] @ _axis_motion(location, 2)[1:3])
