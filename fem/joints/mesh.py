"""A quarter of the truss in shell elements: half of its span, and of its width.

Every panel is the same cell, from one vertical's axis to the next, and the cell is the same upside down. So
only two half-joints are meshed, one plain and one with a diagonal, and each serves many times.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from fem.builders.truss_geometry import Truss
from fem.joints.triangles import SAME_PLACE_M, Size, edges_of, graded_line, merged, triangulate
from fem.modal import Floats, Indices, Mask

# Sizes at fineness 1. A gusset's elements are smallest at the flanges' tips and the rim's corners, as shares
# of h2, and no larger than a share of h1. A member's are shortest at its ends, as a share of its height.
_AT_TIPS, _AT_CORNERS, _LARGEST, _AT_ENDS = 0.15, 0.45, 0.6, 0.2
# How fast the size grows with the distance from those places.
_GUSSET_GROWTH, _MEMBER_GROWTH = 0.6, 1.5


@dataclass(frozen=True, eq=False)
class Mesh:
    """The shell elements of a quarter of the truss.

    x runs from the support, y from the members' middle plane, and z from the lower chord's axis.
    """

    nodes_m: Floats  # (nodes, 3)
    corners: Indices  # (elements, 4); a triangle repeats its last
    thickness_m: Floats  # (elements,)


@dataclass(frozen=True, eq=False)
class _Plates:
    """Shell elements with their own corner coordinates, before shared nodes are merged."""

    corners_m: Floats  # (elements, 4, 3)
    thickness_m: Floats

    @classmethod
    def of(cls, corners_m: Floats, thickness_m: float) -> "_Plates":
        return cls(corners_m, np.full(len(corners_m), thickness_m))

    def __add__(self, other: "_Plates") -> "_Plates":
        return _Plates(np.r_[self.corners_m, other.corners_m], np.r_[self.thickness_m, other.thickness_m])

    def placed(self, x_m: float, z_m: float, x_sign: int = 1, z_sign: int = 1) -> "_Plates":
        """Returns a copy that is mirrored by the signs, and then moved."""
        return _Plates(self.corners_m * [x_sign, 1, z_sign] + [x_m, 0, z_m], self.thickness_m)


def mesh(truss: Truss, fineness: int) -> Mesh:
    """Meshes a quarter of the truss. The elements' size is inversely proportional to `fineness`."""
    parts = _Parts(truss, fineness)
    panel_m = truss.panel_m
    depth_m = truss.depth_m
    plain = parts.plain_joint()
    half_vertical = parts.half_vertical()
    lower = plain + parts.chord() + half_vertical + parts.braced_joint().placed(panel_m, 0, -1)
    cell = lower + lower.placed(panel_m, depth_m, -1, -1) + parts.diagonal().placed(panel_m, 0, -1)
    plates = (plain + half_vertical + plain.placed(0, depth_m, 1, -1)).placed(0, 0, -1)
    for panel in range(truss.ns // 2):
        plates += cell.placed(panel * panel_m, 0)
    return Mesh(*merged(plates.corners_m), plates.thickness_m)


class _Parts:
    """Meshes joints and members in a joint's own axes.

    A cut is the row of nodes where a member leaves a gusset.
    """

    def __init__(self, truss: Truss, fineness: int) -> None:
        self.truss, self.arms, self.fineness = truss, truss.arms, fineness
        self.half_chord_m = truss.h1_m / 2
        self.half_web_m = truss.h2_m / 2
        self.along = np.array([math.cos(truss.slope), math.sin(truss.slope)])
        across_m = np.linspace(-self.half_web_m, self.half_web_m, 2 * fineness + 1)
        self.vertical_cut = np.array([(x_m, self.arms.vertical_m) for x_m in across_m[fineness:]])
        self.diagonal_cut = self.arms.diagonal_m * self.along + np.outer(across_m, self.along[::-1] * [-1, 1])
        # Shear lag is sharpest beside the gusset, so a flange's elements are narrowest there.
        self.flange_y_m = truss.w_m / 2 * (1 - np.linspace(0, 1, 2 * fineness + 1) ** 1.7)

    def plain_joint(self) -> _Plates:
        toe = (self.arms.plain_m, self.half_chord_m)
        heel = (self.half_web_m, self.half_chord_m + self.truss.h2_m)
        return self._half_joint([toe, heel, self.vertical_cut[-1]], [])

    def braced_joint(self) -> _Plates:
        lower, upper, cut = self.truss.chord_fillet, self.truss.web_fillet, self.diagonal_cut
        rim = [*lower, cut[0], cut[-1], *upper[::-1], self.vertical_cut[-1]]
        return self._half_joint(rim, [(end - self.truss.dp_m * self.along, end) for end in cut[[0, -1]]])

    def chord(self) -> _Plates:
        first = self._chord_cut(self.arms.plain_m)
        last = self._chord_cut(self.truss.panel_m - self.arms.braced_m)
        return self._member(first, last, self.truss.ht1_m, self.truss.wt1_m, flanges=(0, -1))

    def half_vertical(self) -> _Plates:
        last = self.vertical_cut * [1, -1] + [0, self.truss.depth_m]
        return self._member(self.vertical_cut, last, self.truss.ht2_m, self.truss.wt2_m, flanges=(-1,))

    def diagonal(self) -> _Plates:
        last = np.array([self.truss.panel_m, self.truss.depth_m]) - self.diagonal_cut[::-1]
        return self._member(self.diagonal_cut, last, self.truss.ht2_m, self.truss.wt2_m, flanges=(0, -1))

    def _chord_cut(self, x_m: float) -> Floats:
        return np.linspace([x_m, -self.half_chord_m], [x_m, self.half_chord_m], 2 * self.fineness + 1)

    def _member(
        self, first: Floats, last: Floats, side_m: float, flange_m: float, flanges: Sequence[int]
    ) -> _Plates:
        """Meshes a member between two cuts, with its shortest elements at its ends."""
        ends = np.array([first[0], last[0]])
        height_m = 2 * self.fineness * float(np.linalg.norm(first[1] - first[0]))
        line = graded_line(ends[0], ends[1], self._size(ends, _AT_ENDS * height_m, _MEMBER_GROWTH))
        grid = first + (line - first[0])[:, None]
        plates = _Plates.of(self._on_side(_quadrilaterals(grid)), side_m)
        return plates + self._flanges(edges_of([grid[:, index] for index in flanges]), flange_m)

    def _half_joint(
        self, rim: Sequence[ArrayLike], diagonal_runs: Sequence[tuple[Floats, Floats]]
    ) -> _Plates:
        """Meshes the gusset on one side of a vertical, with the flanges that run on inside it.

        `rim` leads from the chord's cut to the vertical's. A run is a flange's line, from its tip to its cut.
        """
        points = np.array(rim, dtype=float)
        half_m = self.half_chord_m
        top = self.vertical_cut[0]
        chord_cut = self._chord_cut(points[0, 0])
        runs = [(points[-1] - [0, self.truss.dp_m], points[-1]), *diagonal_runs]
        tips = np.array([tip for tip, _ in runs])
        size = self._gusset_size(tips, points)

        # Both halves of a joint must have the same nodes on the vertical's axis.
        above = graded_line(np.array([0, half_m]), top, self._gusset_size(tips[:1], points[-1:]))
        lines = [self._chord_cut(0), above, chord_cut, self.vertical_cut]
        chord_runs = [(np.array([0, z_m]), np.array([points[0, 0], z_m])) for z_m in (-half_m, half_m)]
        for start, end in _pieces([*pairwise(points), *runs, *chord_runs]):
            is_cut = np.allclose([start, end], self.diagonal_cut[[0, -1]], rtol=0, atol=SAME_PLACE_M)
            lines.append(self.diagonal_cut if is_cut else graded_line(start, end, size))
        outline = np.array([(0, -half_m), chord_cut[0], *points, top])
        triangles, edges = triangulate(outline, edges_of(lines), size)

        plates = _Plates.of(self._on_side(triangles[:, [0, 1, 2, 2]]), self.truss.tk_m)
        for group, thickness_m in ((chord_runs, self.truss.wt1_m), (runs, self.truss.wt2_m)):
            carried = np.any([_lie_on(edges, *run).all(axis=1) for run in group], axis=0)
            plates += self._flanges(edges[carried], thickness_m)
        return plates

    def _gusset_size(self, tips: Floats, corners: Floats) -> Size:
        by_tips = self._size(tips, _AT_TIPS * self.truss.h2_m, _GUSSET_GROWTH)
        by_corners = self._size(corners, _AT_CORNERS * self.truss.h2_m, _GUSSET_GROWTH)
        largest_m = _LARGEST * self.truss.h1_m / self.fineness
        return lambda points: np.minimum(by_tips(points), by_corners(points)).clip(max=largest_m)

    def _size(self, toward: Floats, smallest_m: float, growth: float) -> Size:
        """Returns a size function that grows linearly with the distance from the nearest of `toward`."""
        nearest = KDTree(toward)
        return lambda points: (smallest_m + growth * np.asarray(nearest.query(points)[0])) / self.fineness

    def _on_side(self, points: Floats) -> Floats:
        return np.insert(points, 1, self.truss.w_m / 2, axis=-1)

    def _flanges(self, edges: Floats, thickness_m: float) -> _Plates:
        """Extrudes edges (edges, 2, 2) of the side plates to the middle plane."""
        grids = np.stack([np.insert(edges, 1, y_m, axis=-1) for y_m in self.flange_y_m], axis=1)
        return _Plates.of(_quadrilaterals(grids), thickness_m)


def _quadrilaterals(grid: Floats) -> Floats:
    """Turns a grid of nodes (..., rows, columns, axes) into elements (elements, 4, axes)."""
    corners = [grid[..., :-1, :-1, :], grid[..., 1:, :-1, :], grid[..., 1:, 1:, :], grid[..., :-1, 1:, :]]
    return np.stack(corners, axis=-2).reshape(-1, 4, grid.shape[-1])


def _lie_on(points: Floats, start: Floats, end: Floats) -> Mask:
    """Says of each point whether it lies on the straight line from `start` to `end`."""
    share = (
        (points - start) @ (end - start) / max(float((end - start) @ (end - start)), SAME_PLACE_M**2)
    ).clip(0, 1)
    return np.asarray(
        np.linalg.norm(start + share[..., None] * (end - start) - points, axis=-1) < SAME_PLACE_M
    )


def _pieces(lines: Sequence[tuple[Floats, Floats]]) -> Floats:
    """Breaks straight lines at each other's ends into (pieces, 2, 2). Where two overlap, one is kept."""
    points, ends = merged(np.array(lines))
    pieces: dict[frozenset[int], tuple[int, int]] = {}
    for start, end in points[ends]:
        passed = np.flatnonzero(_lie_on(points, start, end))
        for pair in pairwise(passed[np.argsort(np.linalg.norm(points[passed] - start, axis=1))].tolist()):
            pieces.setdefault(frozenset(pair), pair)
    return np.asarray(points[np.array(list(pieces.values()))])
