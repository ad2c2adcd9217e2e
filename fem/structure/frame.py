"""A bridge as beams, cables and springs, in the shape that it has under its own weight. Units are SI."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fem.errors import StructureError
from fem.modal import Floats
from fem.places import Vector

Ends = tuple[int, int]
ThermalGroup = Literal["deck", "cables", "towers"]

# A node's degrees of freedom, in the order of every axis of length 6.
FREEDOMS = ("x", "y", "z", "rx", "ry", "rz")

MEMBER_SCATTER = 0.05
AERODYNAMIC_SCATTER = 0.10
DAMPING_RANGE = (0.005, 0.02)
MOST_MODES = 1000


@dataclass(frozen=True)
class Section:
    """A beam's cross-section. Its depth lies along the beam's `up`, and its width across."""

    elastic_modulus_pa: float
    shear_modulus_pa: float
    area_m2: float
    vertical_inertia_m4: float  # resists deflection along the depth
    lateral_inertia_m4: float
    torsion_constant_m4: float
    mass_kg_m: float
    torsional_mass_kg_m2_m: float
    width_m: float
    depth_m: float
    expansion_per_c: float


@dataclass(frozen=True)
class Beam:
    """An elastic Euler-Bernoulli beam between two nodes."""

    ends: Ends
    section: Section
    thermal_group: ThermalGroup
    segment: str  # The members of one segment share their random factors in `vary`.
    up: Vector = (0.0, 0.0, 1.0)
    gauged: bool = True  # It is false for a beam that stands in for something else, such as a slab.
    sunlit: bool = True  # whether it has the deck's temperature difference from top to bottom


@dataclass(frozen=True)
class Cable:
    """A taut cable between two nodes."""

    ends: Ends
    elastic_modulus_pa: float
    area_m2: float
    mass_kg_m: float
    tension_n: float  # under dead load
    expansion_per_c: float
    segment: str
    name: str = ""  # of a stay or a hanger, whose force may be asked for

    @staticmethod
    def name_at(kind: str, foot_m: Vector) -> str:
        """Names a cable after its place on the deck, as in "stay 316 left"."""
        return f"{kind} {foot_m[0]:.0f} {'left' if foot_m[1] > 0 else 'right'}"


@dataclass(frozen=True)
class Arm:
    """A rigid, massless offset: the tip moves with the root."""

    root: int
    tip: int


@dataclass(frozen=True)
class Mass:
    """A point mass that no beam carries, such as the steel inside a rigid joint."""

    node: int
    mass_kg: float


@dataclass(frozen=True)
class Spring:
    """Joins two nodes at one place, in N/m and N·m/rad along the bridge's axes. A stiff one is a tie."""

    ends: Ends
    stiffness: tuple[float, float, float, float, float, float]


@dataclass(frozen=True)
class Support:
    """Fixes some of a node's degrees of freedom."""

    node: int
    held: tuple[str, ...] = FREEDOMS


@dataclass(frozen=True)
class Exposure:
    """Wind areas at a node, as `ModalModel` defines them: sideways, upward and twisting."""

    node: int
    surface: str  # exposures of one surface share their aerodynamic coefficients
    area: Vector
    area_slope: Vector = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Frame:
    """A whole bridge. Its parts refer to nodes by their index in `nodes_m`."""

    nodes_m: tuple[Vector, ...]
    deck: tuple[int, ...]  # the nodes that carry traffic, in order of x
    supports: tuple[Support, ...]
    beams: tuple[Beam, ...]
    cables: tuple[Cable, ...] = ()
    arms: tuple[Arm, ...] = ()
    springs: tuple[Spring, ...] = ()
    masses: tuple[Mass, ...] = ()
    exposures: tuple[Exposure, ...] = ()  # each exposed node off the deck becomes a load station
    station_spacing_m: float = 8.0  # between the deck's load stations
    lanes_y_m: tuple[float, ...] = ()
    damping_ratios: tuple[float, ...] = (0.01,)  # mode by mode, repeated as often as needed
    # A deck of several girders: each one's nodes, at the same x as `deck`, with the girders in order of y.
    girders: tuple[tuple[int, ...], ...] = ()

    def __post_init__(self) -> None:
        nodes_m = np.array(self.nodes_m)
        if len(self.deck) < 2 or np.any(np.diff(nodes_m[list(self.deck), 0]) <= 0):
            raise StructureError("the deck needs two or more nodes, in order of x")
        if not self.beams:
            raise StructureError("a frame needs at least one beam")
        ends = [beam.ends for beam in self.beams] + [cable.ends for cable in self.cables]
        chords_m = self.chords_m(ends)
        _refuse_any(~chords_m.any(axis=1), ends, "the member between nodes {} has no length")
        sideways = np.cross([beam.up for beam in self.beams], chords_m[: len(self.beams)])
        _refuse_any(~sideways.any(axis=1), ends, "the beam between nodes {} runs along its own `up`")
        joints = [spring.ends for spring in self.springs]
        apart = np.linalg.norm(self.chords_m(joints), axis=1) > 1e-6
        _refuse_any(apart, joints, "the spring's nodes {} are apart; bring them together with an arm")
        # A node that is constrained twice would be solved wrongly, with no error.
        taken = {arm.root for arm in self.arms} | {support.node for support in self.supports}
        for arm in self.arms:
            if arm.tip in taken:
                raise StructureError(f"node {arm.tip} is an arm's tip, so no support or other arm may use it")
            taken.add(arm.tip)

    def chords_m(self, ends: Sequence[Ends]) -> Floats:
        """Returns the vector from each member's first node to its second, (members, 3)."""
        places_m: Floats = np.array(self.nodes_m, dtype=float)[np.array(ends, dtype=int).reshape(-1, 2)]
        return places_m[:, 1] - places_m[:, 0]


def tributary_m(places_m: Floats) -> Floats:
    """Returns the tributary length of each of some ascending places: half way to each neighbour."""
    return np.asarray(np.convolve(np.diff(places_m), [0.5, 0.5]))


def vary(frame: Frame, seed: int | Sequence[int]) -> Frame:
    """Draws a bridge that differs from its model as a real one would. A seed always gives the same bridge.

    Stiffness and mass vary by segment and wind areas by surface, by normal factors. Damping is drawn afresh.
    """
    random = np.random.default_rng(seed)

    def factors(names: Iterable[str], scatter: float, shape: tuple[int, ...]) -> dict[str, Floats]:
        return {name: random.normal(1, scatter, shape) for name in sorted(set(names))}

    segments = [beam.segment for beam in frame.beams] + [cable.segment for cable in frame.cables]
    members = factors(segments, MEMBER_SCATTER, (2,))
    surfaces = factors((exposure.surface for exposure in frame.exposures), AERODYNAMIC_SCATTER, (2, 3))
    return replace(
        frame,
        beams=tuple(_scaled_beam(beam, *members[beam.segment].tolist()) for beam in frame.beams),
        cables=tuple(_scaled_cable(cable, *members[cable.segment].tolist()) for cable in frame.cables),
        exposures=tuple(
            _scaled_exposure(exposure, surfaces[exposure.surface]) for exposure in frame.exposures
        ),
        damping_ratios=tuple(random.uniform(*DAMPING_RANGE, MOST_MODES).tolist()),
    )


def _scaled_beam(beam: Beam, stiffness: float, mass: float) -> Beam:
    section = replace(
        beam.section,
        elastic_modulus_pa=stiffness * beam.section.elastic_modulus_pa,
        shear_modulus_pa=stiffness * beam.section.shear_modulus_pa,
        mass_kg_m=mass * beam.section.mass_kg_m,
        torsional_mass_kg_m2_m=mass * beam.section.torsional_mass_kg_m2_m,
    )
    return replace(beam, section=section)


def _scaled_cable(cable: Cable, stiffness: float, mass: float) -> Cable:
    modulus_pa = stiffness * cable.elastic_modulus_pa
    return replace(cable, elastic_modulus_pa=modulus_pa, mass_kg_m=mass * cable.mass_kg_m)


def _scaled_exposure(exposure: Exposure, factors: Floats) -> Exposure:
    area, slope = (factors * [exposure.area, exposure.area_slope]).tolist()
    return replace(exposure, area=tuple(area), area_slope=tuple(slope))


def _refuse_any(faulty: ArrayLike, ends: Sequence[Ends], message: str) -> None:
    if np.any(faulty):
        raise StructureError(message.format(ends[int(np.argmax(faulty))]))
