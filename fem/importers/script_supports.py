"""Moves the supports of the model that OpenSees holds. Only `script_child` imports this module."""

from collections.abc import Callable, Mapping

import numpy as np
import openseespy.opensees as ops

from fem.modal import Floats

_FIRST_TAG = 2_100_000_000  # of the load patterns added here


def moved_supports(
    support_of_node: Mapping[int, int],
    distance: float,
    prepare: Callable[[], None],
    displacements: Callable[[], Floats],
) -> Floats:
    """Returns the fields (3, supports, nodes, 6) for a unit movement of each support along each axis.

    Each fixed translation becomes a prescribed one, which is `distance` for one step of a linear analysis.
    `prepare` sets that analysis up, and `displacements` reads the field. The model is of no use afterwards.
    """
    supports, start = max(support_of_node.values()) + 1, ops.getTime()
    fixed = {node: ops.getFixedDOFs(node) for node in support_of_node}
    for case in range(3 * supports):
        axis, support = divmod(case, supports)
        ops.timeSeries("Rectangular", _FIRST_TAG + case, start + 2 * case + 0.5, start + 2 * case + 1.5)
        ops.pattern("Plain", _FIRST_TAG + case, _FIRST_TAG + case)
        for node, freedoms in fixed.items():
            if support_of_node[node] == support and axis + 1 in freedoms:
                ops.remove("sp", node, axis + 1)
                ops.sp(node, axis + 1, distance)
    prepare()
    rest, fields = displacements(), []
    for _ in range(3 * supports):
        ops.analyze(1)
        fields.append((displacements() - rest) / distance)
        ops.analyze(1)  # back to rest, so that what was nonlinear in one case stays out of the next
    return np.reshape(fields, (3, supports, *rest.shape))
