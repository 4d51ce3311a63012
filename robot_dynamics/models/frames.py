"""Frames and joints: the view of a model that everything mounted on it reads.

An odometry is 13 values: a frame's position [m] and quaternion in the world, and its linear [m/s]
and angular [rad/s] velocity in its own axes. Kernels get a frame as one array, `Frame.array`. It
holds the addresses of the model's functions, so a small model never compiles a tree's algorithms.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robot_dynamics.core import jit
from robot_dynamics.core.geometry.rotations import (
    about_z,
    inverse,
    multiply,
    put_quat,
    quat,
    rotate,
    unrotate,
)
from robot_dynamics.core.geometry.space import ROTATION, StateSpace
from robot_dynamics.core.geometry.vectors import add, cross, put, scale, sub, vec
from robot_dynamics.core.jit import Array, ModelFunction, call, kernel, routine
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.models.discrete import DERIVATIVE
from robot_dynamics.models.dynamics import Dynamics

POSITION, ORIENTATION, VELOCITY, SPIN, ODOMETRY_SIZE = 0, 3, 7, 10, 13  # in an odometry
IDENTITY = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)  # as a pose

# `Frame.array`: the state's size, the position's size, and where these blocks start (or -1). Then
# come two addresses, whether there is an offset, that offset as a pose, and the link's own array.
_BLOCKS = ("position", "heading", "orientation", "velocity", "angular_velocity")
_NX, _DIMENSIONS, _POSITION, _HEADING, _ORIENTATION, _VELOCITY, _SPIN = range(7)
_DERIVATIVE, _LINK_FUNCTION, _HAS_OFFSET, _OFFSET, _LINK = 7, 8, 9, 10, 17
_TIME_STEP = 1e-5  # [s] of the central difference that gives accelerations


class Link(NamedTuple):
    """How a model finds one of its links: by a pose on its body, or else by a function."""

    pose: Sequence[float] = IDENTITY
    function: ModelFunction | None = None  # `(x, array, p, out)` writes the link's odometry.
    array: Sequence[float] = ()


class Joints(NamedTuple):
    """Where a state keeps the joints. Rotors have speeds only."""

    names: tuple[str, ...]
    positions: slice
    velocities: slice


@dataclass(frozen=True, eq=False)
class Frame:
    """A frame at a fixed pose on a model's body or on one of its links; see `Model.frame`.

    The methods take n states, whose rows may go on beyond the model's state. The input u and the
    parameters p are one array for all states, or a row for each.
    """

    model: Dynamics
    name: str  # The link that it is on.
    offset: Sequence[float] = IDENTITY  # Its pose on that link.
    link: Link = Link()  # noqa: RUF009

    @functools.cached_property
    def dimensions(self) -> int:
        """The number of coordinates of its position. The others stay at zero."""
        position = self.model.space.blocks.get("position")
        own = position.size if position and position.size <= 3 else 0
        return 3 if self.link.function else own

    @functools.cached_property
    def turns(self) -> bool:
        """Whether it has a heading or an orientation. Otherwise it stays level."""
        return bool(self.link.function or _rotation_block(self.model.space))

    @functools.cached_property
    def body_offset(self) -> tuple[float, ...] | None:
        """Its pose on the model's body; None if joints lie between the two."""
        return None if self.link.function else _compose(self.link.pose, self.offset)

    @functools.cached_property
    def array(self) -> Array:
        """The frame as `odometry_at` takes it. The addresses in it hold for this process only."""
        model, offset = self.model, self.body_offset or tuple(self.offset)
        used = {"position" * bool(self.dimensions), _rotation_block(model.space)}
        used |= {"angular_velocity" * ("orientation" in used), "velocity" * model.free_body}
        slices = model.space.slices
        starts = [slices[name].start if name in used & set(slices) else -1 for name in _BLOCKS]
        addresses = model.functions[DERIVATIVE], jit.address(self.link.function)
        header = model.nx, self.dimensions, *starts, *addresses, offset != IDENTITY
        return np.array((*header, *offset, *self.link.array), dtype=np.float64)

    def odometries(self, xs: Array, u: Array, p: Array) -> Array:
        """Return its odometry in each state, shape (n, 13)."""
        out = np.empty((len(xs), ODOMETRY_SIZE))
        _odometries(self.array, xs, u if u.ndim > 1 else u[None], p if p.ndim > 1 else p[None], out)
        return out

    def accelerations(self, xs: Array, u: Array, p: Array) -> Array:
        """Return its acceleration under the model's equations, in its own axes, shape (n, 6).

        The linear part [m/s²] comes first, and does not include gravity.
        """
        out = np.empty((len(xs), 6))
        _accelerations(self.array, xs, np.atleast_2d(u), np.atleast_2d(p), out)
        return out

    def pose(self, x: Array) -> Array:
        """Return its position [m] and quaternion in one state, shape (7,)."""
        return self.odometries(np.array([x]), np.zeros(self.model.nu), self.model.p)[0, :VELOCITY]


def _rotation_block(space: StateSpace) -> str:
    """Name the block that turns a model's body, if there is one."""
    heading, orientation = space.blocks.get("heading"), space.blocks.get("orientation")
    if heading and heading.size == 1:
        return "heading"
    return "orientation" if orientation and orientation.kind == ROTATION else ""


def _compose(a: Sequence[float], b: Sequence[float]) -> tuple[float, ...]:
    """Return the pose b, which is given in the frame of the pose a, in a's own parent."""
    first, second = np.array(a), np.array(b)
    q = quat(first, ORIENTATION)
    return *add(vec(first, 0), rotate(q, vec(second, 0))), *multiply(q, quat(second, ORIENTATION))


@routine
def _body_odometry(frame: Array, x: Array, u: Array, p: Array, out: Array) -> None:
    """Read the body from the state. A velocity that the state lacks comes from its derivative."""
    position, heading, turn = int(frame[_POSITION]), int(frame[_HEADING]), int(frame[_ORIENTATION])
    velocity, spin, memory = int(frame[_VELOCITY]), int(frame[_SPIN]), scratch(0.0, 1, len(x))
    slope = memory[0]
    if velocity < 0 or spin < 0:
        call(int(frame[_DERIVATIVE]), x, u, p, slope)
    for i in range(3):
        out[POSITION + i] = out[VELOCITY + i] = 0.0
        if i < frame[_DIMENSIONS]:
            out[POSITION + i] = x[position + i]
            out[VELOCITY + i] = slope[position + i] if velocity < 0 else x[velocity + i]
    q_WB, w_B = (0.0, 0.0, 0.0, 1.0), (0.0, 0.0, 0.0)
    if heading >= 0:
        q_WB, w_B = about_z(x[heading]), (0.0, 0.0, slope[heading])
    elif spin >= 0:
        q_WB, w_B = quat(x, turn), vec(x, spin)
    elif turn >= 0:
        q_WB = quat(x, turn)
        half = multiply(inverse(q_WB), quat(slope, turn))
        w_B = scale(2.0, (half[0], half[1], half[2]))
    put_quat(out, ORIENTATION, q_WB)
    put(out, VELOCITY, unrotate(q_WB, vec(out, VELOCITY)))
    put(out, SPIN, w_B)
    release(memory)


@routine
def odometry_at(frame: Array, x: Array, u: Array, p: Array, out: Array) -> None:
    """In a kernel, write the odometry of a `Frame.array` in one state to the start of `out`."""
    state = x[: int(frame[_NX])]
    if frame[_LINK_FUNCTION]:
        call(int(frame[_LINK_FUNCTION]), state, frame[_LINK:], p, out)
    else:
        _body_odometry(frame, state, u, p, out)
    if frame[_HAS_OFFSET]:
        q_WL, w_L = quat(out, ORIENTATION), vec(out, SPIN)
        p_LF, q_LF = vec(frame, _OFFSET), quat(frame, _OFFSET + 3)
        put(out, POSITION, add(vec(out, POSITION), rotate(q_WL, p_LF)))
        put_quat(out, ORIENTATION, multiply(q_WL, q_LF))
        put(out, VELOCITY, unrotate(q_LF, add(vec(out, VELOCITY), cross(w_L, p_LF))))
        put(out, SPIN, unrotate(q_LF, w_L))


@kernel
def _odometries(frame: Array, xs: Array, us: Array, ps: Array, out: Array) -> None:
    for k in range(len(xs)):
        odometry_at(frame, xs[k], us[min(k, len(us) - 1)], ps[min(k, len(ps) - 1)], out[k])


@kernel
def _accelerations(frame: Array, xs: Array, us: Array, ps: Array, out: Array) -> None:
    nx = int(frame[_NX])
    work = scratch(0.0, 5, max(nx, ODOMETRY_SIZE))
    slope, moved, before, now, after = work[0][:nx], work[1], work[2], work[3], work[4]
    for k in range(len(xs)):
        x, u, p = xs[k][:nx], us[min(k, len(us) - 1)], ps[min(k, len(ps) - 1)]
        call(int(frame[_DERIVATIVE]), x, u, p, slope)
        for step in range(3):
            for i in range(nx):
                moved[i] = x[i] + (step - 1) * _TIME_STEP * slope[i]
            odometry_at(frame, moved, u, p, work[2 + step])
        change = scale(0.5 / _TIME_STEP, sub(vec(after, VELOCITY), vec(before, VELOCITY)))
        put(out[k], 0, add(change, cross(vec(now, SPIN), vec(now, VELOCITY))))
        put(out[k], 3, scale(0.5 / _TIME_STEP, sub(vec(after, SPIN), vec(before, SPIN))))
    release(work)
