"""The program that runs a user's OpenSeesPy script: `script_child.py PROBLEM.npz ANSWER.npz`.

It works in the script's own units and axes, and asks OpenSees only what every element can answer.
See `fem.importers.script_model`.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import openseespy.opensees as ops
from numpy.typing import NDArray

from fem.importers.script_errors import ScriptError
from fem.importers.script_hooks import OpenSeesHooks, run_script
from fem.importers.script_supports import moved_supports
from fem.modal import Floats

Arrays = dict[str, NDArray[Any]]

FIRST_TAG = 2_000_000_000  # of the load patterns added here
SMALL_MOTION = 1e-6  # of the structure's size: above round-off, and far below any yielding
MECHANISM = "check its supports, connections and units"


class ScriptModel:
    """What the script left in OpenSees."""

    def __init__(self, most_nodes: int, own_constraints: tuple[Any, ...]) -> None:
        self.nodes: list[int] = ops.getNodeTags()
        self.elements: list[int] = ops.getEleTags()
        if not (self.nodes and self.elements):
            raise ScriptError("makes no model; make one at its top level, or in a function named build()")
        if len(self.nodes) > most_nodes:
            raise ScriptError(
                f"has over {most_nodes:,} nodes, the limit; export a table of its modes instead"
            )
        self.freedoms = {node: len(ops.nodeDisp(node)) for node in self.nodes}
        if any(len(ops.nodeCoord(node)) != 3 or count not in (3, 6) for node, count in self.freedoms.items()):
            raise ScriptError("must be three-dimensional: ops.model('basic', '-ndm', 3, '-ndf', 6)")
        self.exists = np.arange(6) < np.array(list(self.freedoms.values()))[:, None]
        self.places = np.array([ops.nodeCoord(node) for node in self.nodes])
        self.size = float(np.ptp(self.places, axis=0).max())
        self.patterns = 0
        self.constraints = _constraint_handler(own_constraints)

    def field(self, query: Any, *arguments: int) -> Floats:
        """Returns the answer of a nodal OpenSees command for every node, as (nodes, 6)."""
        values = np.zeros(self.exists.shape)
        values[self.exists] = [value for node in self.nodes for value in query(node, *arguments)]
        return values

    def inertia(self) -> Floats:
        """Returns the forces (3, nodes, 6) of a unit acceleration along each axis, with elements' mass."""

        def reactions(axis: int, acceleration: float) -> Floats:
            for node in self.nodes:
                ops.setNodeAccel(node, axis, acceleration, "-commit")
            ops.reactions("-dynamic")
            return self.field(ops.nodeReaction)

        # A great acceleration lifts these forces clear of the round-off in the dead load's.
        return np.array([(reactions(axis, 2.0**30) - reactions(axis, 0.0)) / 2.0**30 for axis in (1, 2, 3)])

    def add_load(self, load: Floats, *series: Any) -> None:
        """Adds nodal loads (nodes, 6) as a new pattern with this time series."""
        self.patterns += 1
        tag = FIRST_TAG + self.patterns
        ops.timeSeries(series[0], tag, *series[1:])
        ops.pattern("Plain", tag, tag)
        for index in np.flatnonzero(load.any(axis=1)).tolist():
            ops.load(self.nodes[index], *load[index, self.exists[index]].tolist())

    def prepare(self, *algorithm: str) -> None:
        ops.wipeAnalysis()
        ops.constraints(*self.constraints)
        ops.numberer("RCM")
        ops.system("ProfileSPD")
        ops.test("NormDispIncr", 1e-3 * SMALL_MOTION * self.size, 100)
        ops.algorithm(*algorithm)
        ops.integrator("LoadControl", 1.0)
        ops.analysis("Static")

    def apply_dead_load(self, hooks: OpenSeesHooks, weight: Floats) -> None:
        """Holds the loads that the script analysed. If it analysed none, its own weight is the dead load."""
        if hooks.status:
            raise ScriptError(f"ends with an analysis that failed, as a mechanism's does; {MECHANISM}")
        ops.remove("recorders")
        ops.loadConst("-time", 0.0)
        for pattern in set(ops.getPatterns()) - set(hooks.patterns):
            ops.remove("loadPattern", pattern)
        if hooks.status is None:
            self.add_load(weight, "Constant")
        self.prepare("Newton")
        if ops.analyze(1) != 0:
            raise ScriptError(
                f"describes a mechanism, or a structure that cannot carry its dead load; {MECHANISM}"
            )

    def modes(self, wanted: int, inertia: Floats) -> Arrays:
        """Solves for the eigenvalues and shapes of as many of the wanted modes as the model can have."""
        held = np.zeros(self.exists.shape, dtype=bool)
        for index, node in enumerate(self.nodes):
            held[index, np.array(ops.getFixedDOFs(node) + ops.getConstrainedDOFs(node), dtype=int) - 1] = True
        massive = np.einsum("dnd->nd", inertia[..., :3]) > 1e-9 * inertia.max()
        count = min(wanted, int(np.sum(massive & ~held[:, :3])) // 2)  # the eigensolver needs twice as many
        if count < 2:
            raise ScriptError(
                "has too few free nodes with mass to have modes; give it mass, and divide its beams"
            )
        try:
            eigenvalues = np.array(ops.eigen(count))
        except ops.OpenSeesError:
            raise ScriptError(
                f"has no modes that OpenSees can find, as with a mechanism; {MECHANISM}"
            ) from None
        shapes = [self.field(ops.nodeEigenvector, mode + 1) for mode in range(count)]
        return {"eigenvalues": eigenvalues, "shapes": np.array(shapes)}

    def describe(self) -> Arrays:
        """Returns the nodes, elements, supports and dead-load state as arrays."""
        index = {node: position for position, node in enumerate(self.nodes)}
        joined = [[index[node] for node in ops.eleNodes(element)] for element in self.elements]
        kinds = [ops.eleType(element) for element in self.elements]
        fixed = np.zeros(self.exists.shape, dtype=bool)
        for node in ops.getFixedNodes():
            fixed[index[node], np.array(ops.getFixedDOFs(node), dtype=int) - 1] = True
        return {
            "fixed": fixed[:, :3],
            "node_tags": np.array(self.nodes),
            "places": self.places,
            "settled": self.places + self.field(ops.nodeDisp)[:, :3],
            "reaction": self._reaction(),
            "supports": np.array([index[node] for node in ops.getFixedNodes()], dtype=np.intp),
            "element_tags": np.array(self.elements),
            "element_kinds": np.array(kinds),
            "element_sizes": np.array(list(map(len, joined))),
            "element_nodes": np.concatenate(joined),
            "own_z": np.array(
                [_own_z(*tag_and_kind) for tag_and_kind in zip(self.elements, kinds, strict=True)]
            ),
        }

    def incremental_displacements(self, loads: Floats) -> Iterator[Floats]:
        """Yields the displacements that each load adds, by the tangent stiffness at the dead-load state."""
        start, first = ops.getTime(), self.patterns
        for case, load in enumerate(loads):
            self.add_load(load, "Rectangular", start + 2 * case + 0.5, start + 2 * case + 1.5)
        self.prepare("Linear", "-factorOnce")
        rest = self.field(ops.nodeDisp)
        for _ in loads:
            ops.analyze(1)
            yield self.field(ops.nodeDisp) - rest
            ops.analyze(1)  # back to rest, so that what was nonlinear in one case stays out of the next
        for pattern in range(first, self.patterns):
            ops.remove("loadPattern", FIRST_TAG + pattern + 1)

    def influence(self, loads: Floats, readings: Floats, free_motion: Floats) -> Arrays:
        """Returns each load's displacements, and its element forces' work on each `free_motion`.

        A first pass finds how far to scale each load so that the response stays linear: it must do no more
        work for each unit than its entry of `readings`, and move the structure very little.
        """
        sizes = []
        for load, reading, moved in zip(
            loads, readings, list(self.incremental_displacements(loads)), strict=True
        ):
            reached = max(
                np.vdot(load, moved) / reading, np.abs(moved[:, :3]).max() / SMALL_MOTION / self.size
            )
            sizes.append(1 / max(reached, 1e-5))
        exists = self.exists[self.describe()["element_nodes"]]
        free, rest = free_motion[:, exists], self._element_forces()
        fields, works = [], []
        for index, moved in enumerate(self.incremental_displacements(loads * np.array(sizes)[:, None, None])):
            fields.append(moved / sizes[index])
            works.append(free @ (self._element_forces() - rest) / sizes[index])
        return {"displacements": np.array(fields), "works": np.array(works)}

    def support_fields(self, support_of_node: list[int]) -> Floats:
        """Returns the displacements (3, supports, nodes, 6) for a unit movement of each support, if any."""
        fixed = {node: each for node, each in zip(self.nodes, support_of_node, strict=True) if each >= 0}
        if not fixed:
            return np.zeros(0)
        return moved_supports(
            fixed,
            SMALL_MOTION * self.size,
            lambda: self.prepare("Linear", "-factorOnce"),
            lambda: self.field(ops.nodeDisp),
        )

    def _reaction(self) -> Floats:
        """Returns the force (3,) of all the supports together."""
        ops.reactions()
        return np.asarray(self.field(ops.nodeReaction)[:, :3].sum(axis=0))

    def _element_forces(self) -> Floats:
        return np.array([value for element in self.elements for value in ops.eleForce(element)])


def _constraint_handler(own: tuple[Any, ...]) -> tuple[Any, ...]:
    """Chooses how OpenSees applies the constraints.

    The Transformation handler is exact, but silently wrong for a node that is constrained twice. Such a model
    is refused, unless the script has chosen the Penalty handler.
    """
    retained = set(ops.getRetainedNodes())
    for node in ops.getConstrainedNodes():
        tied = set(ops.getConstrainedDOFs(node))
        roots = ops.getRetainedNodes(node)
        held_at_root = tied & set(ops.getFixedDOFs(roots[0]))
        if node in retained or tied & set(ops.getFixedDOFs(node)) or len(roots) > 1:
            fault, fix = f"constrains node {node} twice or in a chain", "tie each node straight to its root"
        elif held_at_root and held_at_root != tied:
            fault = f"ties node {node} to the partly fixed node {roots[0]}"
            fix = f"hold node {roots[0]} with stiff springs"
        else:
            continue
        if own[:1] == ("Penalty",):
            return own
        raise ScriptError(
            f"{fault}, which OpenSees solves wrongly; {fix}, "
            "or choose ops.constraints('Penalty', ...) in the script"
        )
    return ("Transformation",)


def _own_z(element: int, kind: str) -> list[float]:
    """Returns a beam's own z axis, or zeros for an element that does not state one."""
    axis: list[float] = ops.eleResponse(element, "zaxis") if "Beam" in kind else []
    return axis if len(axis) == 3 else [0.0] * 3


def answer(problem: Arrays) -> Arrays:
    """Runs the script.

    It returns influence fields if the problem has loads, and otherwise geometry and modes.
    """
    hooks = run_script(Path(str(problem["script"])), json.loads(str(problem["parameters"])))
    model = ScriptModel(int(problem["most_nodes"]), hooks.handler)
    inertia = model.inertia()
    model.apply_dead_load(hooks, np.tensordot(problem["gravity"], inertia, axes=1))
    if "loads" not in problem:
        return model.describe() | model.modes(int(problem["modes"]), inertia) | {"inertia": inertia}
    if not np.array_equal(model.places, problem["places"]):
        raise ScriptError("makes another model each time that it runs; take chance and the clock out of it")
    influence = model.influence(problem["loads"], problem["readings"], problem["free_motion"])
    return influence | {"support_fields": model.support_fields(problem["support_of_node"].tolist())}


def main(problem_path: str, answer_path: str) -> None:
    arrays: dict[str, Any]
    try:
        arrays = answer(dict(np.load(problem_path)))
    except ScriptError as error:
        arrays = {"error": str(error)}
    np.savez(answer_path, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
