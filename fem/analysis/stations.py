"""Load stations: where wind and traffic act, and how their loads reach the nodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fem.modal import Floats
from fem.structure.frame import FREEDOMS, Frame, tributary_m

# The freedoms that SIDEWAYS, UPWARD and TWISTING loads act on, and then the one along the bridge.
_MOTIONS = [FREEDOMS.index(freedom) for freedom in ("y", "z", "rx", "x")]

# Some nodes, and the weights (4, nodes, 6) on their freedoms that give a place's motion.
_Interpolation = tuple[Sequence[int], Floats]


@dataclass(frozen=True, eq=False)
class Stations:
    """The places at which loads act.

    First come those of the deck in order of x, then those off it, and then a row under each lane of a wide
    deck.
    """

    places_m: Floats  # (stations, 3)
    deck_length_m: Floats  # (stations,)
    weights: sparse.csr_array  # (3 × stations, nodes × 6); its transpose turns loads into nodal loads
    wind_areas: Floats  # (2, 3, stations): areas, and their slopes

    def motion(self, fields: Floats) -> Floats:
        """Returns the stations' motion (3, stations, fields) in displacement fields (fields, nodes, 6)."""
        moved = self.weights @ fields.reshape(len(fields), -1).T
        return np.asarray(moved).reshape(3, len(self.places_m), len(fields))


@dataclass(frozen=True, eq=False)
class Roadway:
    """The deck as cross-sections in order of x. Each is one node of a spine, or several in order of y."""

    nodes_m: Floats  # (nodes, 3), of the whole structure
    sections: Sequence[Sequence[int]]
    lanes_y_m: Sequence[float]  # from the deck's axis

    @classmethod
    def of(cls, frame: Frame) -> "Roadway":
        sections = list(zip(*(frame.girders or [frame.deck]), strict=True))
        return cls(np.array(frame.nodes_m, dtype=float), sections, frame.lanes_y_m)

    @property
    def axis_m(self) -> Floats:
        """(sections, 3), half way between each section's outer nodes."""
        outer_m = self.nodes_m[[[nodes[0], nodes[-1]] for nodes in self.sections]]
        return np.asarray(outer_m.mean(axis=1))

    def motion(self, fields: Floats) -> Floats:
        """Returns the sideways, upward, twisting and lengthwise motion (4, sections, fields) of the deck."""
        interpolations = map(self._section_motion, self.sections)
        moved = [np.einsum("dnf,mnf->dm", weights, fields[:, nodes]) for nodes, weights in interpolations]
        return np.asarray(np.stack(moved, axis=1), dtype=float)

    def stations(
        self,
        spacing_m: float,
        probe_x_m: Iterable[float],
        on_deck: Floats,
        off_deck: Mapping[int, Floats],
    ) -> Stations:
        """Places the load stations about `spacing_m` apart, and at each probe.

        Wind areas with their slopes are `on_deck` (sections, 2, 3), and (2, 3) at each node of `off_deck`.
        """
        axis_m = self.axis_m
        kept = _kept_sections(axis_m[:, 0], spacing_m, probe_x_m)
        sections = [self.sections[index] for index in kept]
        places_m = [*axis_m[kept], *self.nodes_m[list(off_deck)]]
        interpolations = [
            self._section_motion(nodes) for nodes in (*sections, *([node] for node in off_deck))
        ]
        if any(len(nodes) > 1 for nodes in sections):
            for y_m in self.lanes_y_m:
                places_m += list(axis_m[kept] + [0, y_m, 0])
                interpolations += [self._lane_motion(nodes, y_m) for nodes in sections]

        # A section between two stations is shared by the lever rule.
        between = np.interp(axis_m[:, 0], axis_m[kept, 0], np.arange(len(kept)))
        shares = (1 - np.abs(np.arange(len(kept))[:, None] - between)).clip(min=0)
        areas = np.zeros((len(interpolations), 2, 3))
        areas[: len(kept) + len(off_deck)] = [*np.tensordot(shares, on_deck, axes=1), *off_deck.values()]
        deck_length_m = np.pad(tributary_m(axis_m[kept, 0]), (0, len(interpolations) - len(kept)))
        return Stations(
            np.array(places_m), deck_length_m, self._matrix(interpolations), areas.transpose(1, 2, 0)
        )

    def _section_motion(self, nodes: Sequence[int]) -> _Interpolation:
        """Returns the weights of a cross-section's rigid motion: a straight line fitted by least squares."""
        weights = np.zeros((4, len(nodes), 6))
        weights[range(4), :, _MOTIONS] = 1 / len(nodes)
        if len(nodes) > 1:
            weights[1:3] = 0
            weights[1:3, :, 2] = np.linalg.pinv(np.vander(self._across_m(nodes), 2, increasing=True))
        return nodes, weights

    def _lane_motion(self, nodes: Sequence[int], y_m: float) -> _Interpolation:
        """Returns the weights of the motion under a lane, which two nodes share by the lever rule."""
        _, weights = self._section_motion(nodes)
        if len(nodes) == 1:
            weights[1] += y_m * weights[2]
            return nodes, weights
        across_m = self._across_m(nodes)
        before = int(np.clip(np.searchsorted(across_m, y_m) - 1, 0, len(nodes) - 2))
        share = (y_m - across_m[before]) / (across_m[before + 1] - across_m[before])
        weights[1] = 0
        weights[1, before : before + 2, 2] = 1 - share, share
        return nodes, weights

    def _across_m(self, nodes: Sequence[int]) -> Floats:
        y_m = self.nodes_m[list(nodes), 1]
        return np.asarray(y_m - (y_m[0] + y_m[-1]) / 2)

    def _matrix(self, interpolations: Sequence[_Interpolation]) -> sparse.csr_array:
        matrix = sparse.lil_array((3 * len(interpolations), 6 * len(self.nodes_m)))
        for station, (nodes, weights) in enumerate(interpolations):
            for direction, node, freedom in np.argwhere(weights[:3]).tolist():
                row = direction * len(interpolations) + station
                column = 6 * nodes[node] + freedom
                matrix[row, column] = weights[direction, node, freedom]
        return matrix.tocsr()


def frame_stations(frame: Frame, probe_x_m: Iterable[float]) -> Stations:
    """Returns a frame's load stations. Each node off the deck that is exposed to wind becomes one."""
    areas = np.zeros((len(frame.nodes_m), 2, 3))
    for exposure in frame.exposures:
        areas[exposure.node] += exposure.area, exposure.area_slope
    off_deck = sorted({exposure.node for exposure in frame.exposures} - set(frame.deck))
    return Roadway.of(frame).stations(
        frame.station_spacing_m, probe_x_m, areas[list(frame.deck)], {node: areas[node] for node in off_deck}
    )


def _kept_sections(x_m: Floats, spacing_m: float, probe_x_m: Iterable[float]) -> list[int]:
    """Chooses evenly spaced sections, and those around each probe, where its influence line has its peak."""
    even_m = np.linspace(x_m[0], x_m[-1], max(1, round(np.ptp(x_m) / spacing_m)) + 1)
    even, probed = (np.interp(places_m, x_m, np.arange(len(x_m))) for places_m in (even_m, list(probe_x_m)))
    return sorted(set(map(int, [*np.round(even), *np.floor(probed), *np.ceil(probed)])))
