"""A linear structure of beams, links and rigid arms, solved by the direct stiffness method."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, SuperLU, eigsh, splu

from fem.errors import StructureError
from fem.modal import Floats, Indices, Mask

# Round-off leaves a mechanism a trace of stiffness. The slowest bridges sway at about 0.03 Hz.
MECHANISM_BELOW_HZ = 0.001
_LEAST_PIVOT = 1e-14  # as a share of its entry on the diagonal; a smaller one is round-off

_UNSTABLE = (
    "is a mechanism or buckles under its own weight; check its supports, links and sections, and their units"
)


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A linear structure as arrays. Axes are (members, 3, 3), with a member's own x, y and z as rows."""

    nodes_m: Floats  # (nodes, 3)
    mass: Floats  # (nodes, 6), kg and kg·m²
    held: Mask  # (nodes, 6)
    arms: Indices  # (arms, 2): root, tip
    beam_ends: Indices  # (beams, 2)
    beam_axes: Floats
    beam_sections: Floats  # (beams, 6): A, E, G, J, Iy, Iz
    # A link resists its ends' relative motion along and about each of its axes, independently.
    link_ends: Indices  # (links, 2)
    link_axes: Floats
    link_stiffness: Floats  # (links, 6)


class FactoredModel:
    """A `LinearModel` whose stiffness matrix K is factored. An unstable structure is refused.

    The nodes' displacements are u = T q, where q has the free degrees of freedom of all but the arms' tips.
    The matrices that are solved are Tᵀ K T and Tᵀ M T.
    """

    def __init__(self, model: LinearModel) -> None:
        self._model, self._with_arms = model, _rigid_arms(model)
        is_free = ~model.held
        is_free[model.arms[:, 1]] = False
        self._to_nodes = self._with_arms[:, np.flatnonzero(is_free)]
        self._nodal_stiffness = _stiffness_matrix(model)
        self._stiffness = (self._to_nodes.T @ self._nodal_stiffness @ self._to_nodes).tocsc()
        self._factors = _factored(self._stiffness)
        # The eigensolver can find half as many modes as there are free masses.
        self.most_modes = int(np.count_nonzero(model.mass[is_free] > 0)) // 2

    def displacements(self, loads: Floats) -> Floats:
        """Returns the static response to nodal loads. Both are (cases, nodes, 6)."""
        free_loads = self._to_nodes.T @ loads.reshape(len(loads), -1).T
        return self._fields(self._to_nodes @ self._factors.solve(free_loads))

    def modes(self, count: int) -> tuple[Floats, Floats]:
        """Returns the lowest angular frequencies, ascending, and mass-normalised shapes (modes, nodes, 6).

        It solves K φ = ω² M φ by the shift-invert Lanczos method, with a shift of 0.
        """
        mass = (self._to_nodes.T @ sparse.diags_array(self._model.mass.ravel()) @ self._to_nodes).tocsr()
        eigenvalues, shapes = eigsh(
            self._stiffness,
            count,
            mass,
            sigma=0,
            OPinv=LinearOperator(mass.shape, self._factors.solve, dtype=float),
            v0=np.random.default_rng(0).standard_normal(mass.shape[0]),  # so that a solve can be repeated
            ncv=min(count + max(count // 2, 20), 2 * self.most_modes),
        )
        require_stable(eigenvalues, shapes)
        order = np.argsort(eigenvalues)
        return np.sqrt(eigenvalues[order]), self._fields(self._to_nodes @ shapes[:, order])

    def support_fields(self, support_of_node: Indices) -> Floats:
        """Returns the displacements (3, supports, nodes, 6) for a unit movement of each support.

        `support_of_node` (nodes,) is as `fem.analysis.supports.group_supports` gives it.
        """
        members = np.arange(support_of_node.max() + 1)[:, None] == support_of_node
        moved = np.eye(6)[:3, None, None] * members[:, :, None] * self._model.held
        imposed = self._with_arms @ moved.reshape(-1, self._model.held.size).T
        fields = self._fields(imposed) - self.displacements(self._fields(self._nodal_stiffness @ imposed))
        return fields.reshape(moved.shape)

    def _fields(self, columns: Floats) -> Floats:
        """Turns (nodes × 6, fields) into (fields, nodes, 6)."""
        return columns.T.reshape(-1, *self._model.mass.shape)


def require_stable(eigenvalues: Floats, *results: Floats, what: str = "the structure") -> None:
    """Refuses a structure with a mechanism or a buckling mode, or with results that are not finite."""
    stiff = eigenvalues > (2 * np.pi * MECHANISM_BELOW_HZ) ** 2
    if not (stiff.all() and all(np.isfinite(values).all() for values in results)):
        raise StructureError(f"{what} {_UNSTABLE}")


def _factored(stiffness: sparse.csc_array) -> SuperLU:
    """Factors without exchanging rows, so that only a stable structure has all its pivots positive."""
    try:
        factors = splu(stiffness, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:  # a pivot is exactly 0
        raise StructureError(f"the structure {_UNSTABLE}") from None
    if not np.all(factors.U.diagonal()[factors.perm_c] > _LEAST_PIVOT * np.abs(stiffness.diagonal())):
        raise StructureError(f"the structure {_UNSTABLE}")
    return factors


def _stiffness_matrix(model: LinearModel) -> sparse.csr_array:
    """Assembles K = Bᵀ k B, where B gives each member's six deformations and k their stiffnesses."""
    beam_deformation, beam_stiffness = _beam_deformations(model)
    link_deformation = np.broadcast_to(np.hstack([-np.eye(6), np.eye(6)]), (len(model.link_ends), 6, 12))
    in_own_axes = np.concatenate([beam_deformation, link_deformation]).reshape(-1, 24, 3)
    weights = (in_own_axes @ np.concatenate([model.beam_axes, model.link_axes])).reshape(-1, 6, 12)
    ends = np.concatenate([model.beam_ends, model.link_ends])
    freedoms = (6 * ends[:, :, None] + np.arange(6)).reshape(-1, 1, 12).repeat(6, axis=1)
    deformation = sparse.csr_array(
        (weights.ravel(), freedoms.ravel(), np.arange(0, weights.size + 1, 12)),
        shape=(6 * len(ends), model.mass.size),
    )
    stiffness = sparse.diags_array(np.concatenate([beam_stiffness, model.link_stiffness]).ravel())
    return sparse.csr_array(deformation.T @ stiffness @ deformation)


def _beam_deformations(model: LinearModel) -> tuple[Floats, Floats]:
    """Returns the natural modes of Euler-Bernoulli beams (beams, 6, 12), and their stiffnesses (beams, 6).

    They are the stretch and the twist, and about each of y and z the difference and the sum of the ends'
    rotations from the chord. Each stores its energy independently of the others.
    """
    length_m = np.linalg.norm(np.diff(model.nodes_m[model.beam_ends], axis=1)[:, 0], axis=1)
    x, y, z, rx, ry, rz = (np.eye(12)[6:] - np.eye(12)[:6])[:, None]  # the second end's less the first's
    per_m = 1 / length_m[:, None]
    modes = np.broadcast_arrays(x, rx, ry, rz, np.abs(ry) + 2 * per_m * z, np.abs(rz) - 2 * per_m * y)
    area, modulus, shear_modulus, torsion, about_y, about_z = model.beam_sections.T
    bending = [modulus * about_y, modulus * about_z]
    rigidity = np.column_stack([modulus * area, shear_modulus * torsion, *bending, *np.multiply(3, bending)])
    return np.stack(modes, axis=1), rigidity * per_m


def _rigid_arms(model: LinearModel) -> sparse.csc_array:
    """Returns the matrix (nodes × 6, nodes × 6) that moves each arm's tip with its root: u + θ × offset."""
    nodes, (roots, tips) = len(model.nodes_m), model.arms.T
    leader = np.arange(nodes)
    leader[tips] = roots
    blocks = np.tile(np.eye(6), (nodes, 1, 1))
    blocks[:, :3, 3:] = np.cross((model.nodes_m - model.nodes_m[leader])[:, None], np.eye(3))
    matrix = sparse.bsr_array((blocks, leader, np.arange(nodes + 1)), shape=(6 * nodes, 6 * nodes)).tocsc()
    matrix.eliminate_zeros()
    return matrix
