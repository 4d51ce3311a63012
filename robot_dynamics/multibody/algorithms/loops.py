"""The equations of closed loops and couplings, and the dynamics under them.

Each equation c(q) = 0 is a row: its Jacobian J over n coordinates, and then the columns below.
Gram-Schmidt with pivoting runs over the rows twice. On J it drops the redundant ones, such as those
across the plane of a planar linkage, by the geometry alone. On J L⁻¹ D^-½, for M = Lᵀ D L, it gives
an orthonormal basis, from which the least change in the metric of M is a sum (Gauss's principle).
"""

from __future__ import annotations

import math
from typing import NamedTuple

from robot_dynamics.core.geometry.vectors import Vec, add, cross, dot, norm, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms import factor
from robot_dynamics.multibody.algorithms.aba import accelerate
from robot_dynamics.multibody.algorithms.kinematics import frame
from robot_dynamics.multibody.algorithms.rnea import outward
from robot_dynamics.multibody.algorithms.spatial import (
    Axes,
    Spatial,
    at_point,
    plus,
    spatial,
    step_along,
    unturn,
)

# After J come c, and c'' at zero acceleration. Any further columns are combined as the rows are.
ERROR, BIAS, OWN = range(3)
# [rad] within which axes count as aligned, and so an equation as redundant. A file that writes π as
# 3.14 would otherwise lock a planar linkage.
REDUNDANT = 3e-3
_LEAST_LEVER = 0.01  # [m]
_IMMOBILE = 1e-10  # [kg^-½] of a whitened row, or its share of the first, if nothing can follow it


class Side(NamedTuple):
    """One of the two frames of a loop, after RNEA's outward pass over its tree."""

    tree: Array
    work: Array
    link: Array
    first: int  # The column of the tree's first coordinate.


@routine
def _add_side(
    side: Side, p_W: Vec, R_WB: Axes, sign: float, straight: bool, rows: Array, slides: Array
) -> tuple[Spatial, Spatial]:
    """Add to J how a side moves at a point. Return the twist and the acceleration there."""
    axes, work, i = at.axes_in(side.tree), side.work, int(side.link[at.CARRIER])
    p, V, A = add(p_W, vec(work[0], at.P)), spatial(work[i], at.V), spatial(work[i], at.A)
    acceleration = add(at_point(A, p), cross(V[0], at_point(V, p)))
    while i:
        S, column = spatial(work[i], at.S), side.first + int(axes[i, at.DOF])
        linear, angular = unturn(R_WB, at_point(S, p)), unturn(R_WB, S[0])
        for k in range(len(rows)):
            rows[k, column] += sign * (linear[k] if k < 3 else angular[k - 3])
        slides[column] = dot(S[0], S[0]) == 0.0
        if straight and axes[i, at.KIND] == at.FREE + 5:
            body = spatial(work[i], at.V)
            acceleration = sub(acceleration, cross(body[0], at_point(body, vec(work[i], at.P))))
        i = int(axes[i, at.PARENT])
    return (V[0], at_point(V, p)), (A[0], acceleration)


@inline
def _misalignment(R_WA: Axes, R_WB: Axes, count: int) -> Vec:
    """Return about the turn [rad] from B to A, or for a hinge that from one z axis to the other."""
    if count < 6:
        return cross(R_WB[2], R_WA[2])
    sine, trace = (0.0, 0.0, 0.0), 1.0
    for k in range(3):
        sine, trace = add(sine, cross(R_WB[k], R_WA[k])), trace + dot(R_WB[k], R_WA[k])
    return scale(1.0 / math.sqrt(trace), sine) if trace > 1e-12 else scale(2.0, R_WB[0])


@routine
def of_frames(a: Side, b: Side, straight: bool, rows: Array, metric: Array) -> None:
    """Fill the rows of one loop, which are zero: A's position in B's axes, and then its turn.

    `metric` gets the length [m] that is to count as a radian: in row 0 for each of these rows, and
    in row 1 for each coordinate. With `straight`, BIAS is for floating bodies that keep their
    velocity in the world's axes, as they do in a first-order step.
    """
    n = metric.shape[1] - 6
    (R_WA, p_A), (R_WB, p_B) = frame(a.link, a.work), frame(b.link, b.work)
    p_W, slides = sub(p_A, vec(a.work[0], at.P)), metric[2]
    V_A, A_A = _add_side(a, p_W, R_WB, 1.0, straight, rows, slides)
    V_B, A_B = _add_side(b, p_W, R_WB, -1.0, straight, rows, slides)
    (w, v), (alpha, acceleration) = plus(V_A, -1.0, V_B), plus(A_A, -1.0, A_B)
    gap = unturn(R_WB, sub(p_W, sub(p_B, vec(b.work[0], at.P))))
    turn = unturn(R_WB, _misalignment(R_WA, R_WB, len(rows)))
    linear = unturn(R_WB, step_along(acceleration, -2.0, cross(V_B[0], v)))
    angular, lever = unturn(R_WB, sub(alpha, cross(V_B[0], w))), _LEAST_LEVER
    for i in range(n):
        lever = lever if slides[i] else max(lever, norm((rows[0, i], rows[1, i], rows[2, i])))
    for i in range(n):
        if slides[i]:
            metric[1, i], slides[i] = lever, 0.0
    for k in range(len(rows)):
        rows[k, n + ERROR] = gap[k] if k < 3 else turn[k - 3]
        rows[k, n + BIAS] = linear[k] if k < 3 else angular[k - 3]
        metric[0, k] = lever if k < 3 else 1.0


@inline
def of_coupling(loop: Array, q: Array, v: Array, first: int, n: int, row: Array) -> None:
    """Fill the row of a coupling, which is zero. q is indexed as v is."""
    follower, leader = int(loop[at.FOLLOWER]), int(loop[at.LEADER])
    value = slope = curvature = 0.0
    for k in range(at.POLYNOMIAL, at.LOOP_SIZE):  # Horner's rule.
        curvature, slope = curvature * q[leader] + 2.0 * slope, slope * q[leader] + value
        value = value * q[leader] + loop[k]
    row[first + follower] += 1.0
    row[first + leader] -= slope
    row[n + ERROR], row[n + BIAS] = q[follower] - value, -curvature * v[leader] ** 2


@routine
def clear(rows: Array, metric: Array) -> None:
    """Prepare rows over n coordinates, and their `metric`, which has the shape (3, n + 6)."""
    flat = table(rows, 0, 1, rows.size)[0]
    for i in range(len(flat)):
        flat[i] = 0.0
    for i in range(metric.shape[1]):
        metric[0, i], metric[1, i], metric[2, i] = 1.0, 1.0, 0.0


@routine
def make_dimensionless(rows: Array, metric: Array) -> None:
    """Divide the rows that `of_frames` has just filled by their lengths."""
    for k in range(len(rows)):
        for i in range(rows.shape[1]):
            rows[k, i] /= metric[0, k]


@routine
def of_tree(
    side: Side, q: Array, v: Array, straight: bool, scaled: bool, rows: Array, metric: Array
) -> None:
    """Fill the rows of all loops in the tree of a side, and make them dimensionless if `scaled`."""
    tree, work, _, first = side
    loops, done = at.loops_in(tree), 0
    for k in range(len(loops)):
        loop = loops[k]
        own, done = rows[done : done + int(loop[at.COUNT])], done + int(loop[at.COUNT])
        if len(own) == 1:
            of_coupling(loop, q[int(tree[at.FLOATING]) :], v, first, metric.shape[1] - 6, own[0])
        else:
            a, b = Side(tree, work, loop[at.FRAME_A :], first), loop[at.FRAME_B :]
            of_frames(a, Side(tree, work, b, first), straight, own, metric)
            make_dimensionless(own[: len(own) * scaled], metric)


@inline
def product(a: Array, b: Array) -> float:
    """Return the inner product over the length of b."""
    total = 0.0
    for i in range(len(b)):
        total += a[i] * b[i]
    return total


@inline
def _weighted(a: Array, b: Array, weights: Array) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += a[i] * b[i] * weights[i] * weights[i]
    return total


@routine
def _orthonormalize(rows: Array, weights: Array, least: float, share: float) -> int:
    """Return how many rows keep more than `least`, and than this share of the first one's norm."""
    for done in range(len(rows)):
        best, size = done, 0.0
        for k in range(done, len(rows)):
            square = _weighted(rows[k], rows[k], weights)
            best, size = (k, square) if square > size else (best, size)
        size, pivot = math.sqrt(size), rows[done]
        if not size > least:
            return done
        least = max(least, share * size)
        for i in range(len(pivot)):
            rows[best, i], pivot[i] = pivot[i], rows[best, i] / size
        for k in range(done + 1, len(rows)):
            along = _weighted(rows[k], pivot, weights)
            for i in range(len(pivot) if along else 0):
                rows[k, i] -= along * pivot[i]
    return len(rows)


@inline
def independent(rows: Array, metric: Array) -> Array:
    """Return combinations of dimensionless rows that leave out what is redundant."""
    return rows[: _orthonormalize(rows, metric[1][: metric.shape[1] - 6], REDUNDANT, 0.0)]


@routine
def basis(whitened: Array, ones: Array) -> int:
    """Make whitened rows orthonormal, and return how many are left. `ones` is room for n values."""
    for i in range(len(ones)):
        ones[i] = 1.0
    return _orthonormalize(whitened, ones, _IMMOBILE, _IMMOBILE)


@routine
def cancel(rows: Array, column: int, z: Array) -> None:
    """Set the least z that cancels what a column has for each row of a basis."""
    for i in range(len(z)):
        z[i] = 0.0
    for k in range(len(rows)):
        for i in range(len(z)):
            z[i] -= rows[k, len(z) + column] * rows[k, i]


@routine
def constrain(tree: Array, q: Array, v: Array, pole: float, work: Array, a: Array) -> None:
    """Add to the open tree's acceleration what its loops do. A gap closes at `pole` [1/s]."""
    n, count = len(a), int(tree[at.EQUATIONS])
    memory, metric = scratch(0.0, count + 1, n + OWN), scratch(0.0, 3, n + 6)
    z, L = memory[count][:n], scratch(0.0, n, factor.columns(tree))
    clear(memory, metric)
    outward(tree, table(tree, 0, 0, at.LINK_SIZE), q, v, z, 0, work)
    factor.factor(tree, work, z, L)
    of_tree(Side(tree, work, z, 0), q, v, False, True, memory[:count], metric)
    rows = independent(memory[:count], metric)
    for k in range(len(rows)):
        row = rows[k]
        row[n + BIAS] += product(row, a) + pole * (2.0 * product(row, v) + pole * row[n + ERROR])
        factor.substitute_inward(tree, L, row)
    cancel(rows[: basis(rows, z)], BIAS, z)
    factor.substitute_outward(tree, L, z, z)
    for i in range(n):
        a[i] += z[i]
    release(memory)
    release(metric)
    release(L)


@inline
def constrained_dynamics(
    tree: Array, links: Array, q: Array, v: Array, w: Array, work: Array, out: Array
) -> None:
    """Write the acceleration that keeps the loops' velocities as they are, for w = (τ, f)."""
    accelerate(tree, links, q, v, w, work, out)
    constrain(tree, q, v, 0.0, work, out)


@inline
def equations(
    tree: Array, links: Array, q: Array, v: Array, w: Array, work: Array, out: Array
) -> None:
    """Write all rows, in metres and radians."""
    rows = table(out, 0, int(tree[at.EQUATIONS]), len(v) + OWN)
    metric = scratch(0.0, 3, len(v) + 6)
    clear(rows, metric)
    outward(tree, links, q, v, w, 0, work)
    of_tree(Side(tree, work, v, 0), q, v, False, False, rows, metric)
    release(metric)
