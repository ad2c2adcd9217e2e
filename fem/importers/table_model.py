"""From another FE program's frequencies and mode shapes to a modal model. It needs no OpenSees."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fem.analysis.linear_model import MECHANISM_BELOW_HZ
from fem.analysis.probes import MemberGeometry, ProbeWeights, attach_probes
from fem.analysis.reduction import Eigenmodes, require_mode_count
from fem.analysis.spectrum import Outline, Spectrum
from fem.analysis.stations import Roadway
from fem.analysis.tangent import member_axes
from fem.importers.common import ImportedStructure, find_roadway
from fem.importers.mode_files import Sheet, read_sheet
from fem.importers.settings import METRES, MOST_NODES, ModeTable
from fem.importers.table_warming import lengthening, modal_warming
from fem.modal import THERMAL_CASES, Floats, ModalModel, Probe
from fem.places import OnElement, Places
from fem.structure.checks import require
from fem.structure.frame import MOST_MODES, tributary_m
from fem.structure.modal_variation import vary_modes
from fem.structure.parameters import Factors, require_factors

_TRANSLATIONS, _ROTATIONS = ("ux", "uy", "uz"), ("rx", "ry", "rz")
_CASES = ("deck", "cables", "towers", "gradient")  # in the order of THERMAL_CASES
# The accepted range of the deck's largest share of a mode's mass. It is near 1 for mass-normalised modes, so
# a value far outside that means that the shapes or the masses are in another scale.
_DECK_SHARE = (0.3, 2.0)
# The patterns of headings that state a rotation in degrees, or a strain in parts per million or the like.
_DEGREES, _SCALED_STRAIN = r"deg|°", r"[µμ%‰]|u[emsε]|micro|ppm|mm/m$"


@dataclass(frozen=True, eq=False)
class _Modes:
    """The contents of the file of frequencies."""

    labels: dict[str, int]  # in order of frequency
    frequency_hz: Floats
    scale: Floats  # (modes,), which makes a shape mass-normalised in SI units


def table_spectrum(
    table: ModeTable, folder: Path, points: Places, gauges: Places, factors: Factors, modes: int
) -> Spectrum:
    """Reads the table's lowest modes, with the factors applied."""
    require_mode_count(modes)
    structure = _with_factors(_import_structure(table, folder, points, gauges), factors)
    return replace(structure, eigenmodes=_select_modes(structure.eigenmodes, slice(modes))).spectrum()


def table_model(
    table: ModeTable,
    folder: Path,
    points: Places,
    gauges: Places,
    factors: Factors,
    seed: int | Sequence[int] | None = None,
) -> ModalModel:
    """Returns the table's modal model. A table has no stiffness matrix, so there is no static correction."""
    structure = _with_factors(_import_structure(table, folder, points, gauges), factors)
    probe_weights = structure.eigenmodes.probe_weights
    if table.warming is None:
        # A deck that is free to bow does so without stress, and the modes cannot tell the stress of another.
        is_motion = [probe.quantity != "strain" for probe in probe_weights.probes]
        thermal = is_motion * (modal_warming(structure) @ structure.eigenmodes.shapes.T)
        thermal[0] += probe_weights.apply(lengthening(structure)[None])[:, 0]
    else:
        thermal = probe_weights.apply(_stated_warming(table, folder / table.warming, structure)).T
    thermal -= probe_weights.free_strain
    model = structure.modal_model(None, thermal)
    return model if seed is None else vary_modes(model, structure.gyration_m, seed)


def _import_structure(table: ModeTable, folder: Path, points: Places, gauges: Places) -> ImportedStructure:
    """Reads the files, converts them to SI units and the bridge's axes, and attaches the probes."""
    modes = _modes(table, folder)
    shapes = read_sheet(folder / table.shapes, ("mode", "node", *_TRANSLATIONS), _ROTATIONS)
    tags = shapes.known("node")
    require(len(tags) <= MOST_NODES, f"{shapes.path} has over {MOST_NODES:,} nodes; export fewer")
    nodes_m, mass_kg = _nodes(table, folder, tags)
    roadway = find_roadway(table.deck, nodes_m, tags)
    fields = _fields(table, shapes, roadway, mode=modes.labels, node=tags) * modes.scale[:, None, None]

    deck_kg = np.zeros(len(nodes_m))
    lines = np.array(roadway.sections).T
    deck_kg[lines] = table.deck.mass_kg_m * tributary_m(roadway.axis_m[:, 0]) / len(lines)
    _check_normalisation(table, roadway, fields)
    if mass_kg is not None:
        _check_masses(table, mass_kg, fields)
    inertia = np.eye(6)[:3, None] * (deck_kg if mass_kg is None else mass_kg)[:, None]

    geometry = _member_geometry(table, roadway, tags)
    listed = {name: place for name, place in gauges.items() if isinstance(place, OnElement)}
    placed = {name: place for name, place in gauges.items() if name not in listed}
    for name in placed:
        require(
            len(lines) == 1,
            f"gauge '{name}' needs strain shapes, as the deck is not one line of beams; "
            "name their file as structure.strains, and write at = { element = 7 }",
        )
    probe_weights = attach_probes(geometry, points, placed)
    at_probes = np.vstack([probe_weights.apply(fields), _strains(table, folder, modes, listed)])
    eigenmodes = Eigenmodes(
        2 * np.pi * modes.frequency_hz, fields, _with_gauges(probe_weights, listed), at_probes, inertia
    )
    nothing = geometry.ends[:0]
    outline = Outline(
        nodes_m,
        geometry.ends,
        nothing,
        nothing.ravel(),
        roadway.axis_m,
        table.deck.width_m,
        probe_weights.places_m,
    )
    return ImportedStructure(table, tags, roadway, outline, eigenmodes)


def _modes(table: ModeTable, folder: Path) -> _Modes:
    """Reads the frequencies or periods, and the modal masses if the shapes are not mass-normalised."""
    mass_column = ("modal_mass",) * (table.normalisation == "displacement")
    sheet = read_sheet(folder / table.frequencies, ("mode", *mass_column), ("frequency", "period"))
    name = "frequency" if "frequency" in sheet.cells else "period"
    require(name in sheet.cells, f"{sheet.path} has no column 'frequency' or 'period'; add one, in Hz or s")
    values = sheet.numbers(name, *mass_column)
    if name == "period":
        sheet.require(values[:, 0] > 0, name, "must be above zero")
        values[:, 0] = 1 / values[:, 0]
    elif "rad" in sheet.units[name]:
        values[:, 0] /= 2 * np.pi
    sheet.require(
        values[:, 0] > MECHANISM_BELOW_HZ, name, "is a mechanism's; support the model, and export again"
    )
    sheet.require(values[:, -1] > 0, (name, *mass_column)[-1], "must be above zero")
    labels = sheet.known("mode")
    require(len(labels) <= MOST_MODES, f"{sheet.path} has over {MOST_MODES:,} modes; export fewer")
    values = sheet.grid(values, mode=labels)
    frequency_hz = values[:, 0]
    scale = table.conventions.mode_shape / np.sqrt(values[:, 1] if mass_column else np.ones(len(labels)))
    order = np.argsort(frequency_hz, kind="stable")
    names = list(labels)
    return _Modes({names[index]: rank for rank, index in enumerate(order)}, frequency_hz[order], scale[order])


def _nodes(table: ModeTable, folder: Path, tags: Mapping[str, int]) -> tuple[Floats, Floats | None]:
    """Returns the places of the nodes that have shapes, and their masses if the file has them."""
    sheet = read_sheet(folder / table.nodes, ("node", *"xyz"), ["mass"])
    units = table.conventions
    known = sheet.known("node")
    for tag in tags:
        require(tag in known, f"{sheet.path} has no node {tag}, which {table.shapes} has; export it too")
    _check_length(table, sheet, "x")
    values = sheet.grid(sheet.numbers(*(name for name in sheet.cells if name != "node")), node=known)
    values = values[[known[tag] for tag in tags]]
    mass_kg = values[:, 3] * units.kilograms if "mass" in sheet.cells else None
    return values[:, :3] @ units.motion[:3, :3], mass_kg


def _check_length(table: ModeTable, sheet: Sheet, column: str) -> None:
    stated, length = sheet.units[column], table.conventions.length
    require(
        stated == length or stated not in METRES,
        f"{sheet.path} is in {stated}, but conventions.length is {length}; export all files in one unit",
    )


def _refuse_unit(sheet: Sheet, column: str, wrong: str, wanted: str) -> None:
    stated = sheet.units[column]
    require(not re.match(wrong, stated), f"{sheet.path} has {column} in {stated}; export it {wanted}")


def _fields(table: ModeTable, sheet: Sheet, roadway: Roadway, **axes: Mapping[str, int]) -> Floats:
    """Reads displacement fields (modes or cases, nodes, 6).

    Where the file has no rotations, those of the deck are the slopes of its lines of nodes.
    """
    _check_length(table, sheet, "ux")
    if all(name in sheet.cells for name in _ROTATIONS):
        for name in _ROTATIONS:
            _refuse_unit(sheet, name, _DEGREES, "in radians")
        return sheet.grid(sheet.numbers(*_TRANSLATIONS, *_ROTATIONS), **axes) @ table.conventions.motion
    sections, axis_m = np.array(roadway.sections), roadway.axis_m
    require(
        sections.shape[1] > 1,
        f"{sheet.path} does not show the deck's twist; add the columns rx, ry and rz, "
        "or name a line of nodes along each edge in deck.nodes",
    )
    fields = sheet.grid(sheet.numbers(*_TRANSLATIONS), **axes) @ table.conventions.motion[:3]
    slope = np.gradient(fields[:, sections, :3], axis_m[:, 0], axis=1, edge_order=2)
    across_m = np.gradient(roadway.nodes_m[sections, 1], axis=1)
    twist = np.gradient(fields[:, sections, 2], axis=2) / across_m
    fields[:, sections, 3:] = np.stack([twist, -slope[..., 2], slope[..., 1]], axis=-1)
    return fields


def _check_normalisation(table: ModeTable, roadway: Roadway, fields: Floats) -> None:
    """Checks the deck's share of the modal mass.

    A wrong unit or scale would make every displacement wrong.
    """
    moved = roadway.motion(fields)[[0, 1, 3]]
    share = table.deck.mass_kg_m * np.max(tributary_m(roadway.axis_m[:, 0]) @ np.sum(moved**2, axis=0))
    require(
        _DECK_SHARE[0] <= share <= _DECK_SHARE[1],
        f"with the shapes of {table.shapes}, the deck holds up to {share:.3g} times a mode's mass, where "
        "about 1 is right; check normalisation, conventions.force, conventions.length and deck.mass_kg_m",
    )


def _check_masses(table: ModeTable, mass_kg: Floats, fields: Floats) -> None:
    """Checks the nodes' share of the modal mass. A wrong unit would scale the response to an earthquake."""
    share = np.max(np.sum(fields[..., :3] ** 2, axis=2) @ mass_kg)
    require(
        _DECK_SHARE[0] <= share <= _DECK_SHARE[1],
        f"the masses of {table.nodes} hold up to {share:.3g} times a mode's mass, where about 1 is right; "
        f"give each node's whole mass in units of {table.conventions.kilograms:g} kg, or remove the column",
    )


def _member_geometry(table: ModeTable, roadway: Roadway, tags: Mapping[str, int]) -> MemberGeometry:
    """Takes each line of the deck's nodes for a line of beams."""
    sections = np.array(roadway.sections)
    ends = np.c_[sections[:-1].ravel(), sections[1:].ravel()]
    chords_m = roadway.nodes_m[ends[:, 1]] - roadway.nodes_m[ends[:, 0]]
    strain, per_m = np.zeros((2, len(THERMAL_CASES), len(ends)))
    strain[0] = table.expansion_per_c
    per_m[-1] = table.expansion_per_c / table.deck.depth_m * (table.warming is not None)
    every = np.ones(len(ends), dtype=bool)
    axes = member_axes(chords_m, np.tile([0.0, 0.0, 1.0], (len(ends), 1)))
    outline_m = np.tile([table.deck.width_m, table.deck.depth_m], (len(ends), 1))
    return MemberGeometry(roadway.nodes_m, ends, axes, outline_m, every, every, strain, per_m, tags)


def _strains(table: ModeTable, folder: Path, modes: _Modes, gauges: Mapping[str, OnElement]) -> Floats:
    """Reads the strain mode shapes, (gauges, modes)."""
    if not gauges:
        return np.zeros((0, len(modes.labels)))
    require(
        table.strains is not None, f"gauge '{min(gauges)}' is on an element, which needs structure.strains"
    )
    sheet = read_sheet(folder / str(table.strains), ("mode", "element", "strain"))
    _refuse_unit(sheet, "strain", _SCALED_STRAIN, "as a plain ratio")
    elements = sheet.known("element")
    for name, place in gauges.items():
        require(str(place.element).casefold() in elements, f"{sheet.path} has no element {place.element}")
        require(
            place == OnElement(place.element),
            f"gauge '{name}' reads its strain from {table.strains} as it stands; remove fibre_m and along",
        )
    strains = sheet.grid(sheet.numbers("strain"), element=elements, mode=modes.labels)[..., 0] * modes.scale
    return strains[[elements[str(place.element).casefold()] for place in gauges.values()]]


def _with_gauges(probe_weights: ProbeWeights, names: Mapping[str, OnElement]) -> ProbeWeights:
    """Adds probes with zero weights, for the gauges whose strains come from the table."""
    return replace(
        probe_weights,
        probes=(*probe_weights.probes, *(Probe(name, "strain") for name in names)),
        weights=np.pad(probe_weights.weights, ((0, len(names)), (0, 0), (0, 0))),
        free_strain=np.pad(probe_weights.free_strain, ((0, 0), (0, len(names)))),
    )


def _stated_warming(table: ModeTable, path: Path, structure: ImportedStructure) -> Floats:
    """Reads the displacements for each °C, (thermal cases, nodes, 6)."""
    sheet = read_sheet(path, ("case", "node", *_TRANSLATIONS), _ROTATIONS)
    cases, roadway = sheet.known("case"), structure.roadway
    sheet.require(
        [case in _CASES for case in sheet.labels("case")], "case", f"is none of {', '.join(_CASES)}"
    )
    require("deck" in cases, f"{sheet.path} has no case 'deck'; add it")
    fields = np.zeros((len(THERMAL_CASES), len(roadway.nodes_m), 6))
    fields[list(map(_CASES.index, cases))] = _fields(
        table, sheet, roadway, case=cases, node=structure.node_tags
    )
    return fields


def _with_factors(structure: ImportedStructure, factors: Factors) -> ImportedStructure:
    """Scales the frequencies by Rayleigh's quotient, and keeps the form of the shapes.

    ω² ← ω² (1 + Σ (stiffness factor − 1) × the mode's share of motion in that direction) / mass factor
    """
    require_factors(factors, ModeTable.PARAMETERS)
    *stiffness, mass = (factors.get(name, 1.0) for name in ModeTable.PARAMETERS)
    shares = structure.spectrum().shares
    old = structure.eigenmodes
    shares /= np.maximum(shares.sum(axis=0), _DECK_SHARE[0])
    omega = old.angular_frequency * np.sqrt((1 + (np.array(stiffness) - 1) @ shares[:3]) / mass)
    new = Eigenmodes(
        omega, old.fields / mass**0.5, old.probe_weights, old.shapes / mass**0.5, old.inertia * mass
    )
    return replace(structure, eigenmodes=_select_modes(new, np.argsort(omega, kind="stable")))


def _select_modes(eigenmodes: Eigenmodes, modes: "slice | np.ndarray") -> Eigenmodes:
    return replace(
        eigenmodes,
        angular_frequency=eigenmodes.angular_frequency[modes],
        fields=eigenmodes.fields[modes],
        shapes=eigenmodes.shapes[:, modes],
    )
