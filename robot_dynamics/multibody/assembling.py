"""Assembling a tree: moving its joints so that its loops close, and keeping them closed."""

from __future__ import annotations

import contextlib
import math

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry import rotations
from robot_dynamics.core.geometry.rotations import normalize, put_quat, quat
from robot_dynamics.core.geometry.vectors import add, clamp, put, scale, vec
from robot_dynamics.core.jit import Array, inline, kernel, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.core.rows import copy
from robot_dynamics.core.signals import Mask
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms import loops
from robot_dynamics.multibody.algorithms.batches import singly
from robot_dynamics.multibody.algorithms.loops import BIAS, ERROR
from robot_dynamics.multibody.algorithms.rnea import outward
from robot_dynamics.multibody.tree import Tree

MAX_GAP = 2e-3  # [m] or [rad] that may stay open where no joint moves, as across a planar linkage
_LEEWAY = 0.02  # [rad or m] by which a given position may be off, as a rounded one is
_CLOSED, _ITERATIONS, _LONGEST_STEP = 1e-11, 40, 0.3  # of Newton's method; [rad] for the last
_STRIDE, _MAX_STRIDES = 0.1, 2000  # [rad] by which held joints move on, so that no branch is left
_RESTARTS = 60
_NO_LINKS = np.empty((0, at.LINK_SIZE))


@routine
def displace(tree: Array, change: Array, share: float, q: Array) -> None:
    """Move q by this share of a change in the coordinates of v."""
    axes, floating = at.axes_in(tree), int(tree[at.FLOATING])
    for k in range(floating):
        q_WB, turn = normalize(quat(q, 7 * k + 3)), scale(share, vec(change, 6 * k + 3))
        put(q, 7 * k, add(vec(q, 7 * k), rotations.rotate(q_WB, scale(share, vec(change, 6 * k)))))
        put_quat(q, 7 * k + 3, rotations.multiply(q_WB, rotations.exp(turn)))
    for i in range(6 * floating, len(change)):
        q[i + floating] += share * change[i]
    for i in range(1, len(axes)):
        if axes[i, at.KIND] == at.BALL:
            dof = int(axes[i, at.DOF])
            turn = scale(share, vec(change, dof))
            before = add(vec(q, dof + floating), scale(-1.0, turn))
            put(q, dof + floating, rotations.turned(before, turn))


@inline
def integrate(
    tree: Array, links: Array, q: Array, v: Array, w: Array, work: Array, out: Array
) -> None:
    """Write q ⊕ v."""
    copy(q, out)
    displace(tree, v, 1.0, out)


@routine
def _correction(tree: Array, held: Array, q: Array, v: Array, rate: Array, out: Array) -> float:
    """Set the least change of the free coordinates that satisfies the loops. Return their error.

    That is a change of q if `rate` is empty, and else of `rate`, which is v or an acceleration.
    For v itself, pass zeros as v.
    """
    n, count = len(v), int(tree[at.EQUATIONS])
    memory, metric = scratch(0.0, count, n + loops.OWN), scratch(0.0, 3, n + 6)
    work, error = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE), 0.0
    loops.clear(memory, metric)
    outward(tree, table(tree, 0, 0, at.LINK_SIZE), q, v, v, 0, work)
    loops.of_tree(loops.Side(tree, work, v, 0), q, v, False, True, memory, metric)
    rows = loops.independent(memory, metric)
    for k in range(len(rows)):
        row = rows[k]
        row[n + ERROR] = row[n + BIAS] + loops.product(row, rate) if len(rate) else row[n + ERROR]
        error = max(error, abs(row[n + ERROR]))
        for i in range(n):
            row[i] *= 1.0 - held[i]
    loops.cancel(rows[: loops.basis(rows, out)], ERROR, out)
    release(memory)
    release(metric)
    release(work)
    return error


@kernel
def _close(tree: Array, held: Array, q: Array) -> bool:
    """Close the loops by Newton's method, within the joints' limits. Tell whether it converged."""
    dofs, floating, memory = at.dofs_in(tree), int(tree[at.FLOATING]), scratch(0.0, 2, len(held))
    rest, change, closed = memory[0], memory[1], False
    for i in range(len(rest)):
        rest[i] = 0.0
    for _ in range(_ITERATIONS):
        closed = _correction(tree, held, q, rest, rest[:0], change) < _CLOSED
        if closed:
            break
        longest = _LONGEST_STEP
        for i in range(len(change)):
            longest = max(longest, abs(change[i]))
        displace(tree, change, _LONGEST_STEP / longest, q)
        for i in range(6 * floating, len(dofs)):
            q[i + floating] = clamp(q[i + floating], dofs[i, at.LOWER], dofs[i, at.UPPER])
    release(memory)
    return closed


@kernel
def follow(tree: Array, held: Array, q: Array, qs: Array, vs: Array, accelerations: Array) -> None:
    """Complete a motion of the `held` coordinates, row by row, from the closed pose q.

    q follows. Where the held coordinates are out of reach, the mechanism waits as near as it got.
    """
    floating, n, memory = int(tree[at.FLOATING]), len(held), scratch(0.0, 4, len(q))
    trial, rest, change, tangent = memory[0], memory[1][:n], memory[2][:n], memory[3][:n]
    for k in range(len(qs)):
        distance, reached = 0.0, True
        for i in range(n):
            rest[i] = 0.0
            distance = max(distance, held[i] * abs(qs[k, i + floating] - q[i + floating]))
        for left in range(math.ceil(min(distance / _STRIDE, _MAX_STRIDES)), 0, -1):
            for i in range(n):
                change[i] = held[i] * (qs[k, i + floating] - q[i + floating]) / left
            copy(q, trial)
            for i in range(n):
                trial[i + floating] += change[i]
            _correction(tree, held, q, rest, change, tangent)
            longest = _LONGEST_STEP
            for i in range(n):
                longest = max(longest, abs(tangent[i]))
            displace(tree, tangent, _LONGEST_STEP / longest, trial)
            reached = _close(tree, held, trial)
            if not reached:
                break
            copy(trial, q)
        copy(q, qs[k])
        for rate, v in ((vs[k], rest), (accelerations[k], vs[k])):
            _correction(tree, held, q, v, rate, change)
            for i in range(n):
                rate[i] = rate[i] + change[i] if reached else 0.0
    release(memory)


def equations(tree: Tree, q: Array) -> tuple[Array, Array]:
    """Return the loops' errors [m or rad] and their Jacobian, for one q or for rows of them."""
    qs = np.ascontiguousarray(q, np.float64).reshape(-1, tree.nq)
    rows = np.empty((*np.shape(q)[:-1], int(tree.array[at.EQUATIONS]), tree.nv + loops.OWN))
    rest = np.zeros(len(qs) * tree.nv)
    if rows.size:
        singly(loops.equations)(tree.array, _NO_LINKS, qs.ravel(), rest, rest, rows, len(qs))
    return rows[..., tree.nv + ERROR], rows[..., : tree.nv]


def in_loops(tree: Tree) -> Mask:
    """Tell which coordinates of v take part in a loop."""
    anywhere = tree.neutral() + np.random.default_rng(0).uniform(0.1, 0.5, tree.nq)
    return np.asarray(np.abs(equations(tree, anywhere)[1]).max(axis=0, initial=0.0) > 1e-9)


def assemble(tree: Tree, q: Array, given: Mask | None = None) -> Array:
    """Return a pose near q in which the loops are closed, and the `given` joints have not moved.

    Raise an InputError if none is found.
    """
    if not tree.closures:
        return q
    first, random = tree.nq - len(tree.joints), np.random.default_rng(0)
    given = np.zeros(len(tree.joints), dtype=bool) if given is None else given
    held, free = np.pad(given * 1.0, (tree.first_joint, 0)), np.zeros(tree.nv)
    movable = in_loops(tree)[tree.first_joint :]
    scales = np.where(tree.slides, tree.size / math.pi, 1.0) * (movable & ~given)
    limits, best = tree.of_joints[:, (at.LOWER, at.UPPER)].T, (math.inf, 0)
    for reach in np.linspace(0.0, math.sqrt(math.pi), _RESTARTS if scales.any() else 1) ** 2:
        found = q.astype(np.float64)
        found[first:] += reach * scales * random.uniform(-1.0, 1.0, len(scales))
        start = found.copy()
        if not _close(tree.array, held, found):
            gap = np.abs(errors := equations(tree, found)[0]).max()
            best, found = min(best, (gap, int(np.abs(errors).argmax()))), start
            if not _close(tree.array, free, found):
                continue
        errors, moved = np.abs(equations(tree, found)[0]), np.abs(found - q)[first:][given]
        inside = (np.clip(found[first:], *limits) == found[first:])[movable].all()
        if errors.max() <= MAX_GAP and moved.max(initial=0.0) <= _LEEWAY and inside:
            return found
        if errors.max() > MAX_GAP:
            best = min(best, (errors.max(), int(errors.argmax())))
    raise _cannot_close(
        tree, *best, [n for n, g in zip(tree.joints, given & movable, strict=True) if g]
    )


def settle(tree: Tree) -> None:
    """Make a tree's neutral pose one in which its loops are closed.

    Motors, and then springs, stay where they are if the other joints can close the loops.
    """
    if tree.closures:
        q, dofs = tree.neutral(), tree.of_joints
        order = [*np.flatnonzero(dofs[:, at.MOTOR] >= 0), *np.flatnonzero(dofs[:, at.STIFFNESS])]
        tree.assembled = q = assemble(tree, start := q)
        with contextlib.suppress(InputError):
            tree.assembled = assemble(tree, start, leaders(tree, q, order)[tree.first_joint :] > 0)


def leaders(tree: Tree, q: Array, candidates: list[int]) -> Array:
    """Return 1 for each coordinate of v to hold: as many of these joints as can move freely."""
    J, held = equations(tree, q)[1], np.zeros(tree.nv)
    held[: tree.first_joint], least = 1.0, loops.REDUNDANT * min(tree.size, 1.0)
    rank = np.linalg.matrix_rank(J * (1.0 - held), least)
    for dof in np.add(candidates, tree.first_joint).astype(int):
        held[dof] = 1.0
        held[dof] = np.linalg.matrix_rank(J * (1.0 - held), least) == rank
    return held


def velocity_near(tree: Tree, q: Array, v: Array, given: Mask) -> Array:
    """Return a velocity that keeps the loops closed, with the `given` joints' if that can be."""
    v, rest = v.copy(), np.zeros((1, tree.nv))
    for held in (leaders(tree, q, np.flatnonzero(given).tolist()), rest[0].copy()):
        follow(tree.array, held, q.copy(), q[None].copy(), v[None], rest)
    return v


def close(tree: Tree, q: Array, v: Array) -> None:
    """Close loops that are a little open, by the least change of q and v. It works in place."""
    free = np.zeros(tree.nv)
    _close(tree.array, free, q)
    follow(tree.array, free, q, q[None].copy(), v[None], np.zeros((1, tree.nv)))


def motor_efforts(tree: Tree, q: Array, tau: Array) -> Array:
    """Return efforts that act as the open tree's τ do, with the loops bearing the passive joints'.

    Where the motors cannot do it all, the passive joints are left with the least remainder.
    """
    passive = np.flatnonzero(tree.of_joints[:, at.MOTOR] < 0) + tree.first_joint
    if not (tree.closures and len(passive)):
        return tau
    J = equations(tree, q)[1]
    forces = tau[..., None, passive] @ np.linalg.pinv(J[..., passive], loops.REDUNDANT)
    return np.asarray(tau - (forces @ J)[..., 0, :])


def wander(tree: Tree, count: int) -> Array:
    """Return rows of q on a random walk from the neutral pose, with the loops closed."""
    random, qs = np.random.default_rng(0), [tree.neutral()]
    scales = np.pad(np.where(tree.slides, 0.1 * tree.size, 0.4), (tree.first_joint, 0))
    q = qs[0].copy()
    for _ in range(count - 1):
        for _ in range(3):
            trial = q.copy()
            trial[tree.nq - tree.nv :] += scales * random.normal(size=tree.nv)
            joints = trial[tree.nq - len(tree.joints) :]
            joints[:] = np.clip(joints, *tree.of_joints[:, (at.LOWER, at.UPPER)].T)
            q = trial if _close(tree.array, 0.0 * scales, trial) else q
        qs.append(q)
    return np.array(qs)


def _cannot_close(tree: Tree, gap: float, equation: int, given: list[str]) -> InputError:
    counts = tree.loops[:, at.COUNT]
    index = int(np.searchsorted(np.cumsum(counts), equation, side="right"))
    loop, turns = tree.closures[index], counts[index] == 1 or equation - counts[:index].sum() > 2
    left = f": {gap:.3g} {'rad' if turns else 'm'} stays open" if gap < math.inf else ""
    if given:
        return InputError(
            f"the loop '{loop.name}' cannot close with these positions of {', '.join(given)}{left}."
            " Give only those of the joints that drive it, within its reach."
        )
    return InputError(
        f"{loop.place}: the loop '{loop.name}' cannot close within the joints' limits{left}. Check"
        " its two points, and the lengths of its links."
    )
