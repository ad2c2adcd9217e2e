"""A structure's frequencies and mode shapes alone: enough to pair, update and draw them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fem.modal import Floats, Indices, Probe, rows_of
from fem.places import Vector
from fem.structure.frame import tributary_m

MOTIONS = ("lateral", "vertical", "torsional", "longitudinal")
# A mode with less of its energy in the deck belongs to the towers or the cables.
_LEAST_DECK_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Outline:
    """What a drawing shows of a structure."""

    nodes_m: Floats  # (nodes, 3)
    beams: Indices  # (beams, 2), their nodes
    cables: Indices  # (cables, 2)
    supports: Indices  # (supports,)
    deck_m: Floats  # (sections, 3), the deck's axis
    deck_width_m: float
    places_m: dict[str, Vector]


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Natural frequencies and mass-normalised mode shapes, at the probes, along the deck and at all nodes."""

    frequency_hz: Floats  # (modes,), ascending
    probes: tuple[Probe, ...]
    shapes: Floats  # (probes, modes)
    deck_x_m: Floats  # (sections,)
    deck_shapes: Floats  # (motions, sections, modes); twist is times the deck's radius of gyration
    outline: Outline
    node_shapes: Floats  # (modes, nodes, 3)
    notes: tuple[str, ...] = ()  # what a person should check in the model

    def rows(self, probes: Sequence[Probe]) -> list[int]:
        return rows_of(self.probes, probes)

    @property
    def shares(self) -> Floats:
        """The deck's kinetic energy (motions, modes), relative to the mode with the most in the deck."""
        energy = tributary_m(self.deck_x_m) @ self.deck_shapes**2
        return np.asarray(energy / (energy.sum(axis=0).max() or 1.0))

    @property
    def kinds(self) -> tuple[str, ...]:
        """Each mode's main motion of the deck, or "other"."""
        in_deck = self.shares.sum(axis=0) >= _LEAST_DECK_SHARE
        return tuple(np.where(in_deck, np.array(MOTIONS)[self._main_motions], "other").tolist())

    @property
    def symmetry(self) -> Floats:
        """The symmetry of each mode's main motion about the deck's middle, from 1 to −1."""
        x_m, length_m = self.deck_x_m, tributary_m(self.deck_x_m)
        main = self.deck_shapes[self._main_motions, :, np.arange(len(self.frequency_hz))]
        mirrored = np.array([np.interp(x_m[0] + x_m[-1] - x_m, x_m, shape) for shape in main])
        return np.asarray((main * mirrored) @ length_m / np.maximum(main**2 @ length_m, 1e-300))

    @property
    def _main_motions(self) -> Indices:
        # A hanging deck swings lengthwise as it bends, and engineers name such a mode for its bending.
        return np.asarray((self.shares.T * [1, 1, 1, 0.5]).argmax(axis=1))
