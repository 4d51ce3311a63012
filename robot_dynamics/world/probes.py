"""Probes: the wrench on a set of a robot's links, added up over the steps for its sensors.

A contact probe adds up the contacts of its links. The wrench that links pass on through a joint is
all that acts on them from outside, less what their own weight and motion take (Newton-Euler). That
needs no axis at the joint, so it may be a fixed one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robot_dynamics.actuators import table as actuators
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.geometry.rotations import quat, unrotate
from robot_dynamics.core.geometry.vectors import Vec, add, cross, put, scale, sub, vec
from robot_dynamics.core.jit import Array, call, inline, kernel, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.core.rows import copy
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import motion
from robot_dynamics.multibody.algorithms import kinematics, rnea
from robot_dynamics.multibody.algorithms.spatial import (
    Spatial,
    apply,
    at_point,
    axes,
    plus,
    put_spatial,
    spatial,
    turn,
    unturn,
)
from robot_dynamics.multibody.tree import Tree, pose_in
from robot_dynamics.world import tables as column
from robot_dynamics.world.collision.collision import FIRST, FORCE, POINT, SECOND, TORQUE
from robot_dynamics.world.tables import Tables, part, probes_in, state_of, tables_in, tree_of

# A reading: the integrals over time of the force, the torque, 1 while it is touched, and 1. Then
# the LATEST step's force, torque and touch. The wrench is in the probe's frame.
TOUCHING, TIME, LATEST, READING_SIZE = 6, 7, 8, 15
# A probe's row starts as a link's does. It has the inertia of those of its links that its own axis
# carries, in the columns of an axis. After its READING, it has 1 for each other axis, solid, push,
# end of a loop and actuator's mount that belongs to its links.
ENTITY, _IS_LOAD, READING = at.LINK_SIZE, at.LINK_SIZE + 1, at.AXIS_SIZE
MASKS = READING + READING_SIZE
READINGS = np.s_[..., READING:MASKS]
_ZERO = (0.0, 0.0, 0.0)


class Probe(NamedTuple):
    """What a sensor at a pose on a link asks the step to measure."""

    link: str
    pose: tuple[float, ...]  # Position and quaternion.
    links: frozenset[str]
    is_load: bool  # Whether it is the wrench that these links pass on, or only their contacts'.

    def row(self, entity: int, tree: Tree, attached: Sequence[str | None]) -> Array:
        """Return its row. `attached` has the link of each solid, push, loop's end and mount."""
        row = np.zeros(MASKS + len(tree.axes))
        row[: at.LINK_SIZE] = tree.mounted(self.link, pose_of(self.pose[:3], self.pose[3:]))
        row[ENTITY], row[_IS_LOAD] = entity, self.is_load
        for name in sorted(self.links):
            link, mount = tree.description.links[name], tree.links[name]
            if mount[at.CARRIER] != row[at.CARRIER]:
                row[MASKS + int(mount[at.CARRIER])] = 1.0
            elif link.inertia is not None:
                T_AL = pose_in(mount)
                add_point_mass(row[None], np.array([[link.mass]]), T_AL[:3] @ (*link.center, 1.0))
                J = T_AL[:3, :3] @ link.inertia @ T_AL[:3, :3].T
                row[at.SECOND_MOMENT : at.AXIS_SIZE] += J[(0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)]
        return np.append(row, [name in self.links for name in attached])


def table_of(rows: Sequence[Array]) -> Array:
    """Return the rows of probes as one table."""
    found = np.zeros((len(rows), max(map(len, rows), default=MASKS)))
    for own, row in zip(found, rows, strict=True):
        own[: len(row)] = row
    return found


def add_point_mass(bodies: Array, masses: Array, point: Array) -> None:
    """Add a mass [kg] at a point to each row of a table of axes or of probes."""
    own, centers = bodies[:, at.MASS, None].copy(), bodies[:, at.CENTER : at.SECOND_MOMENT]
    r, share = point - centers, masses / np.maximum(own + masses, 1e-300)
    x, y, z = r.T
    moments = np.column_stack((y * y + z * z, x * x + z * z, x * x + y * y, -x * y, -x * z, -y * z))
    bodies[:, at.SECOND_MOMENT : at.AXIS_SIZE] += own * share * moments
    bodies[:, at.MASS, None] += masses
    centers += share * r


@inline
def _at(point: Vec, force: Vec, torque: Vec) -> Spatial:
    """Return the spatial force of a wrench that acts at a point of the work table."""
    return add(torque, cross(point, force)), force


@inline
def _move(tree: Array, before: Array, after: Array, dt: float, work: Array) -> None:
    """Place the bodies as they were before a step, and set the force F that its motion took."""
    nv, memory = int(tree[at.NV]), scratch(0.0, 3, len(before) + 1)
    q, v, a = memory[0], memory[1], memory[2][:nv]
    motion.unpack(tree, after, q, a)
    motion.unpack(tree, before, q, v)
    for body in range(int(tree[at.FLOATING])):  # In the axes that it had before.
        velocity = vec(after, motion.BODY * body + 7)
        put(a, 6 * body, unrotate(quat(q, 7 * body + 3), velocity))
    for i in range(nv):
        a[i], v[i] = (a[i] - v[i]) / dt, 0.5 * (a[i] + v[i])
    for i in range(0, 6 * int(tree[at.FLOATING]), 6):
        put(a, i, sub(vec(a, i), cross(vec(v, i + 3), vec(v, i))))
    rnea.outward(tree, table(tree, 0, 0, at.LINK_SIZE), q, v, a, nv, work)
    release(memory)


@inline
def _inertial(probe: Array, work: Array) -> Spatial:
    """Return the force that the weight and motion of a probe's links take."""
    body = work[int(probe[at.CARRIER])]
    R, twist, acceleration = axes(body, at.R), spatial(body, at.V), spatial(body, at.A)
    center = add(vec(body, at.P), turn(R, vec(probe, at.CENTER)))
    linear = add(at_point(acceleration, center), cross(twist[0], at_point(twist, center)))
    J, spin = spatial(probe, at.SECOND_MOMENT), unturn(R, twist[0])
    torque = add(apply(J, unturn(R, acceleration[0])), cross(spin, apply(J, spin)))
    total = _at(center, scale(probe[at.MASS], linear), turn(R, torque))
    for i in range(len(work)):
        total = plus(total, probe[MASKS + i], spatial(work[i], at.F))
    return total


@inline
def _contacts(tables: Tables, first: int, own: Array, work: Array) -> tuple[Spatial, float]:
    """Return the force of all contacts on some solids, from `first` on, and 1 if any pushes."""
    total, touching = (_ZERO, _ZERO), 0.0
    for i in range(int(tables.counts[column.CONTACTS])):
        contact, sign = tables.contacts[i], 0.0
        for side, share in ((FIRST, 1.0), (SECOND, -1.0)):
            if 0 <= contact[side] - first < len(own):
                sign += share * own[int(contact[side]) - first]
        force = vec(contact, FORCE)
        if sign and abs(force[0]) + abs(force[1]) + abs(force[2]) > 0.0:
            point = add(vec(contact, POINT), vec(work[0], at.P))
            total, touching = plus(total, sign, _at(point, force, vec(contact, TORQUE))), 1.0
    return total, touching


@routine
def _actuators(x: Array, u: Array, p: Array, own: Array, work: Array) -> Spatial:
    """Return the force of the actuators on some mounts, which are moved to copies of the bodies."""
    count, bodies = len(work), scratch(0.0, 2 * len(work), at.WORK_SIZE)
    memory, total = scratch(0.0, 2, max(len(p), len(x))), (_ZERO, _ZERO)
    changed = memory[0][: len(p)]
    copy(p, changed)
    for i in range(len(bodies)):
        copy(work[i % count], bodies[i])
        put_spatial(bodies[i], at.F, total)
    mounts = actuators.mounts_in(changed)
    for k in range(len(mounts)):
        mounts[k, at.CARRIER] += count * own[k]
    actuators.apply(x, u, changed, bodies, memory[1], memory[1])
    for i in range(count, len(bodies)):
        total = plus(total, 1.0, spatial(bodies[i], at.F))
    release(bodies)
    release(memory)
    return total


@inline
def _wrench(tables: Tables, probe: Array, x: Array, u: Array, work: Array) -> tuple[Spatial, float]:
    """Return a probe's spatial force, and whether its links are touched."""
    robot = int(probe[ENTITY])
    entity, solids = tables.entities[robot], probe[MASKS + len(work) :]
    pushed = solids[int(entity[column.SOLIDS]) :]
    own = solids[: int(entity[column.SOLIDS])]
    total, touching = _contacts(tables, int(entity[column.SOLID]), own, work)
    if not probe[_IS_LOAD]:
        return total, touching
    for k in range(len(tables.pushes)):
        if pushed[k]:
            push = tables.pushes[k]
            R, point = kinematics.frame(push, work)
            wrench = _at(point, vec(push, column.FORCE), turn(R, vec(push, column.TORQUE)))
            total = plus(total, 1.0, wrench)
    ends = pushed[len(tables.pushes) :]
    for k in range(len(tables.loops)):
        loop, sign = tables.loops[k], ends[2 * k] - ends[2 * k + 1]
        point = add(vec(loop, column.LOOP_POINT), vec(work[0], at.P))
        wrench = _at(point, vec(loop, column.LOOP_FORCE), vec(loop, column.LOOP_TORQUE))
        total = plus(total, sign, wrench)
    if entity[column.ACTUATORS]:
        state = part(x, entity[column.STATE], entity[column.SIZE] + entity[column.ACTUATOR_STATES])
        inputs, mounts = u[int(entity[column.INPUT]) :], ends[2 * len(tables.loops) :]
        total = plus(total, 1.0, _actuators(state, inputs, tree_of(tables, robot), mounts, work))
    return plus(total, -1.0, _inertial(probe, work)), touching


def record(states: Array, u: Array, constants: Array, p: Array) -> None:
    """Add a step to each probe's reading. `states` is the world's before it, and then after."""
    tables, size = tables_in(constants, p), len(states) // 2
    before, after, dt = states[:size], states[size:], tables.settings[column.DT]
    robot, probes = -1, probes_in(constants, p)
    work = scratch(0.0, probes.shape[1] - MASKS, at.WORK_SIZE)  # No robot has more axes.
    for k in range(len(probes)):
        probe = probes[k]
        tree = tree_of(tables, int(probe[ENTITY]))
        own = work[: int(tree[at.AXES])]
        if probe[ENTITY] != robot:
            robot = int(probe[ENTITY])
            _move(tree, state_of(tables, robot, before), state_of(tables, robot, after), dt, own)
        (moment, force), touching = _wrench(tables, probe, after, u, own)
        (R, point), reading = kinematics.frame(probe, own), probe[READING:]
        put(reading, LATEST, unturn(R, force))
        put(reading, LATEST + 3, unturn(R, sub(moment, cross(point, force))))
        reading[LATEST + TOUCHING] = touching
        for i in range(TIME):
            reading[i] += dt * reading[LATEST + i]
        reading[TIME] += dt
    release(work)


@kernel
def record_at_rest(address: int, state: Array, u: Array, constants: Array, p: Array) -> None:
    """Before any step, set the LATEST readings to those of a robot that keeps its velocities."""
    memory = scratch(0.0, 1, 2 * len(state))
    copy(state, memory[0])
    copy(state, memory[0][len(state) :])
    call(address, memory[0], u, constants, p)
    probes = probes_in(constants, p)
    for k in range(len(probes)):
        for i in range(READING, READING + LATEST):
            probes[k, i] = 0.0
    release(memory)
