"""The record through which the plant evaluates a reference at each of its samples."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.signals import EMPTY, Trajectory
from robot_dynamics.models.model import Model

FRAME = ("base_link",)


class Setpoint(Record):
    """What a robot in state `x`, with parameters `p`, is scored against.

    `row` has the wanted state, with NaN for what is left open. The body's wanted velocity [m/s] in
    the world frame and its turn rate [rad/s] follow. A subclass writes `evaluate`.
    """

    x: Array
    p: Array
    row: Array  # (nx + 4,)
    pose: Array  # (7,) The body's, as it is reported. These three are empty without a body.
    twist: Array  # (6,) in the world frame
    acceleration: Array  # (6,) in the world frame, or empty
    point: Array  # Those three, side by side.
    _pose_only: bool

    def __init__(self, model: Model, pose_only: bool, accelerates: bool = False) -> None:
        self.x, self.p, self.row = model.space.origin(), model.p, np.full(model.nx + 4, np.nan)
        self.point = point = np.zeros((13 + 6 * accelerates) * bool(model.body))
        self.pose, self.twist, self.acceleration = point[:7], point[7:13], point[13:]
        self._pose_only = pose_only

    def fit(self, nx: int) -> None:
        """Make room for a robot's state, of which the reference's model may be a reduction."""
        if nx != len(self.x):
            self.x, self.row = np.zeros(nx), np.full(nx + 4, np.nan)

    def evaluate(self, now: int) -> None:
        """Write `pose`, `twist` and `acceleration`, and unless `pose_only` the state in `row`."""
        raise NotImplementedError

    @method
    def update(self, now: int) -> None:
        """Bring `row` and `point` to this time [ns]."""
        self.evaluate(now)
        row, point = self.row, self.point
        if len(point):
            for i in range(3):
                row[len(row) - 4 + i] = point[7 + i]
            row[len(row) - 1] = point[12]
            for i in range(13 if self._pose_only else 0):
                row[i] = point[i]

    def at(self, now: int, x: Array, p: Array) -> Array:
        """Update it for this state and these parameters, and return `row`."""
        self.fit(len(x))
        self.x[:] = x
        if p is not self.p:
            self.p = p
        self.update(now)
        return self.row

    def report(self, now: int) -> Trajectory:
        """Return a copy of `point`, as the one point of a trajectory."""
        point = self.point.copy()[None, None]
        accelerations = point[..., 13:] if len(self.acceleration) else EMPTY
        return Trajectory(now, FRAME, (0,), point[..., :7], point[..., 7:13], accelerations)
