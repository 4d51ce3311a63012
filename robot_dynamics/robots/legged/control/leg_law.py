"""From ground forces and footholds to joint torques and targets.

Each foot is given an acceleration: along its arc if it swings, and against any slip if it stands.
Inverse dynamics turns those, and the standing feet's forces, into torques. So a standing leg gives
Jᵀ f on top of what moves its own mass.
"""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.control.commands import Command
from robot_dynamics.core.geometry.vectors import (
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
from robot_dynamics.core.jit import Array
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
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
from robot_dynamics.robots.legged.control.swing import STANDS, SWINGS, Foot, follow_plan
from robot_dynamics.robots.legged.models import feet
from robot_dynamics.robots.legged.models.leg_motion import jacobian, joint_motion
from robot_dynamics.robots.legged.models.legs import JOINTS, RADIUS
from robot_dynamics.robots.legged.models.quadruped import Quadruped

# These are in units of the standing height h, the time √(h / g) and the weight.
_MAX_ERROR = 0.15  # the largest that counts
_STIFFNESS, _DAMPING = 5.0, 3.0  # of the body on legs that hold a pose
_MAX_SLOPE = 0.7  # [rad]
_ZERO = (0.0, 0.0, 0.0)


class LegLaw(Record):
    """Computes the motors' commands, for swings of this `lift` [m] and `bandwidth` [rad/s].

    Its methods take the robot's state x. They keep `footing`, the values of that topic, up to date.
    """

    footing: Array
    _feet: tuple[Foot, ...]
    _tree: Array
    _legs: Matrix
    _pose: Array  # The joints when it stands.
    _bandwidth: float
    _height: float  # These five are the robot's as one rigid body.
    _time_unit: float
    _mass: float
    _inertia: Array
    _center: Array

    def __init__(self, model: Quadruped, lift: float, bandwidth: float, footing: Array) -> None:
        body = model.lumped.parameters
        self.footing, self._bandwidth = footing, bandwidth
        self._feet = tuple(Foot(i, model.lumped, lift) for i in range(len(model.legs)))
        self._tree, self._legs, self._pose = model.tree.array, model.leg_table, model.standing
        self._height, self._time_unit = body.standing_height, model.lumped.time_unit
        self._mass, self._inertia, self._center = body.mass, np.array(body.inertia), model.center

    @method
    def walk(self, x: Array, plan: Array, t: float, dt: float, command: Command) -> None:
        """Set the command that follows a plan, which is a `quadruped_srb`'s input.

        Any joint that is in no leg keeps to the standing pose.
        """
        tree, legs, pose = self._tree, self._legs, self._pose
        position, velocity = command.position, command.velocity
        rows, nv, h, w = at.axes_in(tree), int(tree[at.NV]), self._height, self._bandwidth
        work, buffers = scratch(0.0, len(rows), at.WORK_SIZE), scratch(0.0, 4, nv + 24)
        q, v, a, tau = buffers[0], buffers[1], buffers[2], buffers[3][:nv]
        motion.unpack(tree, x, q, v)
        for i in range(nv - 6):
            a[6 + i] = 0.0
            position[i], velocity[i] = pose[i], 0.0

        # The base accelerates as one rigid body would under the planned forces.
        kinematics.place(tree, q, work)
        R_WB, total, moment = axes(work[6], at.R), _ZERO, _ZERO
        center = turn(R_WB, vec(self._center, 0))
        for i in range(4):
            force = vec(plan, feet.FORCES + 3 * i)
            total = add(total, force)
            moment = add(moment, cross(sub(kinematics.frame(legs[i], work)[1], center), force))
        linear = unturn(R_WB, step_along((0.0, 0.0, -tree[at.GRAVITY]), 1.0 / self._mass, total))
        put(a, 0, sub(linear, cross(vec(v, 3), vec(v, 0))))
        put(a, 3, over(unturn(R_WB, moment), vec(self._inertia, 0)))
        rnea.outward(tree, table(legs, 0, 0, 1), q, v, a, nv, work)
        for i in range(nv - 6):
            a[6 + i] = 0.25 * w * (0.25 * w * (pose[i] - q[7 + i]) - 2.0 * v[6 + i])

        for i in range(4):
            leg, own = legs[i], work[int(legs[i, at.CARRIER])]
            middle, twist = kinematics.frame(leg, work)[1], spatial(own, at.V)
            down, J = (0.0, 0.0, -leg[RADIUS]), jacobian(leg, work, middle)
            sole, moving = add(sub(middle, vec(work[0], at.P)), down), at_point(twist, middle)
            drift = add(at_point(spatial(own, at.A), middle), cross(twist[0], moving))
            put(self.footing, 3 * i, sole)
            wanted, rate, acceleration, force = follow_plan(
                self._feet[i], plan, sole, moving, t, dt
            )
            if self._feet[i].mode != SWINGS:  # A round foot rolls.
                rate = sub(rate, cross(twist[0], down))
            error, slip = shorten(sub(wanted, sole), _MAX_ERROR * h), sub(rate, moving)
            acceleration = step_along(step_along(acceleration, w * w, error), 2.0 * w, slip)
            acceleration = add(sub(acceleration, drift), (0.0, 0.0, tree[at.GRAVITY]))
            steps, speeds = joint_motion(J, error, h), joint_motion(J, slip, h)
            changes = joint_motion(J, acceleration, h)
            for k in range(3):
                dof = int(rows[int(leg[JOINTS + k]), at.DOF])
                a[dof], speed = changes[k], v[dof] + speeds[k]
                position[dof - 6] = q[dof + 1] + steps[k] + 0.5 * dt * speed
                velocity[dof - 6] = speed + 0.5 * dt * changes[k]
            put_spatial(a, nv + 6 * i, (force, cross(down, force)))

        rnea.rnea(tree, legs, q, v, a, work, tau)
        dofs = at.dofs_in(tree)
        for i in range(nv - 6):
            speed, dof = velocity[i], dofs[6 + i]
            losses = dof[at.DAMPING] * speed + dof[at.FRICTION] * clamp(5.0 * speed, -1.0, 1.0)
            command.u[i] = clamp(tau[6 + i] + losses, -dof[at.EFFORT], dof[at.EFFORT])
        release(work)
        release(buffers)

    @method
    def hold(self, x: Array, load: float, command: Command) -> None:
        """Set the efforts that reach the command's targets, under a share of the weight.

        Each leg is a spring between hip and foot. The hip's own speed damps the body, because a
        damper in the joints that was strong enough for it would shake a free leg.
        """
        tree, legs, position, velocity = self._tree, self._legs, command.position, command.velocity
        rows, nv, w = at.axes_in(tree), int(tree[at.NV]), self._bandwidth
        work, buffers = scratch(0.0, len(rows), at.WORK_SIZE), scratch(0.0, 4, nv + 24)
        q, v, a, tau = buffers[0], buffers[1], buffers[2], buffers[3][:nv]
        motion.unpack(tree, x, q, v)
        put_spatial(a, 0, (_ZERO, _ZERO))
        for i in range(nv - 6):
            error = position[i] - q[7 + i]
            a[6 + i] = w * (0.5 * w * error + 2.0 * (velocity[i] - v[6 + i]))
        kinematics.place(tree, q, work)
        mass, T, R_WB = 0.25 * self._mass, self._time_unit, axes(work[6], at.R)
        for i in range(4):
            leg, middle = legs[i], kinematics.frame(legs[i], work)[1]
            J, error, rate = jacobian(leg, work, middle), _ZERO, _ZERO
            for k in range(3):
                dof = int(rows[int(leg[JOINTS + k]), at.DOF])
                error = step_along(error, position[dof - 6] - q[dof + 1], J[k])
                rate = step_along(rate, velocity[dof - 6], J[k])
            # A turn is damped only as hard as the body's inertia about that axis bears.
            xx, yy, zz = times(unturn(R_WB, middle), unturn(R_WB, middle))
            spin = over(times(vec(v, 3), vec(self._inertia, 0)), (yy + zz, xx + zz, xx + yy))
            spin = turn(R_WB, scale(1.5 * w * T / (_DAMPING * self._mass), spin))
            rate = add(rate, add(turn(R_WB, vec(v, 0)), cross(spin, middle)))
            force = scale(
                -mass * _STIFFNESS / (T * T), shorten(error, 2.0 * _MAX_ERROR * self._height)
            )
            force = step_along(force, -load * mass * _DAMPING / T, rate)
            put_spatial(
                a, nv + 6 * i, (add(force, (0.0, 0.0, load * mass * tree[at.GRAVITY])), _ZERO)
            )
            sole = add(sub(middle, vec(work[0], at.P)), (0.0, 0.0, -leg[RADIUS]))
            put(self._feet[i].touched, 0, sole)
            put(self.footing, 3 * i, sole)
            self._feet[i].mode = STANDS
        rnea.rnea(tree, legs, q, v, a, work, tau)
        dofs = at.dofs_in(tree)
        for i in range(nv - 6):
            command.u[i] = clamp(tau[6 + i], -dofs[6 + i, at.EFFORT], dofs[6 + i, at.EFFORT])
        release(work)
        release(buffers)

    @method
    def fit_ground(self, x: Array, share: float) -> None:
        """Move the ground in `footing` by a share toward the plane of the last footholds."""
        footing, middle = self.footing, _ZERO
        for i in range(4):
            middle = step_along(middle, 0.25, vec(self._feet[i].touched, 0))
        moments = _ZERO, _ZERO
        for i in range(4):
            offset = sub(vec(self._feet[i].touched, 0), middle)
            moments = plus(moments, 1.0, outer(offset, offset))
        (xx, yy, _), (xy, xz, yz) = moments
        floor = 1e-3 * (xx + yy) + 1e-12  # Feet in a line say nothing of the slope across it.
        xx, yy = xx + floor, yy + floor
        slope = scale(1.0 / (xx * yy - xy * xy), (yy * xz - xy * yz, xx * yz - xy * xz, 0.0))
        slope = shorten(slope, math.tan(_MAX_SLOPE))
        old = footing[feet.SLOPE], footing[feet.SLOPE + 1], 0.0
        height = footing[feet.GROUND] + dot(old, vec(x, 0))  # under the body
        height += share * (middle[2] + dot(slope, sub(vec(x, 0), middle)) - height)
        new = step_along(old, share, sub(slope, old))
        put(footing, feet.GROUND, (height - dot(new, vec(x, 0)), new[0], new[1]))
