"""From ground forces and footholds to joint torques and targets.

Each foot is given an acceleration: along its arc if it swings, and against any slip if it stands.
Inverse dynamics turns those, and the standing feet's forces, into torques. So a standing leg gives
Jᵀ f on top of what moves its own mass.
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import (
    Vec,
    add,
    clamp,
    cross,
    dot,
    over,
    put,
    scale,
    shorten,
    sub,
    times,
    vec,
)
from robot_dynamics.core.jit import Array, inline, kernel
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import motion
from robot_dynamics.multibody.algorithms import kinematics, rnea
from robot_dynamics.multibody.algorithms.spatial import (
    at_point,
    axes,
    outer,
    plus,
    put_spatial,
    spatial,
    step_along,
    turn,
    unturn,
)
from robot_dynamics.robots.legged.models import feet
from robot_dynamics.robots.legged.models.leg_motion import jacobian, joint_motion
from robot_dynamics.robots.legged.models.legs import JOINTS, RADIUS

# What is kept of each foot: its mode; in a swing its phase, the height that it left, and where and
# how fast it is to be; where it last touched the ground; and where its sole is now; and where
# it aims to land.
MODE, PHASE, LEFT_AT, WANTED, SPEED, TOUCHED, SOLE, AIM, FOOT_SIZE = 0, 1, 2, 3, 6, 9, 12, 15, 18
STANDS, SWINGS, LANDED, SEEKS = range(4)  # The last two touched down early, or have not yet.
# The robot: its standing height h [m], the time √(h / g) [s], its mass and inertia as one body, the
# centre of that, the height of a swing [m], and the bandwidth of a swinging foot [rad/s].
HEIGHT, TIME, MASS, INERTIA, CENTER, LIFT, BANDWIDTH = 0, 1, 2, 3, 6, 9, 10
EFFORT, POSITION, VELOCITY = range(3)  # The rows of a command.

# These are in units of h, that time, and the weight.
_AIM_DEPTH = 0.015  # below the ground, at which a swing aims
_CONTACT_LAG, _CONTACT_SPEED = 0.04, 0.15  # A foot that lags more and moves less has landed.
_SEEK_SPEED = 0.5  # at which a late foot goes on down
_MAX_ERROR, _PRESS_FORCE = 0.15, 0.05  # the largest error that counts, and an early foot's force
_STIFFNESS, _DAMPING = 5.0, 3.0  # of the body on legs that hold a pose
_AIM_RATE, _AIM_PHASE = 12.0, 0.7  # how fast the aim follows the foothold, and until which phase
_ARRIVAL_LEAD = 0.08  # of a swing, by which the foot is over its foothold
_ZERO = (0.0, 0.0, 0.0)


@inline
def _swing(foot: Array, robot: Array, target: Vec, left: float, dt: float) -> Vec:
    """Move a foot's arc on by dt, with `left` [s] to go, and return its acceleration."""
    s = foot[PHASE]
    rate = (1.0 - s) / max(left, dt)
    # Sideways, a cubic from where it is to be now. A late change of foothold would jerk the body,
    # so the aim follows it ever less.
    share = min(_AIM_RATE * rate * dt * max(1.0 - s / _AIM_PHASE, 0.0), 1.0)
    put(foot, AIM, step_along(vec(foot, AIM), share, sub(target, vec(foot, AIM))))
    time = max(left - _ARRIVAL_LEAD / rate, 4.0 * dt)
    pull = scale(6.0 / time**2, sub(vec(foot, AIM), vec(foot, WANTED)))
    ax, ay, _ = step_along(pull, -4.0 / time, vec(foot, SPEED))
    # Upward, a hump that leaves and meets the ground at a speed.
    rise, lift = target[2] - _AIM_DEPTH * robot[HEIGHT] - foot[LEFT_AT], 2.0 * robot[LIFT]
    u, du = s * (1.0 - s), 1.0 - 2.0 * s
    foot[WANTED + 2] = foot[LEFT_AT] + rise * s * s * (3.0 - 2.0 * s) + lift * u * (1.0 + 4.0 * u)
    foot[SPEED + 2] = rate * (6.0 * rise * u + lift * du * (1.0 + 8.0 * u))
    foot[PHASE] = min(s + rate * dt, 1.0 - 1e-6)
    return ax, ay, rate**2 * (6.0 * rise * du + lift * (8.0 * du * du - 2.0 - 16.0 * u))


@inline
def _aim(
    foot: Array, robot: Array, plan: Array, i: int, p: Vec, v: Vec, t: float, dt: float
) -> tuple[Vec, Vec, Vec, Vec]:
    """Return the position, velocity and acceleration that a sole is to have, and its force."""
    h, speed, left = robot[HEIGHT], robot[HEIGHT] / robot[TIME], plan[feet.TOUCHDOWNS + i] - t
    force = vec(plan, feet.FORCES + 3 * i)
    if left > 0.5 * dt and (foot[MODE] == STANDS or foot[MODE] == SEEKS):
        foot[MODE], foot[PHASE], foot[LEFT_AT] = SWINGS, 0.0, p[2]
        put_spatial(foot, WANTED, (p, _ZERO))
        put(foot, AIM, vec(plan, feet.FOOTHOLDS + 3 * i))
    elif left <= 0.5 * dt and foot[MODE] != STANDS:
        sinks = foot[MODE] != LANDED and v[2] < -_CONTACT_SPEED * speed
        foot[MODE] = SEEKS if sinks else STANDS

    if foot[MODE] == SWINGS:
        a = _swing(foot, robot, vec(plan, feet.FOOTHOLDS + 3 * i), left, dt)
        wanted, rate = spatial(foot, WANTED)
        put(foot, WANTED, step_along(wanted, dt, step_along(rate, 0.5 * dt, a)))
        put(foot, SPEED, step_along(rate, dt, a))
        blocked = p[2] - wanted[2] > _CONTACT_LAG * h and abs(v[2]) < _CONTACT_SPEED * speed
        if not (blocked and foot[PHASE] > 0.6):
            return wanted, rate, a, _ZERO
        foot[MODE] = LANDED
    if foot[MODE] == SEEKS:  # A sideways force would only throw it.
        return p, (0.0, 0.0, -_SEEK_SPEED * speed), _ZERO, (0.0, 0.0, force[2])
    if foot[MODE] == LANDED:
        force = 0.0, 0.0, _PRESS_FORCE * robot[MASS] * speed / robot[TIME]
    put(foot, TOUCHED, p)
    return p, _ZERO, _ZERO, force


@kernel
def walk(
    tree: Array,
    legs: Array,
    robot: Array,
    memory: Array,
    x: Array,
    plan: Array,
    pose: Array,
    t: float,
    dt: float,
    command: Array,
) -> None:
    """Set the command that follows a plan, which is a `quadruped_srb`'s input.

    Any joint that is in no leg keeps to `pose`.
    """
    rows, nv, h, w = at.axes_in(tree), int(tree[at.NV]), robot[HEIGHT], robot[BANDWIDTH]
    work, buffers = scratch(0.0, len(rows), at.WORK_SIZE), scratch(0.0, 4, nv + 24)
    q, v, a, tau = buffers[0], buffers[1], buffers[2], buffers[3][:nv]
    motion.unpack(tree, x, q, v)
    for i in range(nv - 6):
        a[6 + i] = 0.0
        command[POSITION, i], command[VELOCITY, i] = pose[i], 0.0

    # The base accelerates as one rigid body would under the planned forces.
    kinematics.place(tree, q, work)
    R_WB, total, moment = axes(work[6], at.R), _ZERO, _ZERO
    center = turn(R_WB, vec(robot, CENTER))
    for i in range(4):
        force = vec(plan, feet.FORCES + 3 * i)
        total = add(total, force)
        moment = add(moment, cross(sub(kinematics.frame(legs[i], work)[1], center), force))
    linear = unturn(R_WB, step_along((0.0, 0.0, -tree[at.GRAVITY]), 1.0 / robot[MASS], total))
    put(a, 0, sub(linear, cross(vec(v, 3), vec(v, 0))))
    put(a, 3, over(unturn(R_WB, moment), vec(robot, INERTIA)))
    rnea.outward(tree, table(legs, 0, 0, 1), q, v, a, nv, work)
    for i in range(nv - 6):
        a[6 + i] = 0.25 * w * (0.25 * w * (pose[i] - q[7 + i]) - 2.0 * v[6 + i])

    for i in range(4):
        leg, own = legs[i], work[int(legs[i, at.CARRIER])]
        middle, twist = kinematics.frame(leg, work)[1], spatial(own, at.V)
        down, J = (0.0, 0.0, -leg[RADIUS]), jacobian(leg, work, middle)
        sole, velocity = add(sub(middle, vec(work[0], at.P)), down), at_point(twist, middle)
        drift = add(at_point(spatial(own, at.A), middle), cross(twist[0], velocity))
        put(memory[i], SOLE, sole)
        wanted, rate, acceleration, force = _aim(memory[i], robot, plan, i, sole, velocity, t, dt)
        if memory[i, MODE] != SWINGS:  # A round foot rolls.
            rate = sub(rate, cross(twist[0], down))
        error, slip = shorten(sub(wanted, sole), _MAX_ERROR * h), sub(rate, velocity)
        acceleration = step_along(step_along(acceleration, w * w, error), 2.0 * w, slip)
        acceleration = add(sub(acceleration, drift), (0.0, 0.0, tree[at.GRAVITY]))
        steps, speeds = joint_motion(J, error, h), joint_motion(J, slip, h)
        changes = joint_motion(J, acceleration, h)
        for k in range(3):
            dof = int(rows[int(leg[JOINTS + k]), at.DOF])
            a[dof], speed = changes[k], v[dof] + speeds[k]
            command[POSITION, dof - 6] = q[dof + 1] + steps[k] + 0.5 * dt * speed
            command[VELOCITY, dof - 6] = speed + 0.5 * dt * changes[k]
        put_spatial(a, nv + 6 * i, (force, cross(down, force)))

    rnea.rnea(tree, legs, q, v, a, work, tau)
    dofs = at.dofs_in(tree)
    for i in range(nv - 6):
        speed, dof = command[VELOCITY, i], dofs[6 + i]
        losses = dof[at.DAMPING] * speed + dof[at.FRICTION] * clamp(5.0 * speed, -1.0, 1.0)
        command[EFFORT, i] = clamp(tau[6 + i] + losses, -dof[at.EFFORT], dof[at.EFFORT])
    release(work)
    release(buffers)


@kernel
def hold(
    tree: Array, legs: Array, robot: Array, memory: Array, x: Array, load: float, command: Array
) -> None:
    """Set the efforts that bring the joints to the command's targets, under a share of the weight.

    Each leg is a spring between hip and foot. The hip's own speed damps the body, because a damper
    in the joints that was strong enough for it would shake a free leg.
    """
    rows, nv, w = at.axes_in(tree), int(tree[at.NV]), robot[BANDWIDTH]
    work, buffers = scratch(0.0, len(rows), at.WORK_SIZE), scratch(0.0, 4, nv + 24)
    q, v, a, tau = buffers[0], buffers[1], buffers[2], buffers[3][:nv]
    motion.unpack(tree, x, q, v)
    put_spatial(a, 0, (_ZERO, _ZERO))
    for i in range(nv - 6):
        error = command[POSITION, i] - q[7 + i]
        a[6 + i] = w * (0.5 * w * error + 2.0 * (command[VELOCITY, i] - v[6 + i]))
    kinematics.place(tree, q, work)
    mass, T, R_WB = 0.25 * robot[MASS], robot[TIME], axes(work[6], at.R)
    for i in range(4):
        leg, middle = legs[i], kinematics.frame(legs[i], work)[1]
        J, error, rate = jacobian(leg, work, middle), _ZERO, _ZERO
        for k in range(3):
            dof = int(rows[int(leg[JOINTS + k]), at.DOF])
            error = step_along(error, command[POSITION, dof - 6] - q[dof + 1], J[k])
            rate = step_along(rate, command[VELOCITY, dof - 6], J[k])
        # A turn is damped only as hard as the body's inertia about that axis bears.
        xx, yy, zz = times(unturn(R_WB, middle), unturn(R_WB, middle))
        spin = over(times(vec(v, 3), vec(robot, INERTIA)), (yy + zz, xx + zz, xx + yy))
        spin = turn(R_WB, scale(1.5 * w * T / (_DAMPING * robot[MASS]), spin))
        rate = add(rate, add(turn(R_WB, vec(v, 0)), cross(spin, middle)))
        force = scale(-mass * _STIFFNESS / T**2, shorten(error, 2.0 * _MAX_ERROR * robot[HEIGHT]))
        force = step_along(force, -load * mass * _DAMPING / T, rate)
        put_spatial(a, nv + 6 * i, (add(force, (0.0, 0.0, load * mass * tree[at.GRAVITY])), _ZERO))
        sole = add(sub(middle, vec(work[0], at.P)), (0.0, 0.0, -leg[RADIUS]))
        put_spatial(memory[i], TOUCHED, (sole, sole))
        memory[i, MODE] = STANDS
    rnea.rnea(tree, legs, q, v, a, work, tau)
    dofs = at.dofs_in(tree)
    for i in range(nv - 6):
        command[EFFORT, i] = clamp(tau[6 + i], -dofs[6 + i, at.EFFORT], dofs[6 + i, at.EFFORT])
    release(work)
    release(buffers)


@kernel
def fit_ground(memory: Array, x: Array, share: float, steepest: float, footing: Array) -> None:
    """Move the ground in `footing` by a share toward the plane of the last footholds."""
    middle = _ZERO
    for i in range(4):
        middle = step_along(middle, 0.25, vec(memory[i], TOUCHED))
        put(footing, 3 * i, vec(memory[i], SOLE))
    moments = _ZERO, _ZERO
    for i in range(4):
        offset = sub(vec(memory[i], TOUCHED), middle)
        moments = plus(moments, 1.0, outer(offset, offset))
    (xx, yy, _), (xy, xz, yz) = moments
    floor = 1e-3 * (xx + yy) + 1e-12  # Feet in a line say nothing of the slope across it.
    xx, yy = xx + floor, yy + floor
    slope = scale(1.0 / (xx * yy - xy * xy), (yy * xz - xy * yz, xx * yz - xy * xz, 0.0))
    slope = shorten(slope, math.tan(steepest))
    old = footing[feet.SLOPE], footing[feet.SLOPE + 1], 0.0
    height = footing[feet.GROUND] + dot(old, vec(x, 0))  # under the body
    height += share * (middle[2] + dot(slope, sub(vec(x, 0), middle)) - height)
    new = step_along(old, share, sub(slope, old))
    put(footing, feet.GROUND, (height - dot(new, vec(x, 0)), new[0], new[1]))
