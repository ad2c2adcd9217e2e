"""Builds a linear model in OpenSees. It is imported only in the child process of `fem.direct.child`."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import numpy as np
import openseespy.opensees as ops
from numpy.typing import NDArray

Problem = Mapping[str, NDArray[Any]]

_HOLDING_STIFFNESS = 1e20  # it only adds to the diagonal, so it costs no precision


def rows(problem: Problem, *names: str) -> Iterator[tuple[Any, ...]]:
    return zip(*(problem[name].tolist() for name in names), strict=True)


def build(problem: Problem) -> None:
    """Makes the OpenSees model from the arrays of a `fem.analysis.linear_model.LinearModel`."""
    ops.model("basic", "-ndm", 3, "-ndf", 6)
    for node, place_m in enumerate(problem["nodes_m"].tolist()):
        ops.node(node, *place_m, "-mass", *problem["mass"][node].tolist())
    for root, tip in problem["arms"].tolist():
        ops.rigidLink("beam", root, tip)

    tags = count(1)
    for node in np.flatnonzero(problem["held"].any(axis=1)).tolist():
        add_support(problem, node, tags)
    for ends, axes, section in rows(problem, "beam_ends", "beam_axes", "beam_sections"):
        tag = next(tags)
        ops.geomTransf("Linear", tag, *axes[2])
        ops.element("elasticBeamColumn", tag, *ends, *section, tag)
    # Of OpenSees's springs only zeroLength leaves its ends' rotations alone, as a taut string does.
    for ends, axes, stiffness in rows(problem, "link_ends", "link_axes", "link_stiffness"):
        materials = {direction: next(tags) for direction in range(1, 7) if stiffness[direction - 1]}
        for direction, tag in materials.items():
            ops.uniaxialMaterial("Elastic", tag, stiffness[direction - 1])
        if materials:
            springs = ("-mat", *materials.values(), "-dir", *materials)
            ops.element(
                "zeroLength", next(tags), *ends, *springs, "-doRayleigh", 1, "-orient", *axes[0], *axes[1]
            )


def add_support(problem: Problem, node: int, tags: Iterator[int]) -> None:
    """Fixes a node, or holds it with stiff springs if it is the partly fixed root of a rigid arm.

    OpenSees moves such a root wrongly after the first step.
    """
    held = problem["held"][node]
    if held.all() or node not in problem["arms"][:, 0]:
        ops.fix(node, *held.astype(int).tolist())
        return
    ground = len(problem["nodes_m"]) + node
    tag = next(tags)
    directions = (np.flatnonzero(held) + 1).tolist()
    ops.node(ground, *problem["nodes_m"][node].tolist())
    ops.fix(ground, *[1] * len(held))
    ops.uniaxialMaterial("Elastic", tag, _HOLDING_STIFFNESS)
    ops.element("zeroLength", tag, ground, node, "-mat", *[tag] * len(directions), "-dir", *directions)
