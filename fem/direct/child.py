"""The program that integrates a frame in OpenSees: `child.py PROBLEM.npz ANSWER.npz`. See `solver.py`."""

import sys
from itertools import count
from typing import Any

import numpy as np
import openseespy.opensees as ops
from numpy.typing import NDArray

from fem.direct.elastic_members import Problem, build, rows
from fem.modal import GRAVITY_M_S2

HHT_ALPHA = 0.9  # 1 is the trapezoidal rule; less damps what the step cannot resolve
MOST_ITERATIONS, MOST_HALVINGS = 40, 5
UNBALANCE = 1e-7  # the force left over at equilibrium, as a share of the bridge's weight
PEAK_OVER_ELASTIC_STRAIN, CRUSHING_STRAIN, CRACK_OPEN_STRAIN = 1.6, 0.02, 0.002

_tags = count(10**6)  # above those of `build`


def material(kind: str, *values: object) -> int:
    """Defines a uniaxial material, and returns its tag."""
    ops.uniaxialMaterial(kind, tag := next(_tags), *values)
    return tag


def start_pattern(*series: object) -> None:
    """Starts a load pattern, to which the next nodal loads belong."""
    ops.timeSeries(series[0], tag := next(_tags), *series[1:])
    ops.pattern("Plain", tag, tag)


def add_stays(problem: Problem) -> None:
    """Adds the stays as pretensioned springs that can yield, and go slack in compression."""
    hardening = float(problem["hardening"])
    for ends, axes, (stiffness, tension_n, yield_n) in rows(problem, "stay_ends", "stay_axes", "stay_laws"):
        pulls_only = material("ElasticPPGap", stiffness, yield_n, 0.0, hardening, "damage")
        taut = material("InitStrainMaterial", pulls_only, tension_n / stiffness)
        options = ("-mat", taut, "-dir", 1, "-doRayleigh", 1, "-orient", *axes[0], *axes[1])
        ops.element("zeroLength", next(_tags), *ends, *options)


def add_towers(problem: Problem) -> None:
    """Adds the towers as beams with fibre sections of steel and concrete, strained by the dead load."""
    yield_pa, hardening, strength_pa, cracking_pa = (
        float(problem[name]) for name in ("steel_yield_pa", "hardening", "concrete_pa", "cracking_pa")
    )
    for ends, axes, law, fibres in rows(problem, "tower_ends", "tower_axes", "tower_laws", "tower_fibres"):
        steel_share, steel_pa, concrete_pa, dead_strain, torsion_n_m2 = law
        shares = {material("Steel01", yield_pa, steel_pa, hardening): steel_share}
        if steel_share < 1:
            peak_strain = PEAK_OVER_ELASTIC_STRAIN * strength_pa / concrete_pa
            compression = (-strength_pa, -peak_strain, -CRUSHING_STRAIN, concrete_pa)
            shares[material("Concrete04", *compression, cracking_pa, CRACK_OPEN_STRAIN)] = 1 - steel_share
        loaded = {
            material("InitStrainMaterial", fibre_material, dead_strain): share
            for fibre_material, share in shares.items()
        }
        ops.section("Fiber", tag := next(_tags), "-GJ", torsion_n_m2)
        for fibre_material, share in loaded.items():
            for y_m, z_m, area_m2 in fibres:
                ops.fiber(y_m, z_m, share * area_m2, fibre_material)
        ops.geomTransf("Linear", tag, *axes[2])
        ops.beamIntegration("Legendre", tag, tag, 2)
        ops.element("dispBeamColumn", tag, *ends, tag, tag)
    start_pattern("Constant")
    for node in np.flatnonzero(problem["holding_n"].any(axis=1)).tolist():
        ops.load(node, *problem["holding_n"][node].tolist())


def add_dashpots(problem: Problem) -> None:
    """Adds the wind's aerodynamic damping, as dashpots from the exposed nodes to fixed ones."""
    for node in np.flatnonzero(problem["dashpots"].any(axis=1)).tolist():
        ops.node(air := next(_tags), *problem["nodes_m"][node].tolist())
        ops.fix(air, *[1] * 6)
        rates = {axis + 1: rate for axis, rate in enumerate(problem["dashpots"][node].tolist()) if rate}
        dashpots = [material("Elastic", 0.0, rate) for rate in rates.values()]
        ops.element("zeroLength", next(_tags), air, node, "-mat", *dashpots, "-dir", *rates)


def path_series(problem: Problem, values: NDArray[Any]) -> tuple[object, ...]:
    return ("-dt", float(problem["load_step_s"]), "-values", *values.tolist())


def add_forces(problem: Problem) -> None:
    for number, series in enumerate(problem["forces"].T):
        if series.any():
            start_pattern("Path", *path_series(problem, series))
            for entry in np.flatnonzero(problem["load_numbers"] == number):
                node, freedom = divmod(int(problem["load_freedoms"][entry]), 6)
                ops.load(node, *(problem["load_shares"][entry] * np.eye(6)[freedom]).tolist())


def add_ground_motion(problem: Problem) -> None:
    for axis, series in enumerate(problem["ground"].T, start=1):
        if series.any():
            ops.timeSeries("Path", tag := next(_tags), *path_series(problem, series))
            ops.pattern("UniformExcitation", tag, axis, "-accel", tag)


def prepare(problem: Problem, kind: str, *integrator: object) -> None:
    """Sets up an analysis, with Newton iterations only if members can yield."""
    ops.wipeAnalysis()
    ops.constraints("Transformation")
    ops.numberer("RCM")
    ops.system("SuperLU")  # not SparseSYM, which is as quick but solves these frames wrongly
    ops.test("NormUnbalance", UNBALANCE * GRAVITY_M_S2 * float(problem["mass"][:, 2].sum()), MOST_ITERATIONS)
    if "stay_laws" in problem:
        ops.algorithm("KrylovNewton", "-maxDim", 10)
    else:
        ops.algorithm("Linear", "-factorOnce")
    ops.integrator(*integrator)
    ops.analysis(kind)


def find_static_equilibrium() -> None:
    if ops.analyze(1) != 0:
        sys.exit("the structure cannot carry its dead load and the record's first forces")


def advance(step_s: float, halvings: int = 0) -> None:
    """Takes one time step, and halves it if equilibrium is not found."""
    if ops.analyze(1, step_s) == 0:
        return
    if halvings == MOST_HALVINGS:
        sys.exit(f"no equilibrium {ops.getTime():.2f} s into the record, where the structure may have failed")
    for _ in range(2):
        advance(step_s / 2, halvings + 1)


def main(problem_path: str, answer_path: str) -> None:
    """Finds the static state under the first forces, and then integrates step by step."""
    problem = dict(np.load(problem_path))
    recorded_nodes = problem["recorded_nodes"].tolist()
    build(problem)
    add_dashpots(problem)
    if "stay_laws" in problem:
        add_stays(problem)
        add_towers(problem)
    prepare(problem, "Static", "LoadControl", 0.0)
    find_static_equilibrium()
    unloaded = np.array([ops.nodeDisp(node) for node in recorded_nodes])
    add_forces(problem)
    find_static_equilibrium()

    add_ground_motion(problem)
    ops.rayleigh(float(problem["rayleigh"][0]), 0.0, float(problem["rayleigh"][1]), 0.0)
    prepare(problem, "Transient", "HHT", HHT_ALPHA)
    displacement, acceleration = np.zeros((2, int(problem["steps"]) + 1, len(recorded_nodes), 6))
    for step in range(len(displacement)):
        if step:
            advance(float(problem["step_s"]))
        displacement[step] = [ops.nodeDisp(node) for node in recorded_nodes]
        acceleration[step] = [ops.nodeAccel(node) for node in recorded_nodes]
    np.savez(answer_path, displacement=displacement - unloaded, acceleration=acceleration)


if __name__ == "__main__":
    main(*sys.argv[1:])
