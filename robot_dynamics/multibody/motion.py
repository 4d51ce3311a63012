"""A tree's state x, its derivative, and the first-order step with its corrections.

x holds each floating body's position, quaternion, velocity in the world frame and angular velocity
in its own, as every free body has them. Then come the joints' positions, and their velocities.
"""

from __future__ import annotations

from robot_dynamics.core.geometry import rotations
from robot_dynamics.core.geometry.rotations import normalize, put_quat, quat, rotate, unrotate
from robot_dynamics.core.geometry.vectors import add, cross, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms import kinematics
from robot_dynamics.multibody.algorithms.aba import accelerate
from robot_dynamics.multibody.algorithms.kinematics import KINETIC, POTENTIAL
from robot_dynamics.multibody.algorithms.spatial import (
    apply,
    inverted,
    outer,
    plus,
    spatial,
    step_along,
)

BODY, TURN, VELOCITY, SPIN = 13, 3, 7, 10


@routine
def unpack(tree: Array, x: Array, q: Array, v: Array) -> None:
    """Set the q and v of a state."""
    floating = int(tree[at.FLOATING])
    for body in range(floating):
        own = x[BODY * body :]
        q_WB = normalize(quat(own, TURN))
        put(q, 7 * body, vec(own, 0))
        put_quat(q, 7 * body + TURN, q_WB)
        put(v, 6 * body, unrotate(q_WB, vec(own, VELOCITY)))
        put(v, 6 * body + 3, vec(own, SPIN))
    joints = int(tree[at.NV]) - 6 * floating
    for i in range(joints):
        q[7 * floating + i] = x[BODY * floating + i]
        v[6 * floating + i] = x[BODY * floating + joints + i]


@inline
def put_positions(tree: Array, q: Array, x: Array) -> None:
    """Set the positions of a state."""
    floating = int(tree[at.FLOATING])
    for i in range(len(q)):
        x[i + 6 * min(i // 7, floating)] = q[i]


@inline
def spring(dof: Array, position: float) -> float:
    """Return the torque of a coordinate's spring."""
    return float(dof[at.STIFFNESS] * (dof[at.REST] - position))


@routine
def slope(tree: Array, links: Array, x: Array, w: Array, work: Array, out: Array) -> None:
    """Set x' under w = (τ, wrenches on `links`), damping and springs, with nothing in the way.

    `mechanism.correct` completes it for a tree with ball joints or loops.
    """
    dofs, floating = at.dofs_in(tree), int(tree[at.FLOATING])
    nv, memory = len(dofs), scratch(0.0, 4, len(w) + floating)
    q, v, net, a = memory[0], memory[1][:nv], memory[2][: len(w)], memory[3][:nv]
    unpack(tree, x, q, v)
    for i in range(len(w)):
        net[i] = w[i]
    for i in range(nv):
        net[i] += spring(dofs[i], q[i + floating]) - dofs[i, at.DAMPING] * v[i]
    accelerate(tree, links, q, v, net, work, a)
    for body in range(floating):
        own, rate, (v_B, w_B) = x[BODY * body :], out[BODY * body :], spatial(v, 6 * body)
        a_B = add(vec(a, 6 * body), cross(w_B, v_B))
        put(rate, 0, vec(own, VELOCITY))
        put_quat(rate, TURN, rotations.rate(quat(own, TURN), w_B))
        put(rate, VELOCITY, rotate(quat(q, 7 * body + TURN), a_B))
        put(rate, SPIN, vec(a, 6 * body + 3))
    joints = nv - 6 * floating
    for i in range(joints):
        out[BODY * floating + i] = v[6 * floating + i]
        out[BODY * floating + joints + i] = a[6 * floating + i]
    release(memory)


def derivative(x: Array, u: Array, p: Array, out: Array) -> None:
    """`slope` as a model function, for the tree at the start of p and the motors' efforts u.

    After nv efforts, u may go on with wrenches, and then with the row of the link of each.
    """
    dofs = at.dofs_in(p)
    count = max(len(u) - len(dofs), 0) // (6 + at.LINK_SIZE)
    size = len(dofs) + 6 * count
    work, w = scratch(0.0, int(p[at.AXES]), at.WORK_SIZE), scratch(0.0, 1, size)
    for i in range(size):
        source = int(dofs[i, at.MOTOR]) if i < len(dofs) else i
        w[0, i] = u[source] if source >= 0 else 0.0
    slope(p, table(u, size, count, at.LINK_SIZE), x, w[0], work, out)
    release(work)
    release(w)


@inline
def normalize_rotations(tree: Array, x: Array) -> None:
    """Give each floating body's quaternion unit length."""
    for turn in range(TURN, BODY * int(tree[at.FLOATING]), BODY):
        put_quat(x, turn, normalize(quat(x, turn)))


@inline
def semi_implicit(tree: Array, q: Array, v: Array, moving: Array, dt: float, after: Array) -> None:
    """Set the state that has moved on from q at one velocity, and has another, v."""
    floating = int(tree[at.FLOATING])
    for body in range(floating):
        own, q_WB = after[BODY * body :], quat(q, 7 * body + TURN)
        turn = rotations.exp(scale(dt, vec(moving, 6 * body + 3)))
        put(own, 0, step_along(vec(q, 7 * body), dt, rotate(q_WB, vec(moving, 6 * body))))
        put_quat(own, TURN, normalize(rotations.multiply(q_WB, turn)))
        put(own, VELOCITY, rotate(q_WB, vec(v, 6 * body)))
        put(own, SPIN, vec(v, 6 * body + 3))
    joints = len(v) - 6 * floating
    for i in range(joints):
        after[BODY * floating + i] = q[7 * floating + i] + dt * moving[6 * floating + i]
        after[BODY * floating + joints + i] = v[6 * floating + i]


@routine
def _totals(tree: Array, x: Array, work: Array, out: Array) -> None:
    memory = scratch(0.0, 2, len(x))
    unpack(tree, x, memory[0], memory[1])
    kinematics.totals(tree, table(tree, 0, 0, 1), memory[0], memory[1], x, work, out)
    release(memory)


@routine
def energy_budget(tree: Array, x: Array, work: Array, after: Array) -> tuple[float, float]:
    """Return the kinetic energy [J] after a step, and that which would keep the total as it was."""
    memory = scratch(0.0, 2, kinematics.TOTALS_SIZE)
    old, new = memory[0], memory[1]
    _totals(tree, x, work, old)
    _totals(tree, after, work, new)
    found = new[KINETIC], old[KINETIC] + old[POTENTIAL] - new[POTENTIAL]
    release(memory)
    return found


@inline
def scale_velocities(tree: Array, share: float, x: Array) -> None:
    """Multiply all velocities in a state."""
    first = BODY * int(tree[at.FLOATING])
    for i in range(len(x)):
        if i % BODY >= VELOCITY if i < first else 2 * i >= first + len(x):
            x[i] *= share


@routine
def keep_momentum(tree: Array, x: Array, dt: float, work: Array, after: Array) -> None:
    """Correct the base's velocity after a step in which nothing but gravity acted from outside.

    A first-order step would let the momentum drift. All bodies must hang from this one base.
    """
    memory = scratch(0.0, 2, kinematics.TOTALS_SIZE)
    old, new = memory[0], memory[1]
    _totals(tree, x, work, old)
    _totals(tree, after, work, new)
    mass, J = 0.0, ((0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
    for i in range(1, len(work)):
        mass, J = mass + work[i, at.INERTIA], plus(J, 1.0, spatial(work[i], at.INERTIA + 4))
    c = sub(vec(new, kinematics.CENTER_OF_MASS), vec(after, 0))
    (x2, y2, z2), products = outer(c, c)
    J = plus(J, -mass, ((y2 + z2, x2 + z2, x2 + y2), scale(-1.0, products)))
    linear, angular = plus(
        spatial(old, kinematics.MOMENTUM), -1.0, spatial(new, kinematics.MOMENTUM)
    )
    spin = apply(inverted(J), angular)
    drift = step_along((0.0, 0.0, -dt * tree[at.GRAVITY]), 1.0 / mass, linear)
    put(after, VELOCITY, add(vec(after, VELOCITY), sub(drift, cross(spin, c))))
    put(after, SPIN, add(vec(after, SPIN), unrotate(quat(after, TURN), spin)))
    release(memory)
