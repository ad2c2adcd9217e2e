"""The program that runs OpenSees: `opensees_child.py PROBLEM.npz ANSWER.npz`. See `fem.analysis.runner`."""

import sys
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import numpy as np
import openseespy.opensees as ops
from numpy.typing import NDArray

from fem.analysis.support_child import moved_supports

Problem = Mapping[str, NDArray[Any]]

_HOLDING_STIFFNESS = 1e20  # it only adds to the diagonal, so it costs no precision


def build(problem: Problem) -> None:
    """Makes the OpenSees model from the arrays of a `fem.analysis.runner.LinearModel`."""
    ops.model("basic", "-ndm", 3, "-ndf", 6)
    for node, place_m in enumerate(problem["nodes_m"].tolist()):
        ops.node(node, *place_m, "-mass", *problem["mass"][node].tolist())
    for root, tip in problem["arms"].tolist():
        ops.rigidLink("beam", root, tip)

    def rows(*names: str) -> "zip[tuple[Any, ...]]":
        return zip(*(problem[name].tolist() for name in names), strict=True)

    tags = count(1)
    for node in np.flatnonzero(problem["held"].any(axis=1)).tolist():
        add_support(problem, node, tags)
    for ends, axes, section in rows("beam_ends", "beam_axes", "beam_sections"):
        tag = next(tags)
        ops.geomTransf("Linear", tag, *axes[2])
        ops.element("elasticBeamColumn", tag, *ends, *section, tag)
    # Of OpenSees's springs only zeroLength leaves its ends' rotations alone, as a taut string does.
    for ends, axes, stiffness in rows("link_ends", "link_axes", "link_stiffness"):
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


def prepare(system: str = "ProfileSPD") -> None:
    """Sets up a linear static analysis, whose matrix is factored once."""
    ops.wipeAnalysis()
    ops.constraints("Transformation")
    ops.numberer("RCM")
    ops.system(system)
    ops.algorithm("Linear", "-factorOnce")
    ops.integrator("LoadControl", 1.0)
    ops.analysis("Static")


def displacements(loads: NDArray[np.float64], system: str) -> NDArray[np.float64]:
    """Solves each load case as one step of a linear analysis, so that the matrix is factored once.

    A case that fails, and all after it, are NaN.
    """
    for step, load in enumerate(loads, start=1):
        ops.timeSeries("Rectangular", step, step - 0.5, step + 0.5)
        ops.pattern("Plain", step, step)
        for node in np.flatnonzero(load.any(axis=1)).tolist():
            ops.load(node, *load[node].tolist())
    prepare(system)
    fields = np.full_like(loads, np.nan)
    for field in fields:
        if ops.analyze(1) != 0:
            break
        field[:] = [ops.nodeDisp(node) for node in range(len(field))]
    return fields


def support_fields(support_of_node: list[int], load_cases: int) -> NDArray[np.float64]:
    """Returns the displacements (3, supports, nodes, 6) for a unit movement of each support."""
    for pattern in range(1, load_cases + 1):
        ops.remove("loadPattern", pattern)
    prepare()
    ops.analyze(1)  # back to rest
    nodes = len(support_of_node)
    # The ground under a node that springs hold has that node's tag plus the number of nodes.
    fixed = {node: support_of_node[node % nodes] for node in ops.getFixedNodes()}
    return moved_supports(
        {node: support for node, support in fixed.items() if support >= 0},
        1.0,
        prepare,
        lambda: np.array([ops.nodeDisp(node) for node in range(nodes)]),
    )


def main(problem_path: str, answer_path: str) -> None:
    problem = dict(np.load(problem_path))
    build(problem)
    # SuperLU is up to seventy times as quick with stay cables, but the eigensolver cannot work with it.
    fields = displacements(problem["loads"], "ProfileSPD" if problem["modes"] else "SuperLU")
    modes = int(problem["modes"]) if np.isfinite(fields).all() else 0
    eigenvalues = ops.eigen(modes) if modes else []
    nodes = range(len(problem["nodes_m"]))
    shapes = [np.array([ops.nodeEigenvector(node, mode + 1) for node in nodes]) for mode in range(modes)]
    support_of_node = problem["support_of_node"].tolist()
    moved = support_fields(support_of_node, len(fields)) if support_of_node and modes else np.zeros(0)
    np.savez(answer_path, displacements=fields, eigenvalues=eigenvalues, shapes=shapes, support_fields=moved)


if __name__ == "__main__":
    main(*sys.argv[1:])
