"""A frame's mass and tangent stiffness about its dead-load state, and the loads that warming makes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fem.analysis.linear_model import FactoredModel, LinearModel
from fem.modal import GRAVITY_M_S2, THERMAL_CASES, Floats, Indices, Mask
from fem.structure.frame import FREEDOMS, Cable, Ends, Frame

GRADIENT_CASE = THERMAL_CASES.index("deck top minus bottom")


def tangent_model(frame: Frame) -> LinearModel:
    """Linearises a frame about its dead-load state.

    Cables have their stated tension. A static solve finds the beams' axial forces, for the P-delta effect.
    """
    model = elastic_model(frame)
    model = _with_geometric_stiffness(model, model.beam_ends, beam_tension_n(frame, model))
    arms = model.arms[frame.chords_m(model.arms.tolist()).any(axis=1)]
    outward = member_axes(frame.chords_m(arms.tolist()))[:, 0]
    return _with_geometric_stiffness(model, arms, np.vecdot(dead_load(frame, model)[arms[:, 1], :3], outward))


def beam_tension_n(frame: Frame, model: LinearModel) -> Floats:
    """Solves the frame's elastic `model` for the beams' tension under dead load, (beams,)."""
    moved_m = FactoredModel(model).displacements(dead_load(frame, model)[None])[0, :, :3]
    first, second = model.beam_ends.T
    length_m = np.linalg.norm(model.nodes_m[second] - model.nodes_m[first], axis=1)
    stretch_m = np.vecdot(moved_m[second] - moved_m[first], model.beam_axes[:, 0])
    area_m2, modulus_pa = model.beam_sections.T[:2]
    return np.asarray(modulus_pa * area_m2 * stretch_m / length_m)


def cable_stiffness_n_m(cable: Cable, chord_m: Floats) -> float:
    """Returns a cable's axial stiffness, softened by its sag as in Ernst's (1965) equivalent modulus.

        k = (EA / L) / (1 + (w l)² EA / (12 T³))

    Here w is the weight for each metre, l the horizontal length, and T the tension.
    """
    rigidity_n = cable.elastic_modulus_pa * cable.area_m2
    weight_n = cable.mass_kg_m * GRAVITY_M_S2 * np.hypot(*chord_m[:2])
    sag = weight_n**2 * rigidity_n / (12 * cable.tension_n**3)
    return float(rigidity_n / (1 + sag) / np.linalg.norm(chord_m))


class NamedCable(NamedTuple):
    cable: Cable
    stiffness_n: float  # the force for a unit strain of its chord


def named_cables(frame: Frame) -> dict[str, NamedCable]:
    """Returns the stays and the hangers, by names that are in lower case."""
    named = [cable for cable in frame.cables if cable.name]
    chords_m = frame.chords_m([cable.ends for cable in named]) if named else ()
    return {
        cable.name: NamedCable(cable, cable_stiffness_n_m(cable, chord_m) * float(np.linalg.norm(chord_m)))
        for cable, chord_m in zip(named, chords_m, strict=True)
    }


def free_strains(frame: Frame) -> tuple[Floats, Floats]:
    """Returns the strain for each °C of unrestrained beams at their axis, and its rise per metre upward.

    Both are (thermal cases, beams).
    """
    at_axis, per_m = np.zeros((2, len(THERMAL_CASES), len(frame.beams)))
    for index, beam in enumerate(frame.beams):
        at_axis[THERMAL_CASES.index(beam.thermal_group), index] = beam.section.expansion_per_c
        if beam.thermal_group == "deck" and beam.sunlit:
            per_m[GRADIENT_CASE, index] = beam.section.expansion_per_c / beam.section.depth_m
    return at_axis, per_m


def thermal_loads(frame: Frame, model: LinearModel) -> Floats:
    """Returns the nodal loads (thermal cases, nodes, 6) of 1 °C: a thrust EAε and a moment EIκ."""
    at_axis, per_m = free_strains(frame)
    area_m2, modulus_pa, _, _, inertia_m4, _ = model.beam_sections.T
    thrust_n = (modulus_pa * area_m2 * at_axis)[..., None] * model.beam_axes[:, 0]
    moment_n_m = (modulus_pa * inertia_m4 * per_m)[..., None] * model.beam_axes[:, 1]
    loads = np.zeros((len(THERMAL_CASES), *model.mass.shape))
    for load, on_second_end in zip(loads, np.concatenate([thrust_n, moment_n_m], axis=2), strict=True):
        np.add.at(load, model.beam_ends[:, 1], on_second_end)
        np.add.at(load, model.beam_ends[:, 0], -on_second_end)

    ends = [cable.ends for cable in frame.cables]
    slackening_n = [
        cable_stiffness_n_m(cable, chord_m) * cable.expansion_per_c * float(np.linalg.norm(chord_m))
        for cable, chord_m in zip(frame.cables, frame.chords_m(ends), strict=True)
    ]
    loads[THERMAL_CASES.index("cables")] += _end_forces(frame, ends, slackening_n)
    return loads


def elastic_model(frame: Frame) -> LinearModel:
    """Returns the model with the cables' tension but no P-delta in the beams. Its first links are cables."""
    beam_ends = [beam.ends for beam in frame.beams]
    beam_axes = member_axes(frame.chords_m(beam_ends), np.array([beam.up for beam in frame.beams]))
    cable_ends = [cable.ends for cable in frame.cables]
    chords_m = frame.chords_m(cable_ends)
    cable_stiffness = np.zeros((len(cable_ends), 6))
    for stiffness, cable, chord_m in zip(cable_stiffness, frame.cables, chords_m, strict=True):
        stiffness[0] = cable_stiffness_n_m(cable, chord_m)
        stiffness[1:3] = cable.tension_n / np.linalg.norm(chord_m)
    sections = [beam.section for beam in frame.beams]
    return LinearModel(
        nodes_m=np.array(frame.nodes_m, dtype=float),
        mass=_lumped_mass(frame, beam_axes),
        held=_fixed_freedoms(frame),
        arms=_pairs([(arm.root, arm.tip) for arm in frame.arms]),
        beam_ends=_pairs(beam_ends),
        beam_axes=beam_axes,
        beam_sections=np.array(
            [
                (
                    section.area_m2,
                    section.elastic_modulus_pa,
                    section.shear_modulus_pa,
                    section.torsion_constant_m4,
                    section.vertical_inertia_m4,
                    section.lateral_inertia_m4,
                )
                for section in sections
            ],
            dtype=float,
        ),
        link_ends=_pairs(cable_ends + [spring.ends for spring in frame.springs]),
        link_axes=np.concatenate([member_axes(chords_m), np.tile(np.eye(3), (len(frame.springs), 1, 1))]),
        link_stiffness=np.vstack([cable_stiffness, *(spring.stiffness for spring in frame.springs)]),
    )


def dead_load(frame: Frame, model: LinearModel) -> Floats:
    """Returns the nodal loads (nodes, 6) of the frame's weight and of the pull of its cables."""
    loads = _end_forces(
        frame, [cable.ends for cable in frame.cables], [-cable.tension_n for cable in frame.cables]
    )
    loads[:, 2] -= GRAVITY_M_S2 * model.mass[:, 2]
    return loads


def _with_geometric_stiffness(model: LinearModel, ends: Indices, tension_n: Floats) -> LinearModel:
    """Adds the geometric stiffness of axial forces: tension / length across each member."""
    chords_m = model.nodes_m[ends[:, 1]] - model.nodes_m[ends[:, 0]]
    stiffness = np.outer(tension_n / np.linalg.norm(chords_m, axis=1), [0, 1, 1, 0, 0, 0])
    return replace(
        model,
        link_ends=np.concatenate([model.link_ends, ends]),
        link_axes=np.concatenate([model.link_axes, member_axes(chords_m)]),
        link_stiffness=np.concatenate([model.link_stiffness, stiffness]),
    )


def _lumped_mass(frame: Frame, beam_axes: Floats) -> Floats:
    """Returns the mass at each freedom (nodes, 6), with half of every member at each of its ends."""
    per_m = [
        (*[beam.section.mass_kg_m] * 3, *beam.section.torsional_mass_kg_m2_m * axes[0] ** 2)
        for beam, axes in zip(frame.beams, beam_axes, strict=True)
    ] + [(*[cable.mass_kg_m] * 3, 0, 0, 0) for cable in frame.cables]
    ends = [beam.ends for beam in frame.beams] + [cable.ends for cable in frame.cables]
    halves = np.array(per_m) * np.linalg.norm(frame.chords_m(ends), axis=1, keepdims=True) / 2
    mass = np.zeros((len(frame.nodes_m), 6))
    np.add.at(mass, _pairs(ends), halves[:, None])
    for lump in frame.masses:
        mass[lump.node, :3] += lump.mass_kg
    return mass


def _fixed_freedoms(frame: Frame) -> Mask:
    held = np.zeros((len(frame.nodes_m), 6), dtype=bool)
    # A node that only cables touch has no rotation to solve for.
    held[:, 3:] = True
    turning = [beam.ends for beam in frame.beams] + [(arm.root, arm.tip) for arm in frame.arms]
    held[_pairs(turning + [spring.ends for spring in frame.springs if any(spring.stiffness[3:])])] = False
    for support in frame.supports:
        held[support.node, [FREEDOMS.index(freedom) for freedom in support.held]] = True
    return held


def _end_forces(frame: Frame, ends: Sequence[Ends], thrust_n: Sequence[float]) -> Floats:
    """Returns the nodal loads (nodes, 6) of members that push their ends apart."""
    on_second_end = np.array(thrust_n)[:, None] * member_axes(frame.chords_m(ends))[:, 0]
    loads = np.zeros((len(frame.nodes_m), 6))
    np.add.at(loads[:, :3], _pairs(ends), np.stack([-on_second_end, on_second_end], axis=1))
    return loads


def member_axes(chords_m: Floats, up: Floats | None = None) -> Floats:
    """Returns members' own x, y and z as rows, (members, 3, 3). Without `up`, y and z are arbitrary."""
    if up is None:
        up = np.eye(3)[np.abs(chords_m).argmin(axis=1)]
    across = np.cross(up, chords_m)
    axes = np.stack([chords_m, across, np.cross(chords_m, across)], axis=1)
    return np.asarray(axes / np.linalg.norm(axes, axis=2, keepdims=True))


def _pairs(ends: Sequence[Ends]) -> Indices:
    return np.array(ends, dtype=np.intp).reshape(-1, 2)
