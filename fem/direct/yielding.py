"""The members that can yield: stays that go slack or stretch for good, and towers with fibre sections.

They replace their elastic counterparts in the tangent model, with the same stiffness and dead-load force. So
the two models differ only once something cracks, crushes, yields or slackens.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fem.analysis.linear_model import LinearModel
from fem.analysis.tangent import beam_tension_n, elastic_model
from fem.errors import StructureError
from fem.modal import Floats
from fem.structure.frame import Frame, Section
from fem.structure.strengths import Strengths

STEEL_MODULUS_PA = 200e9
_FIBRES_A_SIDE = 6


def with_yielding(
    frame: Frame, model: LinearModel, strengths: Strengths
) -> tuple[LinearModel, dict[str, NDArray[Any]]]:
    """Splits the tangent `model` into what stays elastic, and the rest as `fem.direct.child` takes it."""
    stays = len(frame.cables)
    in_tower = np.array([beam.thermal_group == "towers" for beam in frame.beams])
    stay_tension_n = np.array([cable.tension_n for cable in frame.cables])
    stay_yield_n = strengths.cable_yield_pa * np.array([cable.area_m2 for cable in frame.cables])
    if np.any(stay_tension_n >= stay_yield_n):
        raise StructureError("a cable would yield under the dead load; check its area and cable_yield_pa")

    area_m2, modulus_pa, shear_pa, torsion_m4 = model.beam_sections[in_tower].T[:4]
    tension_n = beam_tension_n(frame, elastic_model(frame))[in_tower]
    steel_share = np.where(modulus_pa > STEEL_MODULUS_PA / 2, 1.0, strengths.reinforcement)
    steel_pa = np.where(steel_share == 1, modulus_pa, STEEL_MODULUS_PA)
    concrete_pa = (modulus_pa - strengths.reinforcement * steel_pa) / (1 - strengths.reinforcement)

    # The rest of the bridge and its weight hold these members at their dead-load forces.
    holding_n = np.zeros_like(model.mass)
    for ends, axes, force_n in (
        (model.link_ends[:stays], model.link_axes[:stays], stay_tension_n),
        (model.beam_ends[in_tower], model.beam_axes[in_tower], tension_n),
    ):
        pull_n = force_n[:, None] * axes[:, 0]
        np.add.at(holding_n[:, :3], ends, np.stack([-pull_n, pull_n], axis=1))

    members = {
        "holding_n": holding_n,
        "stay_ends": model.link_ends[:stays],
        "stay_axes": model.link_axes[:stays],
        "stay_laws": np.column_stack([model.link_stiffness[:stays, 0], stay_tension_n, stay_yield_n]),
        "tower_ends": model.beam_ends[in_tower],
        "tower_axes": model.beam_axes[in_tower],
        "tower_laws": np.column_stack(
            [steel_share, steel_pa, concrete_pa, tension_n / (area_m2 * modulus_pa), shear_pa * torsion_m4]
        ),
        "tower_fibres": np.array([fibres(frame.beams[index].section) for index in np.flatnonzero(in_tower)]),
        **{name: np.array(value) for name, value in vars(strengths).items()},
    }
    link_stiffness = model.link_stiffness.copy()
    link_stiffness[:stays, 0] = 0
    beams = {name: getattr(model, name)[~in_tower] for name in ("beam_ends", "beam_axes", "beam_sections")}
    return replace(model, link_stiffness=link_stiffness, **beams), members


def fibres(section: Section) -> Floats:
    """Returns y, z and area (fibres, 3) around a box's walls, scaled to give the section's own inertias."""
    along = (2 * np.arange(_FIBRES_A_SIDE) + 1) / _FIBRES_A_SIDE - 1
    wall = np.ones(_FIBRES_A_SIDE)
    y = np.concatenate([along, along, wall, -wall])
    z = np.concatenate([wall, -wall, along, along])
    area_m2 = np.repeat([section.width_m, section.depth_m], 2 * _FIBRES_A_SIDE).astype(float)
    area_m2 *= section.area_m2 / area_m2.sum()
    y_m = y * np.sqrt(section.lateral_inertia_m4 / (area_m2 @ y**2))
    z_m = z * np.sqrt(section.vertical_inertia_m4 / (area_m2 @ z**2))
    return np.column_stack([y_m, z_m, area_m2])
