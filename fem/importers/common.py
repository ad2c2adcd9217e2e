"""What scripts and tables share: finding the deck among their nodes, and the last steps to a modal model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fem.analysis.probes import index_of_tag
from fem.analysis.reduction import Eigenmodes
from fem.analysis.spectrum import Outline, Spectrum
from fem.analysis.stations import Roadway
from fem.analysis.supports import SupportFields
from fem.importers.settings import SAME_PLACE_M, Imported, ImportedDeck
from fem.modal import Floats, Indices, ModalModel
from fem.structure.checks import require
from fem.structure.frame import tributary_m

WIDEST_STATION_SPACING_M = 8.0
FEWEST_STATIONS = 20


@dataclass(frozen=True, eq=False)
class ImportedStructure:
    """The deck and the modes of a script that has been solved, or of a table that has been read."""

    settings: Imported
    node_tags: Mapping[str, int]
    roadway: Roadway
    outline: Outline
    eigenmodes: Eigenmodes

    @property
    def gyration_m(self) -> float:
        """The deck's radius of gyration about its axis, taken as that of a uniform slab."""
        return self.settings.deck.width_m / math.sqrt(12)

    def spectrum(self) -> Spectrum:
        return self.eigenmodes.spectrum(self.roadway, self.gyration_m, self.outline)

    def inferred_supports(self) -> SupportFields | None:
        return SupportFields.inferred(self.roadway, self.eigenmodes.fields, self.eigenmodes.angular_frequency)

    def modal_model(
        self, influence: Floats | None, thermal: Floats, supports: SupportFields | None = None
    ) -> ModalModel:
        """Adds load stations and wind areas. `influence` (probes, nodes, 6) gives the static correction.

        Without `supports`, they are inferred from the mode shapes.
        """
        supports = supports or self.inferred_supports()
        deck, x_m = self.settings.deck, self.roadway.axis_m[:, 0]
        areas = [
            deck.aerodynamics.areas(length_m, deck.width_m, deck.depth_m) for length_m in tributary_m(x_m)
        ]
        off_deck = {
            index_of_tag(self.node_tags, tag, "node", "one of drag_areas_m2"): np.pad(
                [[area_m2]], ((0, 1), (0, 2))
            )
            for tag, area_m2 in self.settings.drag_areas_m2.items()
        }
        spacing_m = min(WIDEST_STATION_SPACING_M, float(np.ptp(x_m)) / FEWEST_STATIONS)
        probe_x_m = [place_m[0] for place_m in self.outline.places_m.values()]
        stations = self.roadway.stations(spacing_m, probe_x_m, np.array(areas), off_deck)
        damping_ratios = [self.settings.damping_ratio]
        return self.eigenmodes.modal_model(
            influence, thermal, stations, deck.lanes_y_m, damping_ratios, supports
        )


def find_roadway(
    deck: ImportedDeck, nodes_m: Floats, tags: Mapping[str, int], grounded: Sequence[int] = ()
) -> Roadway:
    """Groups the deck's nodes into cross-sections. Of nodes above one another, the highest carries loads.

    A `grounded` node does not if another shares its place, as the two ends of a bearing often do.
    """
    nodes = np.unique(np.array(deck.indices(tags, nodes_m), dtype=np.intp))
    rank_m = nodes_m[:, 2] - SAME_PLACE_M * np.isin(np.arange(len(nodes_m)), grounded)
    length_m, width_m, height_m = np.ptp(nodes_m[nodes], axis=0).tolist()
    require(
        length_m > max(width_m, height_m, SAME_PLACE_M),
        "deck.nodes do not run along the bridge; check them, and conventions.along",
    )
    require(
        deck.width_m / 4 <= length_m <= 20_000,
        f"deck.nodes make a deck {length_m:.3g} m long; check conventions.length",
    )
    sections = [
        [int(stack[rank_m[stack].argmax()]) for stack in _groups(section, nodes_m[:, 1])]
        for section in _groups(nodes, nodes_m[:, 0])
    ]
    roadway = Roadway(nodes_m, sections, deck.lanes_y_m)
    steps_m = np.abs(np.diff(roadway.axis_m, axis=0))
    uneven = (np.diff([len(section) for section in sections]) != 0) | (
        steps_m[:, 1:].max(axis=1) > steps_m[:, 0]
    )
    require(
        len(sections) >= 3 and not uneven.any(),
        f"deck.nodes are uneven near x = {roadway.axis_m[np.r_[uneven, True].argmax(), 0]:g} m; name three "
        "or more nodes in one line along the deck, or several lines that have their nodes at the same x",
    )
    return roadway


def _groups(nodes: Indices, coordinate_m: Floats) -> list[Indices]:
    """Groups the nodes that share a coordinate, in ascending order of it."""
    ordered = nodes[np.argsort(coordinate_m[nodes], kind="stable")]
    return np.split(ordered, np.flatnonzero(np.diff(coordinate_m[ordered]) > SAME_PLACE_M) + 1)
