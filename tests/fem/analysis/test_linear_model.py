import numpy as np
import pytest

from fem.analysis.linear_model import FactoredModel, LinearModel
from fem.analysis.runner import run_child
from fem.analysis.tangent import member_axes
from fem.errors import StructureError

IN_OPENSEES = """
import sys, numpy as np, openseespy.opensees as ops
from fem.direct.child import prepare, start_pattern
from fem.direct.elastic_members import build
problem = dict(np.load(sys.argv[1]))
build(problem)
start_pattern("Constant")
for node, load in enumerate(problem["load"].tolist()):
    ops.load(node, *load)
prepare(problem, "Static", "LoadControl", 1.0)
ops.analyze(1)
moved = [ops.nodeDisp(node) for node in range(len(problem["load"]))]
np.savez(sys.argv[2], moved=moved, eigenvalues=ops.eigen("-fullGenLapack", 8))
"""


def crooked_frame():
    """A chain of beams in space, whose middle hangs on an arm, and whose far end is on a link."""
    rng = np.random.default_rng(1)
    nodes_m = np.cumsum(rng.uniform(-2, 5, (8, 3)), axis=0)
    ends = np.array([[0, 1], [1, 2], [2, 3], [4, 5], [5, 6]])
    return LinearModel(
        nodes_m=nodes_m,
        mass=rng.uniform(100, 900, (8, 6)),
        held=np.isin(np.arange(8), [0, 7])[:, None].repeat(6, axis=1),
        arms=np.array([[3, 4]]),
        beam_ends=ends,
        beam_axes=member_axes(nodes_m[ends[:, 1]] - nodes_m[ends[:, 0]], rng.normal(size=(5, 3))),
        beam_sections=rng.uniform(0.5, 2, (5, 6)) * [0.1, 2e11, 8e10, 1e-3, 2e-3, 5e-3],
        link_ends=np.array([[6, 7]]),
        link_axes=member_axes(rng.normal(size=(1, 3))),
        link_stiffness=rng.uniform(1e6, 1e7, (1, 6)),
    )


def test_displacements_and_modes_are_those_of_opensees(tmp_path):
    model, load = crooked_frame(), np.random.default_rng(2).normal(0, 1e4, (8, 6))
    (child := tmp_path / "child.py").write_text(IN_OPENSEES)
    expected, factored = run_child(child, vars(model) | {"load": load}), FactoredModel(model)
    np.testing.assert_allclose(factored.displacements(load[None])[0], expected["moved"], atol=1e-11)
    angular_frequency, shapes = factored.modes(8)
    np.testing.assert_allclose(angular_frequency**2, expected["eigenvalues"], rtol=1e-7)
    np.testing.assert_allclose(np.einsum("mnf,nf,knf->mk", shapes, model.mass, shapes), np.eye(8), atol=1e-9)


@pytest.mark.parametrize("link_n_m", [0, -1e3], ids=["mechanism", "buckled"])
def test_an_unstable_structure_is_refused(link_n_m):
    model = crooked_frame()
    model.held[0], model.link_stiffness[0, 0] = False, link_n_m
    with pytest.raises(StructureError, match="mechanism or buckles"):
        FactoredModel(model).modes(2)


def test_an_arm_follows_a_root_that_can_only_slide():
    model = crooked_frame()
    model.held[3, 1:] = True
    moved = FactoredModel(model).displacements(np.ones((1, 8, 6)))[0]
    assert moved[3, 0] != 0
    np.testing.assert_array_equal(moved[4], moved[3])
