"""Fills a flat plate with triangles that follow given lines and shrink toward given points."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial import Delaunay, KDTree

from fem.errors import StructureError
from fem.modal import Floats, Indices, Mask

Size = Callable[[Floats], Floats]  # the wanted edge length at each of (points, 2)

SAME_PLACE_M = 1e-6
_MOST_SPLITS = 12
_CORNERS = np.array([[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]])


def graded_line(start: Floats, end: Floats, size: Size) -> Floats:
    """Returns points (points, 2) from `start` to `end`, about `size` apart."""
    fine = np.linspace(start, end, 201)
    steps = np.r_[0, np.cumsum(np.linalg.norm(fine[1] - fine[0]) / size((fine[1:] + fine[:-1]) / 2))]
    shares = np.interp(np.linspace(0, steps[-1], max(1, round(steps[-1])) + 1), steps, np.linspace(0, 1, 201))
    return np.asarray(start + shares[:, None] * (end - start))


def edges_of(lines: Sequence[Floats]) -> Floats:
    """Turns polylines of (points, 2) into edges (edges, 2, 2)."""
    return np.concatenate([np.stack([line[:-1], line[1:]], axis=1) for line in lines])


def triangulate(outline: Floats, edges: Floats, size: Size) -> tuple[Floats, Floats]:
    """Returns a conforming Delaunay triangulation (triangles, 3, 2) of the outline, and its `edges`.

    The edges (edges, 2, 2) must cover the outline, and may also run inside it. Those that the triangulation
    lacks are halved until it has them all.
    """
    inner = _inner_points(outline, edges, size)
    # Far corners keep the outline off the convex hull, where points in line would make flat triangles.
    far = outline.mean(axis=0) + 10 * np.ptp(outline) * _CORNERS
    for _ in range(_MOST_SPLITS):
        points, ends = merged(edges)
        points = np.vstack([points, inner, far])
        triangles = Delaunay(points).simplices
        sides = np.sort(np.stack([triangles, np.roll(triangles, 1, axis=1)], axis=2)).reshape(-1, 2)
        kept = np.isin(np.sort(ends) @ [len(points), 1], sides @ [len(points), 1])
        if kept.all():
            return points[triangles[_inside(points[triangles].mean(axis=1), outline)]], edges
        halves = [np.linspace(start, end, 3) for start, end in edges[~kept]]
        edges = np.concatenate([edges[kept], edges_of(halves)])
    raise StructureError("the gusset is too slender to mesh; check r, dp and h2")


def merged(places: Floats) -> tuple[Floats, Indices]:
    """Returns the distinct points (points, axes) among places (..., axes), and each place's index in them."""
    flat = places.reshape(-1, places.shape[-1])
    first = np.arange(len(flat))
    earlier, later = KDTree(flat).query_pairs(SAME_PLACE_M, output_type="ndarray").T
    np.minimum.at(first, later, earlier)
    kept, index = np.unique(first, return_inverse=True)
    return flat[kept], index.reshape(places.shape[:-1])


def _inner_points(outline: Floats, edges: Floats, size: Size) -> Floats:
    """Returns the middles of a quadtree's leaves, without those that are too near an edge."""
    low, high = outline.min(axis=0), outline.max(axis=0)
    side = float((high - low).max())
    middles, leaves = (low + side / 2)[None], []
    while len(middles):
        small = side < np.sqrt(2) * size(middles)
        leaves.append(middles[small])
        middles = (middles[~small, None] + side / 4 * _CORNERS).reshape(-1, 2)
        side = side / 2
    points = np.concatenate(leaves)
    points = points[_inside(points, outline)]
    along_edges = np.linspace(edges[:, 0], edges[:, 1], 5).reshape(-1, 2)
    return np.asarray(points[KDTree(along_edges).query(points)[0] > 0.55 * size(points)])


def _inside(points: Floats, outline: Floats) -> Mask:
    """Says of each point whether it is inside the outline, by the winding number."""
    rays = (outline - points[:, None]) @ [1, 1j]
    return np.asarray(np.abs(np.angle(np.roll(rays, 1, axis=1) * rays.conj()).sum(axis=1)) > np.pi)
