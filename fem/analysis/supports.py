"""The supports of a structure, and the static displacement fields that their movements give it.

A support is one abutment, pier or anchorage: all the fixed nodes that lie close together along the bridge.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from fem.analysis.stations import Roadway
from fem.modal import Floats, Indices, Mask

# Fixed nodes belong to one support if the gap between them is under both of these.
_SAME_SUPPORT_M, _SAME_SUPPORT_SHARE = 10.0, 0.05  # the second is a share of the structure's length
_RIGID_WITHIN = 0.02  # how nearly all the supports together must move every node as far as they go
_HELD_BELOW = 0.1  # the deck is on a support where it is this much less mobile than at its most


@dataclass(frozen=True, eq=False)
class SupportFields:
    """The displacement of every node for a unit movement of each support along x, y and z."""

    places_m: Floats  # (supports, 3), in order of x
    fields: Floats  # (3, supports, nodes, 6)

    @classmethod
    def solved(cls, nodes_m: Floats, support_of_node: Indices, fields: Floats) -> "SupportFields | None":
        """Returns None unless the fields add up to a rigid movement, as they do when no support is missed."""
        rigid = fields.sum(axis=1)[..., :3] - np.eye(3)[:, None]
        if not np.abs(rigid).max() < _RIGID_WITHIN:
            return None
        members_m = [nodes_m[support_of_node == support] for support in range(fields.shape[1])]
        return cls(np.array([[*each[:, :2].mean(axis=0), each[:, 2].min()] for each in members_m]), fields)

    @classmethod
    def inferred(cls, roadway: Roadway, modes: Floats, angular_frequency: Floats) -> "SupportFields | None":
        """Finds the supports from mode shapes (modes, nodes, 6) alone, where the deck hardly moves up.

        Across and up, the deck follows a natural cubic spline through them, which is exact for a uniform
        continuous beam. Along the bridge it follows their mean. It is None with fewer than two supports.
        """
        mobility = np.linalg.norm(roadway.motion(modes)[1] / angular_frequency, axis=1)
        places_m = roadway.axis_m[_held_sections(mobility)]
        if len(places_m) < 2:
            return None
        spline = CubicSpline(places_m[:, 0], np.eye(len(places_m)), bc_type="natural")
        x_m = roadway.nodes_m[:, 0]
        shape, slope = spline(x_m).T, spline(x_m, 1).T
        fields = np.zeros((3, *shape.shape, 6))
        fields[0, ..., 0] = 1 / len(places_m)
        fields[1, ..., 1], fields[1, ..., 5] = shape, slope
        fields[2, ..., 2], fields[2, ..., 4] = shape, -slope
        # A plane section stays plane, so a node off the deck's axis moves along the bridge as that turns.
        for axis in (1, 2):
            offset_m = roadway.nodes_m[:, axis] - np.interp(x_m, *roadway.axis_m[:, [0, axis]].T)
            fields[axis, ..., 0] = -slope * offset_m
        return cls(places_m, fields)


def group_supports(nodes_m: Floats, held: Mask) -> Indices:
    """Returns the support (nodes,) nearest to each node that is `held` (nodes, 3), and −1 for the others.

    The nodes that are held vertically say where the supports are, since a plane model holds all sideways.
    """
    x_m = nodes_m[:, 0]
    bearing_x_m = np.sort(x_m[held[:, 2]])
    if not len(bearing_x_m):
        return np.full(len(x_m), -1)
    gaps = np.flatnonzero(np.diff(bearing_x_m) > min(_SAME_SUPPORT_M, _SAME_SUPPORT_SHARE * np.ptp(x_m)))
    borders_m = (bearing_x_m[gaps] + bearing_x_m[gaps + 1]) / 2
    return np.where(held.any(axis=1), np.searchsorted(borders_m, x_m), -1)


def _held_sections(mobility: Floats) -> list[int]:
    """Returns the least mobile section of each stretch of deck that hardly moves."""
    held = np.flatnonzero(mobility < _HELD_BELOW * mobility.max())
    stretches = np.split(held, np.flatnonzero(np.diff(held) > 1) + 1)
    return [int(stretch[mobility[stretch].argmin()]) for stretch in stretches if len(stretch)]
