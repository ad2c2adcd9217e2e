"""From a user's OpenSees script to modes and a modal model.

The script runs twice, in a child process. The first run tells its geometry and modes, from which the probes'
weights follow, and the second gives each probe's influence field.
"""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fem.analysis.linear_model import require_stable
from fem.analysis.probes import MemberGeometry, attach_probes
from fem.analysis.reduction import KEPT_MODES, Eigenmodes, require_mode_count
from fem.analysis.runner import Arrays, TimeLimit, run_child, scratch_folder
from fem.analysis.spectrum import Outline, Spectrum
from fem.analysis.stations import Roadway
from fem.analysis.supports import SupportFields, group_supports
from fem.analysis.tangent import GRADIENT_CASE, member_axes
from fem.errors import StructureError
from fem.importers.common import ImportedStructure, find_roadway
from fem.importers.settings import MOST_NODES, SAME_PLACE_M, Script
from fem.importers.weight_as_mass import notes_on_mass
from fem.modal import GRAVITY_M_S2, THERMAL_CASES, Floats, Indices, Mask, ModalModel
from fem.places import Places
from fem.structure.checks import require
from fem.structure.frame import MEMBER_SCATTER
from fem.structure.modal_variation import vary_modes
from fem.structure.parameters import Factors, require_factors

CHILD = Path(__file__).with_name("script_child.py")
# Buckling shows as a negative eigenvalue, which need not be the one nearest to zero.
_STABILITY_MODES = 20
# The loads that find the influence fields start at this share of the structure's weight, and are then sized
# to cause no more than this reading, whether in metres, radians or strain.
_FIRST_LOAD = 1e-6
_READINGS = {"rx": 1e-5, "ry": 1e-5, "strain": 1e-5}
# Of deck, with towers and piers. Real bridges lie well within, and a slip of a thousandfold does not.
_BRIDGES_KG_M2 = (10, 30_000)
_DECK, _CABLES, _TOWERS = (THERMAL_CASES.index(group) for group in ("deck", "cables", "towers"))


@dataclass(frozen=True, eq=False)
class _Elements:
    """The script's elements, of any number of nodes. A slot is one node of one element."""

    tags: list[int]
    slot_node: Indices  # (slots,)
    slot_element: Indices  # (slots,)
    slot_offset_m: Floats  # (slots, 3), from its element's middle
    own_z: Floats  # (elements, 3), zeros except for beams
    is_bar: Mask  # (elements,)
    # What each °C would do to a free element, (thermal cases, elements): strain, and its rise per metre up.
    free_strain: Floats
    free_strain_per_m: Floats

    def free_motion(self) -> Floats:
        """Returns how each unrestrained element would move about its middle, (thermal cases, slots, 6)."""
        x, y, z = self.slot_offset_m.T
        growth = np.pad(self.slot_offset_m, ((0, 0), (0, 3)))
        curl = np.stack([x * z, y * z, (z**2 - x**2 - y**2) / 2, -y, x, 0 * x], axis=1)
        strain, per_m = (
            by_element[:, self.slot_element, None]
            for by_element in (self.free_strain, self.free_strain_per_m)
        )
        return np.asarray(strain * growth + per_m * curl)


def script_spectrum(
    script: Script, folder: Path, points: Places, gauges: Places, factors: Factors, modes: int
) -> Spectrum:
    """Runs the script once, for its modes alone."""
    script = _with_factors(script, factors)
    description = _describe(script, folder, modes)
    structure, _ = _import_structure(script, description, points, gauges, modes)
    spectrum, mass_kg = structure.spectrum(), structure.eigenmodes.inertia[2, :, 2]
    return replace(spectrum, notes=notes_on_mass(spectrum, mass_kg, script.deck.depth_m))


def script_model(
    script: Script,
    folder: Path,
    points: Places,
    gauges: Places,
    factors: Factors,
    seed: int | Sequence[int] | None = None,
) -> ModalModel:
    """Returns the script's modal model.

    With a seed, its parameters and then its modes are varied at random.
    """
    script = _with_factors(script, factors)
    if seed is not None:
        random = np.random.default_rng(seed).spawn(1)[0]
        script = _with_factors(
            script, {name: random.normal(1, MEMBER_SCATTER) for name in sorted(script.parameters)}
        )
    description = _describe(script, folder, KEPT_MODES)
    structure, elements = _import_structure(script, description, points, gauges, KEPT_MODES)
    model = structure.modal_model(
        *_static_responses(script, folder, description, structure.eigenmodes, elements)
    )
    return model if seed is None else vary_modes(model, structure.gyration_m, seed)


def _with_factors(script: Script, factors: Factors) -> Script:
    require_factors(factors, script.parameters)
    values = {name: value * factors.get(name, 1.0) for name, value in script.parameters.items()}
    return replace(script, parameters=values)


def _run_script(script: Script, folder: Path, problem: Mapping[str, Any]) -> Arrays:
    """Runs the script in a copy of only those files that the site names, so that no other can affect it."""
    sources, units = script.sources(folder), script.conventions
    with scratch_folder() as scratch:
        copies = [Path(scratch, path.relative_to(sources[0].parent)) for path in sources]
        for path, copy in zip(sources, copies, strict=True):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
        setting = {
            "script": str(copies[0]),
            "parameters": json.dumps(script.parameters),
            "most_nodes": MOST_NODES,
            "gravity": -GRAVITY_M_S2 / units.metres * units.rotation[2],
        }
        try:
            answer = run_child(CHILD, {**setting, **problem}, script.time_limit_s)
        except TimeLimit:
            raise StructureError(
                f"{script.file} did not finish in {script.time_limit_s:g} s; look for a loop or a wait in it,"
                " or raise structure.time_limit_s"
            ) from None
        except StructureError as error:
            raise StructureError(f"{script.file} did not run to its end: {error}") from None
    if "error" in answer:
        raise StructureError(f"{script.file} {answer['error']}")
    return answer


def _describe(script: Script, folder: Path, modes: int) -> Arrays:
    """Runs the script for its geometry and modes, and refuses an unstable structure."""
    require_mode_count(modes)
    description = _run_script(script, folder, {"modes": max(modes, _STABILITY_MODES)})
    require_stable(description["eigenvalues"], description["shapes"], what=f"the structure of {script.file}")
    return description


def _import_structure(
    script: Script, description: Arrays, points: Places, gauges: Places, modes: int
) -> tuple[ImportedStructure, _Elements]:
    """Converts the script's geometry and modes to SI units and the bridge's axes, and attaches the probes."""
    units = script.conventions
    nodes_m = description["places"] @ units.motion[:3, :3]
    tags = {str(tag): index for index, tag in enumerate(description["node_tags"].tolist())}
    roadway = find_roadway(
        script.deck, nodes_m, tags, np.flatnonzero(description["fixed"].all(axis=1)).tolist()
    )
    elements = _elements(script, description, roadway)
    probe_weights = attach_probes(_member_geometry(script, nodes_m, tags, elements), points, gauges)

    fields = description["shapes"][:modes] @ units.motion * units.mode_shape
    inertia = (
        np.tensordot(units.rotation, description["inertia"], axes=1)
        @ np.linalg.inv(units.motion).T
        * units.newtons
    )
    _require_conventions(
        script, roadway, inertia[2, :, 2].sum(), units.rotation @ description["reaction"] * units.newtons
    )
    eigenmodes = Eigenmodes(
        np.sqrt(description["eigenvalues"][:modes]),
        fields,
        probe_weights,
        probe_weights.apply(fields),
        inertia,
    )
    edges, owner = _edges(elements)
    hanging = elements.free_strain[_CABLES, owner] > 0
    outline = Outline(
        nodes_m,
        edges[~hanging],
        edges[hanging],
        description["supports"],
        roadway.axis_m,
        script.deck.width_m,
        probe_weights.places_m,
    )
    return ImportedStructure(script, tags, roadway, outline, eigenmodes), elements


def _require_conventions(script: Script, roadway: Roadway, mass_kg: float, reaction_n: Floats) -> None:
    """Checks the mass and the direction of the dead load against the stated units and axes.

    A wrong unit of force, or a wrong axis, leaves the frequencies right and every displacement wrong.
    """
    units, (lightest, heaviest) = script.conventions, _BRIDGES_KG_M2
    per_m2 = mass_kg / (float(np.ptp(roadway.axis_m[:, 0])) * script.deck.width_m)
    require(
        lightest <= per_m2 <= heaviest,
        f"{script.file} has a mass of {per_m2:.3g} kg for each m² of deck, which no bridge has; check "
        f"conventions.force and length. With {units.force} and {units.length}, its unit of mass must be "
        f"{units.kilograms:g} kg, and a weight must be divided by g",
    )
    _, across_n, up_n = np.abs(reaction_n)
    require(
        across_n < max(up_n, GRAVITY_M_S2 * mass_kg / 2),
        f"{script.file} has its dead load along {'xyz'[np.abs(units.rotation[1]).argmax()]}, "
        f"but conventions.up is {units.up}; correct that",
    )


def _elements(script: Script, description: Arrays, roadway: Roadway) -> _Elements:
    """Gives each element its thermal group.

    Those within the deck's depth of its axis warm with the deck. Other bars are cables, and the rest are
    towers.
    """
    sizes, nodes = description["element_sizes"], description["element_nodes"]
    owner = np.repeat(np.arange(len(sizes)), sizes)
    first = np.cumsum(sizes) - sizes
    places_m, axis_m = roadway.nodes_m[nodes], roadway.axis_m
    settled_m = description["settled"][nodes] @ script.conventions.motion[:3, :3]
    is_bar = np.array(["Truss" in kind or "Cable" in kind for kind in description["element_kinds"].tolist()])
    # A cable acts along the line that it has sagged to, and a beam as it was drawn.
    acting_m = np.where(is_bar[owner, None], settled_m, places_m)
    offset_m = acting_m - (np.add.reduceat(acting_m, first) / sizes[:, None])[owner]
    height_m = places_m[:, 2] - np.interp(places_m[:, 0], axis_m[:, 0], axis_m[:, 2])
    in_deck = np.maximum.reduceat(np.abs(height_m), first) <= script.deck.depth_m + SAME_PLACE_M

    strain, per_m = np.zeros((2, len(THERMAL_CASES), len(sizes)))
    strain[np.select([in_deck, is_bar], [_DECK, _CABLES], _TOWERS), range(len(sizes))] = (
        script.expansion_per_c
    )
    per_m[GRADIENT_CASE] = in_deck * script.expansion_per_c / script.deck.depth_m
    strain[GRADIENT_CASE] = per_m[GRADIENT_CASE] * np.add.reduceat(height_m, first) / sizes
    own_z = description["own_z"] @ script.conventions.rotation.T
    tags = description["element_tags"].tolist()
    return _Elements(tags, nodes, owner, offset_m, own_z, is_bar, strain, per_m)


def _member_geometry(
    script: Script, nodes_m: Floats, node_tags: Mapping[str, int], elements: _Elements
) -> MemberGeometry:
    """Returns the two-node beams and bars, with outlines taken from the deck's width and depth."""
    bends = np.linalg.norm(elements.own_z, axis=1) > 0
    members = np.flatnonzero((np.bincount(elements.slot_element) == 2) & (bends | elements.is_bar))
    ends = elements.slot_node[np.isin(elements.slot_element, members)].reshape(-1, 2)
    chords_m = nodes_m[ends[:, 1]] - nodes_m[ends[:, 0]]
    bends = bends[members]
    axes = member_axes(chords_m)
    axes[bends] = member_axes(chords_m[bends], elements.own_z[members[bends]])

    deck = script.deck
    in_deck = elements.free_strain[_DECK, members] > 0
    lengthwise = np.abs(axes[:, 0, 0]) > np.sqrt(0.5)
    outline_m = np.where((in_deck & lengthwise)[:, None], [deck.width_m, deck.depth_m], deck.depth_m)
    turned = np.abs(axes[:, 1, 2]) > np.abs(axes[:, 2, 2])  # its own y is the upright one
    return MemberGeometry(
        nodes_m=nodes_m,
        ends=ends,
        axes=axes,
        outline_m=np.where(turned[:, None], outline_m[:, ::-1], outline_m),
        bends=bends,
        gauged=bends & in_deck & lengthwise,
        free_strain=elements.free_strain[:, members],
        free_strain_per_m=elements.free_strain_per_m[:, members],
        node_tags=node_tags,
        member_tags={str(elements.tags[element]): index for index, element in enumerate(members)},
    )


def _edges(elements: _Elements) -> tuple[Indices, Indices]:
    """Returns the pairs of nodes that follow one another in an element, and the element of each pair."""
    same = np.flatnonzero(np.diff(elements.slot_element) == 0)
    return np.c_[elements.slot_node[same], elements.slot_node[same + 1]], elements.slot_element[same]


def _static_responses(
    script: Script, folder: Path, description: Arrays, eigenmodes: Eigenmodes, elements: _Elements
) -> tuple[Floats, Floats, SupportFields | None]:
    """Returns the influence fields, the probes' response to each thermal case, and the supports' fields.

    The thermal response is found by virtual work.
    """
    units, probe_weights = script.conventions, eigenmodes.probe_weights
    work = units.newtons * units.metres  # the script's unit of work, in joules
    weight_n = GRAVITY_M_S2 * eigenmodes.inertia[2, :, 2].sum()
    sizes = _FIRST_LOAD * weight_n / np.abs(probe_weights.weights).max(axis=(1, 2))
    readings = [_READINGS.get(probe.quantity, np.inf) for probe in probe_weights.probes]
    nodes_m = description["places"] @ units.motion[:3, :3]
    support_of_node = group_supports(nodes_m, description["fixed"] @ np.abs(units.rotation.T) > 0)
    problem = {
        "support_of_node": support_of_node,
        "places": description["places"],
        "loads": probe_weights.weights * sizes[:, None, None] @ units.motion.T / work,
        "readings": sizes * readings / work,
        "free_motion": elements.free_motion() @ np.linalg.inv(units.motion),
    }
    answer = _run_script(script, folder, problem)
    supports = None
    if len(moved := answer.pop("support_fields")):
        fields = np.tensordot(units.rotation, moved, axes=1) @ units.motion / units.metres
        supports = SupportFields.solved(nodes_m, support_of_node, fields)
    require_stable(description["eigenvalues"], *answer.values(), what=f"the structure of {script.file}")
    influence = answer["displacements"] @ units.motion / sizes[:, None, None]
    return influence, answer["works"].T * work / sizes - probe_weights.free_strain, supports
