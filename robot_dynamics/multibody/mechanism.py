"""The derivative of a tree with ball joints or loops. Other robots never compile it."""

from __future__ import annotations

from robot_dynamics.core.geometry.rotations import quat, rotate, turned, unrotate, vector_rate
from robot_dynamics.core.geometry.vectors import add, cross, norm, put, sub, vec
from robot_dynamics.core.jit import Array, ModelFunction, inline
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import motion
from robot_dynamics.multibody.algorithms import loops
from robot_dynamics.multibody.motion import BODY, SPIN, TURN, VELOCITY
from robot_dynamics.multibody.tree import Tree

_CLOSING_RATE = (
    20.0  # [1/s] at which a loop closes that integration has opened, by Baumgarte's rule
)


@inline
def position_index(tree: Array, axis: Array) -> int:
    """Return where x has the position of a joint's axis."""
    return int(axis[at.DOF]) + (BODY - 6) * int(tree[at.FLOATING])


def correct(x: Array, u: Array, p: Array, out: Array) -> None:
    """Turn the x' that `motion.slope` has written into that of the tree at the start of p."""
    axes, nv, floating = at.axes_in(p), int(p[at.NV]), int(p[at.FLOATING])
    joints = nv - 6 * floating
    for i in range(1, len(axes)):
        if axes[i, at.KIND] == at.BALL:
            k = position_index(p, axes[i])
            put(out, k, vector_rate(vec(x, k), vec(x, k + joints)))
    if not p[at.LOOPS]:
        return
    memory, work = scratch(0.0, 3, nv + floating), scratch(0.0, len(axes), at.WORK_SIZE)
    q, v, a, rates = memory[0], memory[1][:nv], memory[2][:nv], out[BODY * floating + joints :]
    motion.unpack(p, x, q, v)
    for k in range(floating):
        a_B = unrotate(quat(q, 7 * k + TURN), vec(out, BODY * k + VELOCITY))
        put(a, 6 * k, sub(a_B, cross(vec(v, 6 * k + 3), vec(v, 6 * k))))
        put(a, 6 * k + 3, vec(out, BODY * k + SPIN))
    for i in range(joints):
        a[6 * floating + i] = rates[i]
    loops.constrain(p, q, v, _CLOSING_RATE, work, a)
    for k in range(floating):
        a_B = add(vec(a, 6 * k), cross(vec(v, 6 * k + 3), vec(v, 6 * k)))
        put(out, BODY * k + VELOCITY, rotate(quat(q, 7 * k + TURN), a_B))
        put(out, BODY * k + SPIN, vec(a, 6 * k + 3))
    for i in range(joints):
        rates[i] = a[6 * floating + i]
    release(memory)
    release(work)


_open_derivative, _correct = inline(motion.derivative), inline(correct)


def derivative(x: Array, u: Array, p: Array, out: Array) -> None:
    """As `motion.derivative`, for any tree."""
    _open_derivative(x, u, p, out)
    _correct(x, u, p, out)


def shorten_rotations(x: Array, u: Array, p: Array, out: Array) -> None:
    """Keep each ball joint's rotation vector in x within half a turn, far from its singularity."""
    axes = at.axes_in(p)
    for i in range(1, len(axes)):
        k = position_index(p, axes[i])
        if axes[i, at.KIND] == at.BALL and norm(vec(x, k)) > 3.0:
            put(x, k, turned(vec(x, k), (0.0, 0.0, 0.0)))


def is_mechanism(tree: Tree) -> bool:
    """Tell whether a tree has ball joints or loops."""
    return bool(tree.closures or len(tree.balls))


def derivative_of(tree: Tree) -> ModelFunction:
    """Return the model function of a tree."""
    return derivative if is_mechanism(tree) else motion.derivative
