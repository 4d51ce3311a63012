"""What a sensor reads: the states of one or many copies of a robot."""

from __future__ import annotations

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.jit import Array
from robot_dynamics.models.frames import Frame
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.true_world import TrueWorld


class NoWorldError(InputError):
    """A sensor has asked for the true world where there is none, as in a filter."""


class States:
    """The plant's true state, a batch's copies, or a filter's hypotheses; a row for each.

    The model is the one that these states belong to, which may differ from the sensor's own.
    """

    def __init__(
        self, model: Model, x: Array, u: Array, p: Array, world: TrueWorld | None = None
    ) -> None:
        self.model, self.x, self.u, self.p, self._world = model, x, u, p, world

    @property
    def world(self) -> TrueWorld:
        """What surrounds the robot. Only the plant and batches have that."""
        if self._world is None:
            raise NoWorldError(
                "a sensor reads the true world in some states only, and a filter has none. Give"
                " its class `reads_world = True`."
            )
        return self._world

    def __getitem__(self, block: str) -> Array:
        """Return a copy of one block of each state, shape (n, its size)."""
        slices = self.model.space.slices
        if not isinstance(block, str):
            raise InputError(
                "states takes the name of a block, and no other index. Write"
                f" states[NAME][:, 0], for example. {choices('', slices)}"
            )
        if block not in slices:
            raise InputError(f"unknown state '{block}'. {choices(block, slices)}")
        return self.x[:, slices[block]].copy()

    def odometry(self, frame: Frame) -> Array:
        """Return a frame's position, quaternion and own linear and angular velocity, (n, 13)."""
        return self.model.same_frame(frame).odometries(self.x, self.u, self.p)
