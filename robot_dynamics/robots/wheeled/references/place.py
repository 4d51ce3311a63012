"""A state to hold, for a robot in the plane."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Health
from robot_dynamics.core.signals import SECOND, Trajectory
from robot_dynamics.models.model import Model
from robot_dynamics.models.planar import MOTION_SIZE
from robot_dynamics.references.live_inputs import read_twist
from robot_dynamics.references.states import State, StateSettings
from robot_dynamics.references.twist import cmd_vel
from robot_dynamics.robots.wheeled.references.teleop import (
    Teleop,
    TwistSettings,
    lacks_velocities,
    put_twist,
)


class PlaceSettings(StateSettings, TwistSettings):
    """Reach an equilibrium state and hold it.

    A message on `goal_pose` moves the target, and a message on `cmd_vel` takes over.
    """


class Place(State):
    """A `State` that `cmd_vel` can take over from, until the next goal."""

    Settings = PlaceSettings

    def __init__(self, settings: Any, model: Model, ground: float) -> None:
        super().__init__(settings, model, ground)
        self.inputs += (cmd_vel(settings),)
        usual = min(2.0 if model.envelope.min_radius else 1.0, model.envelope.max_acceleration)
        self._acceleration = settings.max_acceleration or usual

    def reset(self) -> None:
        super().reset()
        self._teleop: Teleop | None = None

    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        if channel != "cmd_vel":
            last = self.goal
            super().receive(channel, signal, now, health)
            self._teleop = self._teleop if self.goal is last else None
        elif (twist := read_twist(signal, now, health)) is not None:
            t, rest = now / SECOND, np.zeros(MOTION_SIZE)
            self._teleop = self._teleop or Teleop(
                self.model, self.settings, self._acceleration, t, rest
            )
            self._teleop.receive(twist, t)

    def settled(self, t: float) -> bool:
        return self._teleop is None

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        if self._teleop:
            return self._teleop.horizon(t, x, p, dt, steps)
        return super().horizon(t, x, p, dt, steps)

    def report(self, now: int, x: Array, p: Array) -> Trajectory:
        point = super().report(now, x, p)
        if lacks_velocities(self.model):
            at_rest, teleop = np.zeros(MOTION_SIZE), self._teleop
            row = teleop.sample(now / SECOND, x, 0.0, 0)[0] if teleop else at_rest
            put_twist(point, row, self.model)
        return point
