"""The thermal movement of a structure of which only the nodes and the modes are known."""

import numpy as np
from numpy.polynomial import Polynomial
from scipy.interpolate import CubicSpline

from fem.importers.common import ImportedStructure
from fem.modal import THERMAL_CASES, UPWARD, Floats
from fem.structure.frame import tributary_m

# A section that moves lengthwise less than this share of the most mobile one is on a fixed bearing.
_FIXED_BELOW = 0.1
_ANCHORED_BELOW = 0.01  # the same for a node in the ground
_LEAST_RISE = 0.04  # of an arch or a main cable, as a share of its span
_OFF_PARABOLA = 0.05  # how far its nodes may lie from a parabola, as a share of its rise


def lengthening(structure: ImportedStructure) -> Floats:
    """Returns the displacements (nodes, 6) for each °C, as the deck lengthens from where it is held."""
    roadway, eigenmodes = structure.roadway, structure.eigenmodes
    x_m = roadway.axis_m[:, 0]
    mobility = np.linalg.norm(roadway.motion(eigenmodes.fields)[3] / eigenmodes.angular_frequency, axis=1)
    held_m = x_m[mobility.argmin()] if mobility.min() < _FIXED_BELOW * mobility.max() else x_m[[0, -1]].mean()
    field = np.zeros((len(roadway.nodes_m), 6))
    field[roadway.sections, 0] = structure.settings.expansion_per_c * (x_m - held_m)[:, None]
    return field


def modal_warming(structure: ImportedStructure) -> Floats:
    """Returns the modal displacements (thermal cases, modes) for each °C, which add to the `lengthening`."""
    displacements = np.zeros((len(THERMAL_CASES), len(structure.eigenmodes.fields)))
    displacements[-1] = _bow(structure)
    if (chord := _parabolic_chord(structure)) and (anchors_x_m := _anchors_x_m(structure, chord)):
        curvature = float(chord.deriv(2)(0))
        case = THERMAL_CASES.index("cables" if curvature > 0 else "towers")
        displacements[case] = _held_expansion(structure, curvature, *anchors_x_m)
    return displacements


def _bow(structure: ImportedStructure) -> Floats:
    """Returns the modal displacements (modes,) when the deck's top is 1 °C warmer than its bottom.

    The free curvature κ gives each mode the force EI κ ∫ φ″ dx. The deck's bending holds no more than a
    mode's whole strain energy, so EI is taken as the least of ω² / ∫ φ″² dx, as it is in a uniform beam.
    """
    eigenmodes, x_m = structure.eigenmodes, structure.roadway.axis_m[:, 0]
    upward = structure.roadway.motion(eigenmodes.fields)[UPWARD]
    curvature = CubicSpline(x_m, upward)(x_m, 2)
    lengths_m, stiffness = tributary_m(x_m), eigenmodes.angular_frequency**2
    rigidity = 1 / (np.max(lengths_m @ curvature**2 / stiffness) + 1e-60)
    free_curvature = -structure.settings.expansion_per_c / structure.settings.deck.depth_m
    return np.asarray(rigidity * free_curvature * (lengths_m @ curvature) / stiffness)


def _held_expansion(structure: ImportedStructure, curvature: float, first_m: float, last_m: float) -> Floats:
    """Returns the modal displacements (modes,) when an arch or a cable warms by 1 °C between its anchorages.

    Free, it would reach further by α D, where D is their distance. It takes that up by a deflection w with
    −z″ ∫ w dx = α D, where z″ is its `curvature`. The change in its thrust acts as a uniform load, so w has
    the shape that such a load gives.
    """
    eigenmodes, x_m = structure.eigenmodes, structure.roadway.axis_m[:, 0]
    lengths_m = tributary_m(x_m) * ((first_m <= x_m) & (x_m <= last_m))
    areas = lengths_m @ structure.roadway.motion(eigenmodes.fields)[UPWARD]
    under_uniform_load = areas / eigenmodes.angular_frequency**2
    area_m2 = -structure.settings.expansion_per_c * (last_m - first_m) / curvature
    return np.asarray(under_uniform_load * area_m2 / (under_uniform_load @ areas))


def _parabolic_chord(structure: ImportedStructure) -> Polynomial | None:
    """Returns z(x) of an arch or a main cable, if the nodes furthest from the longest span lie on one."""
    if not (supports := structure.inferred_supports()):
        return None
    ends_m, axis_m = supports.places_m[:, 0], structure.roadway.axis_m
    span = np.diff(ends_m).argmax()
    middle_m, span_m = ends_m[span : span + 2].mean(), ends_m[span + 1] - ends_m[span]
    x_m, _, z_m = structure.roadway.nodes_m.T
    distance_m = np.abs(z_m - np.interp(x_m, axis_m[:, 0], axis_m[:, 2]))
    is_off_deck = (distance_m > structure.settings.deck.depth_m) & (np.abs(x_m - middle_m) < 0.4 * span_m)
    furthest_first = np.flatnonzero(is_off_deck)[np.argsort(-distance_m[is_off_deck])]
    nodes = furthest_first[np.unique(x_m[furthest_first].round(1), return_index=True)[1]]
    if len(nodes) < 4:
        return None
    chord = Polynomial.fit(x_m[nodes], z_m[nodes], 2)
    rise_m = abs(chord.deriv(2)(0)) * span_m**2 / 8
    fits = np.std(chord(x_m[nodes]) - z_m[nodes]) < _OFF_PARABOLA * rise_m
    return chord if fits and rise_m > _LEAST_RISE * span_m else None


def _anchors_x_m(structure: ImportedStructure, chord: Polynomial) -> tuple[float, float] | None:
    """Returns where the ground holds both ends of the chord. A tied arch, which is free to expand, has None.

    An arch ends in fixed nodes on its own curve, and a cable in the first ones beyond the deck.
    """
    eigenmodes, deck_x_m = structure.eigenmodes, structure.roadway.axis_m[:, 0]
    x_m, _, z_m = structure.roadway.nodes_m.T
    mobility = np.linalg.norm(eigenmodes.fields[..., 0].T / eigenmodes.angular_frequency, axis=1)
    if chord.deriv(2)(0) > 0:
        is_end = (x_m < deck_x_m[0]) | (x_m > deck_x_m[-1])
    else:
        is_end = np.abs(chord(x_m) - z_m) < structure.settings.deck.depth_m
    anchors_m = x_m[is_end & (mobility < _ANCHORED_BELOW * mobility.max())]
    before_m, after_m = anchors_m[anchors_m < chord.domain[0]], anchors_m[anchors_m > chord.domain[1]]
    return (before_m.max(), after_m.min()) if len(before_m) and len(after_m) else None
