"""Reduces a frame to a `ModalModel`.

Each probe is weights · displacements. By reciprocity, the displacement field under those weights taken as
loads is the probe's influence field, and its product with any load is the probe's exact static response.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from fem.errors import StructureError
from fem.frame import FREEDOMS, MOST_MODES, Frame, Vector, tributary_m
from fem.modal import Floats, ModalModel
from fem.probes import readings
from fem.runner import LinearModel, solve
from fem.tangent import tangent_model, thermal_loads

# The freedoms that SIDEWAYS, UPWARD and TWISTING loads act on.
_LOADED = [FREEDOMS.index(freedom) for freedom in ("y", "z", "rx")]
# Buckling shows as a negative eigenvalue, which need not be the one nearest to zero.
_STABILITY_MODES = 20


def reduce(
    frame: Frame, points: Mapping[str, Vector], gauges: Mapping[str, Vector], modes: int = 150
) -> ModalModel:
    """Points get the probes x, y, z, rx and ry, and gauges get strain. A small frame gives fewer modes."""
    if not 1 <= modes <= MOST_MODES:
        raise StructureError(f"modes must be from 1 to {MOST_MODES}, not {modes}")
    if not points and not gauges:
        raise StructureError("a modal model needs at least one point or gauge")
    model = tangent_model(frame)
    read = readings(frame, model, points, gauges)
    solution = solve(model, read.weights, min(max(modes, _STABILITY_MODES), _resolvable_modes(model)))
    influence = solution.displacements
    mode_fields, angular_frequency = solution.shapes[:modes], solution.angular_frequency[:modes]

    shapes = np.tensordot(read.weights, mode_fields, axes=([1, 2], [1, 2]))
    modal_influence = np.tensordot(shapes / angular_frequency**2, mode_fields, axes=1)
    residual = influence - modal_influence

    deck = _deck_stations(frame, [x_m for x_m, _, _ in (*points.values(), *gauges.values())])
    stations = deck + sorted({exposure.node for exposure in frame.exposures} - set(frame.deck))
    wind_area, wind_area_slope = _wind_areas(frame, stations, len(deck))
    return ModalModel(
        frequency_hz=angular_frequency / (2 * np.pi),
        damping_ratio=np.resize(np.array(frame.damping_ratios), len(mode_fields)),
        probes=read.probes,
        shapes=shapes,
        thermal=np.einsum("cnf,pnf->cp", thermal_loads(frame, model), influence) - read.free_strain,
        participation=np.einsum("mnf,nf->fm", mode_fields, model.mass)[:3],
        ground_flexibility=-np.einsum("pnf,nf->fp", residual, model.mass)[:3],
        stations_m=model.nodes_m[stations],
        deck_length_m=np.pad(tributary_m(model.nodes_m[deck, 0]), (0, len(stations) - len(deck))),
        load_shapes=mode_fields[:, stations].T[_LOADED],
        load_flexibility=residual[:, stations].T[_LOADED],
        wind_area=wind_area,
        wind_area_slope=wind_area_slope,
        lanes_y_m=np.array(frame.lanes_y_m, dtype=float),
    )


def _resolvable_modes(model: LinearModel) -> int:
    """The eigensolver needs twice as many moving masses as modes."""
    moving = (model.mass > 0) & ~model.held
    moving[model.arms[:, 1]] = False
    if moving.sum() < 4:
        raise StructureError("the frame has too few free nodes to have modes; divide its beams")
    return int(moving.sum()) // 2


def _deck_stations(frame: Frame, probe_x_m: Iterable[float]) -> list[int]:
    """Evenly spaced nodes, and those at or around each probe, where its influence line has its peak."""
    x_m = np.array([frame.nodes_m[node][0] for node in frame.deck])
    even_m = np.linspace(x_m[0], x_m[-1], max(1, round(np.ptp(x_m) / frame.station_spacing_m)) + 1)
    even, probed = (np.interp(each, x_m, np.arange(len(x_m))) for each in (even_m, list(probe_x_m)))
    kept = np.unique(np.concatenate([np.round(even), np.floor(probed), np.ceil(probed)]))
    return [frame.deck[int(index)] for index in kept]


def _wind_areas(frame: Frame, stations: list[int], on_deck: int) -> Floats:
    """Areas and their slopes, (2, 3, stations). A deck node between stations is shared by the lever rule."""
    position = {node: index for index, node in enumerate(stations)}
    deck_x_m = [frame.nodes_m[node][0] for node in stations[:on_deck]]
    areas = np.zeros((2, 3, len(stations)))
    for exposure in frame.exposures:
        between = np.interp(frame.nodes_m[exposure.node][0], deck_x_m, np.arange(on_deck))
        shares = (1 - np.abs(np.arange(len(stations)) - position.get(exposure.node, between))).clip(min=0)
        areas += np.multiply.outer([exposure.area, exposure.area_slope], shares)
    return areas
