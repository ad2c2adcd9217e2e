"""Reduces a solved structure to a `ModalModel`.

Each probe is weights · displacements. By reciprocity, the displacement field under those weights taken as
loads is the probe's influence field, and its product with any load is the probe's exact static response.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fem.analysis.linear_model import FactoredModel, LinearModel
from fem.analysis.probes import ProbeWeights, frame_probe_weights
from fem.analysis.spectrum import Outline, Spectrum
from fem.analysis.stations import Roadway, Stations, frame_stations
from fem.analysis.supports import SupportFields, group_supports
from fem.analysis.tangent import tangent_model, thermal_loads
from fem.errors import StructureError
from fem.modal import Floats, ModalModel, Supports
from fem.places import Places
from fem.structure.frame import MOST_MODES, Frame

KEPT_MODES = 150


@dataclass(frozen=True, eq=False)
class Eigenmodes:
    """The modes of a structure of any origin, in SI units and the bridge's axes."""

    angular_frequency: Floats  # (modes,), ascending
    fields: Floats  # (modes, nodes, 6), mass-normalised
    probe_weights: ProbeWeights
    shapes: Floats  # (probes, modes)
    inertia: Floats  # (3, nodes, 6): the mass matrix times a unit motion along x, y and z

    def spectrum(self, roadway: Roadway, gyration_m: float, outline: Outline) -> Spectrum:
        """Returns the modes as a `Spectrum`. The deck's radius of gyration turns its twist into a length."""
        deck_shapes = roadway.motion(self.fields) * np.array([1, 1, gyration_m, 1])[:, None, None]
        return Spectrum(
            frequency_hz=self.angular_frequency / (2 * np.pi),
            probes=self.probe_weights.probes,
            shapes=self.shapes,
            deck_x_m=roadway.axis_m[:, 0],
            deck_shapes=deck_shapes,
            outline=outline,
            node_shapes=self.fields[..., :3],
        )

    def modal_model(
        self,
        influence: Floats | None,
        thermal: Floats,
        stations: Stations,
        lanes_y_m: Sequence[float],
        damping_ratios: Sequence[float],
        supports: SupportFields | None,
    ) -> ModalModel:
        """Builds the modal model, with the static correction method for the modes that are left out.

            residual flexibility = influence − Σ φ(probe) φ / ω²

        `influence` is (probes, nodes, 6). Without it there is no static correction.
        """
        modal_influence = np.tensordot(self.shapes / self.angular_frequency**2, self.fields, axes=1)
        residual = np.zeros_like(modal_influence) if influence is None else influence - modal_influence
        return ModalModel(
            frequency_hz=self.angular_frequency / (2 * np.pi),
            damping_ratio=np.resize(np.array(damping_ratios), len(self.fields)),
            probes=self.probe_weights.probes,
            shapes=self.shapes,
            thermal=thermal,
            participation=np.einsum("mnf,dnf->dm", self.fields, self.inertia),
            ground_flexibility=-np.einsum("pnf,dnf->dp", residual, self.inertia),
            stations_m=stations.places_m,
            deck_length_m=stations.deck_length_m,
            load_shapes=stations.motion(self.fields),
            load_flexibility=stations.motion(residual),
            wind_area=stations.wind_areas[0],
            wind_area_slope=stations.wind_areas[1],
            lanes_y_m=np.array(lanes_y_m, dtype=float),
            places_m=self.probe_weights.places_m,
            supports=self._supports(supports, residual) if supports else None,
        )

    def _supports(self, supports: SupportFields, residual: Floats) -> Supports:
        """The inertia forces of a support's field are those of each node's own translation in it."""
        inertia = np.einsum("asnd,dnf->asnf", supports.fields[..., :3], self.inertia)
        over_nodes = ([2, 3], [1, 2])
        return Supports(
            places_m=supports.places_m,
            influence=np.tensordot(supports.fields, self.probe_weights.weights, over_nodes),
            participation=np.tensordot(inertia, self.fields, over_nodes),
            flexibility=-np.tensordot(inertia, residual, over_nodes),
        )


def reduce(frame: Frame, points: Places, gauges: Places, modes: int = KEPT_MODES) -> ModalModel:
    """Solves a frame and returns its modal model. A small frame gives fewer modes than are asked for.

    Points get the probes x, y, z, rx and ry, and gauges get strain.
    """
    if not points and not gauges:
        raise StructureError("a modal model needs at least one point or gauge")
    model = tangent_model(frame)
    probe_weights = frame_probe_weights(frame, model, points, gauges)
    support_of_node = group_supports(model.nodes_m, model.held[:, :3])
    factored = FactoredModel(model)
    eigenmodes = _solve_modes(model, factored, probe_weights, modes)
    supports = SupportFields.solved(model.nodes_m, support_of_node, factored.support_fields(support_of_node))
    influence = factored.displacements(probe_weights.weights)
    thermal = np.einsum("cnf,pnf->cp", thermal_loads(frame, model), influence) - probe_weights.free_strain
    stations = frame_stations(frame, [x_m for x_m, _, _ in probe_weights.places_m.values()])
    return eigenmodes.modal_model(
        influence, thermal, stations, frame.lanes_y_m, frame.damping_ratios, supports
    )


def frame_spectrum(frame: Frame, points: Places, gauges: Places, modes: int) -> Spectrum:
    """Solves a frame for its modes alone."""
    model, roadway = tangent_model(frame), Roadway.of(frame)
    probe_weights = frame_probe_weights(frame, model, points, gauges)
    eigenmodes = _solve_modes(model, FactoredModel(model), probe_weights, modes)
    deck = np.ravel(roadway.sections)
    mass_kg, rolling_kg_m2 = model.mass[deck, 2], model.mass[deck, 3]
    gyration_m = np.sqrt((rolling_kg_m2.sum() + mass_kg @ model.nodes_m[deck, 1] ** 2) / mass_kg.sum())
    return eigenmodes.spectrum(roadway, gyration_m, _outline(frame, model, roadway, probe_weights))


def _outline(frame: Frame, model: LinearModel, roadway: Roadway, probe_weights: ProbeWeights) -> Outline:
    """Returns what a drawing shows of a frame."""
    joined = [part.ends for part in frame.springs] + [beam.ends for beam in frame.beams]
    arms = model.arms[np.isin(model.arms[:, 1], joined)]
    at_start = set(roadway.sections[0])
    starting = [beam for beam in frame.beams if beam.gauged and len(at_start.intersection(beam.ends)) == 1]
    widths_m = [beam.section.width_m for beam in starting]
    return Outline(
        nodes_m=model.nodes_m,
        beams=np.concatenate([model.beam_ends, arms]),
        cables=model.link_ends[: len(frame.cables)],
        supports=np.array([support.node for support in frame.supports], dtype=np.intp),
        deck_m=roadway.axis_m,
        deck_width_m=max(sum(widths_m), float(np.ptp(model.nodes_m[list(at_start), 1]))),
        places_m=probe_weights.places_m,
    )


def require_mode_count(modes: int) -> None:
    if not 1 <= modes <= MOST_MODES:
        raise StructureError(f"modes must be from 1 to {MOST_MODES}, not {modes}")


def _solve_modes(
    model: LinearModel, factored: FactoredModel, probe_weights: ProbeWeights, modes: int
) -> Eigenmodes:
    require_mode_count(modes)
    if factored.most_modes < 2:
        raise StructureError("the frame has too few free nodes to have modes; divide its beams")
    angular_frequency, fields = factored.modes(min(modes, factored.most_modes))
    inertia = np.eye(6)[:3, None] * model.mass
    return Eigenmodes(angular_frequency, fields, probe_weights, probe_weights.apply(fields), inertia)
