"""How kernels see a model's actuators: as a table at the end of its p.

The table has a header, a row for each actuator, and a row for each of their mounts, which is a link
of `multibody.layout`. The last entry of p says where it starts. Each kernel is reached by
its address, so a new actuator compiles nothing but itself.
"""

from __future__ import annotations

from robot_dynamics.core.geometry.vectors import add, cross, put, sub, vec
from robot_dynamics.core.jit import Array, call, inline, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms import kinematics
from robot_dynamics.multibody.algorithms.spatial import (
    at_point,
    plus,
    put_spatial,
    spatial,
    turn,
    unturn,
)

# What a kernel is told of each of its frames, and the shapes.
FRAME = (
    ("position", (3,)),  # [m] in the world
    ("rotation", (3, 3)),  # from its own axes to the world's; so the last row points up
    ("velocity", (3,)),  # [m/s] in its own axes, as the next two are
    ("angular_velocity", (3,)),  # [rad/s]
    ("airspeed", (3,)),  # [m/s]: its velocity relative to the wind
)
_POSITION, _ROTATION, _VELOCITY, _SPIN, _AIRSPEED, _FRAME_SIZE = 0, 3, 12, 15, 18, 21
JOINT = (("position", ()), ("velocity", ()))

# The header: the numbers of actuators and of mounts, the longest step [s] that their states bear,
# and where p keeps the wind, or -1. Then what the model needs for itself.
COUNT, MOUNTS, MAX_STEP, WIND, OWN, HEADER = 0, 1, 2, 3, 4, 9
# An actuator: its kernel; the start and the end of its states in x, its inputs in u, its parameters
# in p, and its mounts; and for a joint, the index in v and those of its position and velocity in x.
ADDRESS, STATES, INPUTS, PARAMETERS, MOUNTED, DOF, ROW_SIZE = 0, 1, 3, 5, 7, 9, 12


@inline
def header_in(p: Array) -> Array:
    return p[int(p[len(p) - 1]) :]


@inline
def mounts_in(p: Array) -> Array:
    header = header_in(p)
    return table(header, HEADER + int(header[COUNT]) * ROW_SIZE, int(header[MOUNTS]), at.LINK_SIZE)


@inline
def _read_frames(mounts: Array, work: Array, wind: tuple[float, float, float], out: Array) -> None:
    """Write the FRAME of these mounts. Each field has a row for each mount."""
    count = len(mounts)
    for k in range(count):
        R_WF, p = kinematics.frame(mounts[k], work)
        twist = spatial(work[int(mounts[k, at.CARRIER])], at.V)
        v_W = at_point(twist, p)
        put(out, _POSITION * count + 3 * k, sub(p, vec(work[0], at.P)))
        for i in range(3):
            put(out, _ROTATION * count + 9 * k + 3 * i, (R_WF[0][i], R_WF[1][i], R_WF[2][i]))
        put(out, _VELOCITY * count + 3 * k, unturn(R_WF, v_W))
        put(out, _SPIN * count + 3 * k, unturn(R_WF, twist[0]))
        put(out, _AIRSPEED * count + 3 * k, unturn(R_WF, sub(v_W, wind)))


@routine
def apply(x: Array, u: Array, p: Array, work: Array, tau: Array, rates: Array) -> None:
    """Run each actuator, and write the derivatives of its states into `rates`, laid out as x.

    `work` is a table of `multibody.layout`, in which the bodies are placed and moving. Each wrench
    is added to the column F of the body that it acts on, and each joint's torque to `tau`.
    """
    header = header_in(p)
    rows, mounts = table(header, HEADER, int(header[COUNT]), ROW_SIZE), mounts_in(p)
    wind = vec(p, int(header[WIND])) if header[WIND] >= 0 else (0.0, 0.0, 0.0)
    memory = scratch(0.0, 2, _FRAME_SIZE * (len(mounts) + 1) + len(x))
    given, out = memory[0], memory[1]
    for n in range(len(rows)):
        row = rows[n]
        own, first = mounts[int(row[MOUNTED]) : int(row[MOUNTED + 1])], int(row[STATES])
        states = int(row[STATES + 1]) - first
        read, written = max(_FRAME_SIZE * len(own), len(JOINT)), max(6 * len(own), 1)
        if len(own):
            _read_frames(own, work, wind, given)
        else:
            given[0], given[1] = x[int(row[DOF + 1])], x[int(row[DOF + 2])]
        for i in range(states):
            given[read + i] = x[first + i]
        call(
            int(row[ADDRESS]), given[: read + states], u[int(row[INPUTS]) : int(row[INPUTS + 1])],
            p[int(row[PARAMETERS]) : int(row[PARAMETERS + 1])], out[: written + states],
        )  # fmt: skip
        for i in range(states):
            rates[first + i] = out[written + i]
        if not len(own):
            tau[int(row[DOF])] += out[0]
        for k in range(len(own)):
            (R_WF, point), body = kinematics.frame(own[k], work), work[int(own[k, at.CARRIER])]
            force = turn(R_WF, vec(out, 6 * k))
            moment = add(turn(R_WF, vec(out, 6 * k + 3)), cross(point, force))
            put_spatial(body, at.F, plus(spatial(body, at.F), 1.0, (moment, force)))
    release(memory)
