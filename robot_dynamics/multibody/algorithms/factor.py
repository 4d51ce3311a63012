"""The factor M = Lᵀ D L that a step solves with, and the two substitutions.

The articulated body algorithm is such a factorisation, in O(n). Its L is never formed: a
substitution carries one spatial vector along the tree. A table with a row for each coordinate holds
what that takes. Mimic joints close loops, so their table is the dense one of `crba.factor`. Both
hold D^-½ in place of D.
"""

from __future__ import annotations

import math

from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms import aba, crba, rnea
from robot_dynamics.multibody.algorithms.kinematics import move, weigh
from robot_dynamics.multibody.algorithms.spatial import momentum, plus, power, put_spatial, spatial
from robot_dynamics.multibody.layout import ABOVE, axes_in, dofs_in

# A coordinate's D^-½, its axis S, its I S / D, and the force or acceleration that reaches it.
SCALE, AXIS, GAIN, _CARRIED, _ROW_SIZE = 0, 1, 7, 13, 19
ZERO = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)


@inline
def columns(tree: Array) -> int:
    """Return the width of a tree's table."""
    return int(tree[at.NV]) if tree[at.COUPLED] else _ROW_SIZE


@routine
def factor(tree: Array, work: Array, added: Array, L: Array) -> None:
    """Set the table of M + diag(added), once the bodies are placed and weighed."""
    if tree[at.COUPLED]:
        weigh(tree, work)  # An earlier factor has left the inertias of the subtrees.
        crba.composite(tree, work, L)
        for i in range(len(L)):
            L[i, i] += added[i]
        crba.factor(tree, L)
        for i in range(len(L)):
            L[i, i] = 1.0 / math.sqrt(L[i, i])
        return
    rows, dofs = axes_in(tree), dofs_in(tree)
    aba.start_rigid(work)
    for i in range(len(rows) - 1, 0, -1):
        dof = int(rows[i, at.DOF])
        rotor = dofs[dof, at.ROTOR] + added[dof]
        inverse, gain = aba.articulate(work, i, int(rows[i, at.PARENT]), rotor)
        L[dof, SCALE] = math.sqrt(inverse)
        put_spatial(L[dof], AXIS, spatial(work[i], at.S))
        put_spatial(L[dof], GAIN, gain)


@inline
def add_product(tree: Array, work: Array, added: Array, v: Array, out: Array) -> None:
    """Add (M + diag(added)) v to `out` in O(n), after `factor`. It overwrites V and F."""
    if tree[at.COUPLED]:
        weigh(tree, work)
    move(tree, v, work)
    for i in range(1, len(work)):
        put_spatial(work[i], at.F, momentum(work[i], at.INERTIA, spatial(work[i], at.V)))
    rnea.inward(tree, work, out)
    dofs = dofs_in(tree)
    for i in range(len(v)):
        out[i] += (dofs[i, at.ROTOR] + added[i]) * v[i]


@routine
def substitute_inward(tree: Array, L: Array, b: Array) -> None:
    """Overwrite b with D^-½ L⁻ᵀ b."""
    dofs = dofs_in(tree)
    for i in range(0 if tree[at.COUPLED] else len(L)):
        put_spatial(L[i], _CARRIED, ZERO)
    for i in range(len(L) - 1, -1, -1):
        own, j = L[i], int(dofs[i, ABOVE])
        if tree[at.COUPLED]:
            while j >= 0:
                b[j] -= own[j] * b[i]
                j = int(dofs[j, ABOVE])
            b[i] *= own[i]
            continue
        force = spatial(own, _CARRIED)
        left = b[i] - power(spatial(own, AXIS), force)
        if j >= 0:
            force = plus(force, left, spatial(own, GAIN))
            put_spatial(L[j], _CARRIED, plus(spatial(L[j], _CARRIED), 1.0, force))
        b[i] = own[SCALE] * left


@routine
def substitute_outward(tree: Array, L: Array, z: Array, out: Array) -> None:
    """Set out = L⁻¹ D^-½ z. `out` may be z."""
    dofs = dofs_in(tree)
    for i in range(len(L)):
        own, j = L[i], int(dofs[i, ABOVE])
        if tree[at.COUPLED]:
            change = own[i] * z[i]
            while j >= 0:
                change -= own[j] * out[j]
                j = int(dofs[j, ABOVE])
        else:
            carried = spatial(L[j], _CARRIED) if j >= 0 else ZERO
            change = own[SCALE] * z[i] - power(carried, spatial(own, GAIN))
            put_spatial(own, _CARRIED, plus(carried, change, spatial(own, AXIS)))
        out[i] = change
