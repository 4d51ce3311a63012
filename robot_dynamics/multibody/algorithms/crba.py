"""The mass matrix by the composite rigid body algorithm, and its factor M = Lᵀ D L.

The factor has no entry outside the chains of ABOVE, so a branching tree costs far less than n³
(Featherstone, sections 6.2 and 6.5).
"""

from __future__ import annotations

from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms.kinematics import place, weigh
from robot_dynamics.multibody.algorithms.rnea import inward, outward
from robot_dynamics.multibody.algorithms.spatial import (
    INERTIA_SIZE,
    accumulate,
    momentum,
    power,
    spatial,
)
from robot_dynamics.multibody.layout import ABOVE, INERTIA, S, axes_in, dofs_in


@routine
def composite(tree: Array, work: Array, M: Array) -> None:
    """Make INERTIA that of each subtree, and set M."""
    rows, dofs = axes_in(tree), dofs_in(tree)
    flat = table(M, 0, 1, M.size)[0]
    for i in range(len(flat)):
        flat[i] = 0.0
    for i in range(len(dofs)):
        M[i, i] = dofs[i, at.ROTOR]
    for i in range(len(rows) - 1, 0, -1):
        own, j, dof = work[i], int(rows[i, at.PARENT]), int(rows[i, at.DOF])
        force = momentum(own, INERTIA, spatial(own, S))
        M[dof, dof] += power(spatial(own, S), force)
        if j:
            accumulate(own, work[j], INERTIA, INERTIA_SIZE)
        while j and rows[j, at.KIND] < at.FREE:
            other, entry = int(rows[j, at.DOF]), power(spatial(work[j], S), force)
            M[dof, other] += entry
            M[other, dof] += entry
            j = int(rows[j, at.PARENT])
        if j:  # The axes of a floating body follow each other, and so do their coordinates.
            last = int(rows[j, at.KIND]) - at.FREE
            body, first = work[j - last :], int(rows[j, at.DOF]) - last
            block = table(M, dof * len(M) + first, 1, 6)[0]
            for k in range(last + 1):
                block[k] += power(spatial(body[k], S), force)
                M[first + k, dof] = block[k]


@routine
def factor(tree: Array, M: Array) -> None:
    """Overwrite M with D on the diagonal, and below it L, whose own diagonal is one."""
    dofs = dofs_in(tree)
    for k in range(len(M) - 1, -1, -1):
        i, inverse = int(dofs[k, ABOVE]), 1.0 / M[k, k]
        while i >= 0:
            share, j = M[k, i] * inverse, i
            while j >= 0:
                M[i, j] -= share * M[k, j]
                j = int(dofs[j, ABOVE])
            M[k, i], i = share, int(dofs[i, ABOVE])


@routine
def solve(tree: Array, L: Array, B: Array) -> None:
    """Overwrite B, which has nv rows, with M⁻¹ B."""
    dofs, columns = dofs_in(tree), B.shape[1]
    for i in range(len(L) - 1, -1, -1):
        j = int(dofs[i, ABOVE])
        while j >= 0:
            for k in range(columns):
                B[j, k] -= L[i, j] * B[i, k]
            j = int(dofs[j, ABOVE])
    for i in range(len(L)):
        j, inverse = int(dofs[i, ABOVE]), 1.0 / L[i, i]
        for k in range(columns):
            B[i, k] *= inverse
        while j >= 0:
            for k in range(columns):
                B[i, k] -= L[i, j] * B[j, k]
            j = int(dofs[j, ABOVE])


@inline
def crba(tree: Array, links: Array, q: Array, v: Array, w: Array, work: Array, out: Array) -> None:
    """Write M."""
    place(tree, q, work)
    weigh(tree, work)
    composite(tree, work, table(out, 0, int(tree[at.NV]), int(tree[at.NV])))


@routine
def cholesky(
    tree: Array, links: Array, q: Array, v: Array, w: Array, work: Array, out: Array
) -> None:
    """Write a = M⁻¹ (τ - C v - g + Jᵀ f), for w = (τ, f)."""
    nv = len(out)
    outward(tree, links, q, v, w, 0, work)
    for i in range(nv):
        out[i] = 0.0
    inward(tree, work, out)
    for i in range(nv):
        out[i] = w[i] - out[i]
    M = scratch(work[0, 0], nv, nv)
    composite(tree, work, M)
    factor(tree, M)
    solve(tree, M, table(out, 0, nv, 1))
    release(M)
