"""The pose and twist of any model that has a `position`, a `heading` or an `orientation`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from robot_dynamics.core.geometry.rotations import about_z, put_quat, quat, unrotate
from robot_dynamics.core.geometry.space import ROTATION
from robot_dynamics.core.geometry.vectors import put, vec
from robot_dynamics.core.jit import Array, Indices, call, kernel
from robot_dynamics.models.discrete import DERIVATIVE
from robot_dynamics.models.dynamics import Dynamics

_POSITION, _DIMENSIONS, _HEADING, _ORIENTATION, _SPIN = range(5)


@kernel
def odometries_at(
    functions: Indices, where: Indices, xs: Array, u: Array, p: Array, slope: Array, out: Array
) -> None:
    """The kernel of `Body.odometries`. `slope` is scratch of the model's size."""
    for k in range(len(xs)):
        x, row = xs[k], out[k]
        call(functions[DERIVATIVE], x[: len(slope)], u, p, slope)
        for i in range(3):
            present = i < where[_DIMENSIONS]
            row[i] = x[where[_POSITION] + i] if present else 0.0
            row[7 + i] = slope[where[_POSITION] + i] if present else 0.0
        q_WB, w_B = (0.0, 0.0, 0.0, 1.0), (0.0, 0.0, 0.0)
        if where[_HEADING] >= 0:
            q_WB, w_B = about_z(x[where[_HEADING]]), (0.0, 0.0, slope[where[_HEADING]])
        elif where[_ORIENTATION] >= 0:
            q_WB, w_B = quat(x, where[_ORIENTATION]), vec(x, where[_SPIN])
        put_quat(row, 3, q_WB)
        put(row, 7, unrotate(q_WB, vec(row, 7)))
        put(row, 10, w_B)


@dataclass(frozen=True)
class Body:
    """Where a model's state keeps its body. What it lacks stays at the origin, and level."""

    model: Dynamics
    where: Indices

    @classmethod
    def of(cls, model: Dynamics) -> Body | None:
        """Return the model's body, if it has one."""
        blocks, slices = model.space.blocks, model.space.slices
        where = np.array((0, 0, -1, -1, -1), dtype=np.int64)
        spins = "orientation" in blocks and "angular_velocity" in blocks
        if "position" in blocks and blocks["position"].size <= 3:
            where[:_HEADING] = slices["position"].start, blocks["position"].size
        if "heading" in blocks and blocks["heading"].size == 1:
            where[_HEADING] = slices["heading"].start
        elif spins and blocks["orientation"].kind == ROTATION:
            where[_ORIENTATION:] = slices["orientation"].start, slices["angular_velocity"].start
        body = cls(model, where)
        return body if body.dimensions or body.turns else None

    @property
    def dimensions(self) -> int:
        """How many coordinates its position has."""
        return int(self.where[_DIMENSIONS])

    @property
    def turns(self) -> bool:
        """Whether it has a heading or an orientation."""
        return bool(max(self.where[_HEADING], self.where[_ORIENTATION]) >= 0)

    def odometries(self, xs: Array, u: Array, p: Array) -> Array:
        """Return a pose (7) and a twist in the body frame (6) for each row of xs.

        The rows may go on beyond the model's state.
        """
        out, slope = np.empty((len(xs), 13)), np.empty(self.model.nx)
        odometries_at(self.model.functions, self.where, xs, u, p, slope, out)
        return out

    def pose(self, x: Array) -> Array:
        """Return the position [m] and quaternion of a state, shape (7,)."""
        return self.odometries(np.array([x]), np.zeros(self.model.nu), self.model.p)[0, :7]
