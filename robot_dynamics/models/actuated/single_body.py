"""Actuators on a model that is one rigid body, and takes an external wrench through p."""

from __future__ import annotations

from robot_dynamics.actuators import table
from robot_dynamics.core.geometry.vectors import add, put, scale, vec
from robot_dynamics.core.jit import Array, call
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.core.rows import copy
from robot_dynamics.models.free_body import POSITION, VELOCITY
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms.spatial import axes_of, put_axes, put_spatial, turn, unturn

# What it keeps in the table's header: the address of the model's own derivative, and then where
# these start in x or in p, or -1.
BLOCKS = "orientation", "angular_velocity", "external_force", "external_torque"
_DERIVATIVE, _ORIENTATION, _SPIN, _FORCE, _TORQUE = range(table.OWN, table.HEADER)


def derivative(x: Array, u: Array, p: Array, out: Array) -> None:
    """Run a single body's own equations, with the actuators' wrench added to the external one."""
    header, zero = table.header_in(p), (0.0, 0.0, 0.0)
    work, spare = scratch(0.0, 2, at.WORK_SIZE), scratch(0.0, 1, len(p))
    world, body, pushed = work[0], work[1], spare[0]
    force, torque = int(header[_FORCE]), int(header[_TORQUE])
    R_WB = axes_of(x, int(header[_ORIENTATION]))
    p_WB, v_W = (vec(x, POSITION), vec(x, VELOCITY)) if force >= 0 else (zero, zero)
    put(world, at.P, scale(-1.0, p_WB))
    put_axes(body, at.R, R_WB)
    put(body, at.P, zero)
    put_spatial(body, at.V, (turn(R_WB, vec(x, int(header[_SPIN]))), v_W))
    put_spatial(body, at.F, (zero, zero))
    table.apply(x, u, p, work, out[:0], out)

    copy(p, pushed)
    put(pushed, torque, add(vec(p, torque), unturn(R_WB, vec(body, at.F))))
    if force >= 0:
        put(pushed, force, add(vec(p, force), vec(body, at.F + 3)))
    call(int(header[_DERIVATIVE]), x, u, pushed, out)
    release(work)
    release(spare)
