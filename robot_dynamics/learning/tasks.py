"""What an environment asks for: its target, its reward, and when an episode is over."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import quat, unrotate
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.noise import draw
from robot_dynamics.core.signals import Mask, nanoseconds
from robot_dynamics.planning.optimal.lqr import state_weights
from robot_dynamics.plant.failures.detector import tilt_cosine
from robot_dynamics.plant.supervisor import sample_ticks
from robot_dynamics.scenario.stack import Robot
from robot_dynamics.simulation.batch.batch import Batch

Blocks = dict[str, Array]  # Arrays by name, with a row for each copy.
_ACTION_COST = 0.01  # The weight of an action's square.


class Task:
    """Follow the scenario's reference. A target that moves is part of the observation."""

    follows_reference = True

    def __init__(self, robot: Robot, batch: Batch, dt: float, steps: int) -> None:
        """An episode has up to `steps` steps of dt [s]."""
        self.model, self.batch, self._ticks = batch.model, batch, round(dt / batch.dt)
        self._family, self._ground = robot.family, robot.plant.physics.ground
        if not self.follows_reference:
            return
        self._stride = sample_ticks(robot.scenario.plant.rate, self._ticks)
        each = self._ticks // self._stride  # Failures are looked for this often in a step.
        self._setpoints = _setpoints(robot, dt / each, steps * each)
        self._table = np.ascontiguousarray(self._setpoints[::each, :-4])
        self._moving = np.flatnonzero(np.ptp(np.nan_to_num(self._table), axis=0) > 1e-9)
        self.names: Sequence[str] = [self.model.space.names[i] for i in self._moving]
        self._weights = state_weights(self.model, {})
        self._still = self.model.space.split(np.broadcast_to(self._table[0], batch.x.shape))

    def start(self, rows: Indices) -> None:
        """These copies begin an episode."""

    def observed(self, rows: Any) -> Array:
        """Return the values of `names`."""
        return self._now(rows)[:, self._moving]

    def target(self) -> Blocks:
        """Return what each copy should do now. What is left open is NaN."""
        return self.model.space.split(self._now(slice(None))) if len(self._moving) else self._still

    def wanted(self) -> Array:
        """Return each copy's row of `Reference.setpoint`."""
        samples = self.batch.copies.ticks // self._stride
        return self._setpoints.take(samples, axis=0, mode="clip")

    def reward(self, state: Blocks, action: Array, target: Blocks) -> Array:
        """It is 1 on the target, and falls with the cost that LQR and MPC have by default."""
        x, wanted = self.batch.x, np.hstack(list(target.values()))
        errors = self.model.space.minus(x, np.where(np.isnan(wanted), x, wanted))
        cost = (self._weights * errors**2).sum(axis=1) + _ACTION_COST * (action**2).sum(axis=1)
        return np.asarray(1.0 / (1.0 + cost))

    def terminated(self, state: Blocks, action: Array, target: Blocks) -> Mask:
        """Tell which copies are where a run would stop, such as at the end of a cart's rail."""
        return self._family.terminal(self.batch.x, self._ground)

    def _now(self, rows: Any) -> Array:
        steps = self.batch.copies.ticks[rows] // self._ticks
        return self._table[np.minimum(steps, len(self._table) - 1)]


class SwingUp(Task):
    """The reward is the pole's height, from 0.1 to 1, cut by its spin and the cart's offset."""

    def reward(self, state: Blocks, action: Array, target: Blocks) -> Array:
        cart, pole = (state["joint_position"][:, i].astype(np.float32) for i in range(2))
        spin = state["joint_velocity"][:, 1].astype(np.float32)
        rail = self.model.parameters.rail or 2.4
        centred = 1.0 - 0.5 / rail**2 * cart * cart
        return (0.55 - 0.45 * np.cos(pole)) * centred / (1.0 + 0.04 * spin * spin)


class Hover(Task):
    """An episode also ends on the ground, or 2 m from the target."""

    def terminated(self, state: Blocks, action: Array, target: Blocks) -> Mask:
        far = np.linalg.norm(state["position"] - target["position"], axis=1) > 2.0
        return np.asarray(far | (state["position"][:, 2] <= 0.0))


class Walk(Task):
    """Each episode has a `command` of its own: forward, left [m/s] and yaw rate [rad/s]."""

    follows_reference = False
    _MAX_COMMAND = (1.0, 0.5, 1.0)

    def __init__(self, robot: Robot, batch: Batch, dt: float, steps: int) -> None:
        super().__init__(robot, batch, dt, steps)
        self.names, self._commands = ("forward", "left", "yaw_rate"), np.zeros((len(batch), 3))

    def start(self, rows: Indices) -> None:
        copies = self.batch.copies
        shares = draw(copies.keys[rows], "command", copies.ticks[rows], 3, uniform=True)
        self._commands[rows] = (2.0 * shares - 1.0) * self._MAX_COMMAND

    def observed(self, rows: Any) -> Array:
        return self._commands[rows]

    def target(self) -> Blocks:
        return {"command": self._commands}

    def reward(self, state: Blocks, action: Array, target: Blocks) -> Array:
        forward, left, _ = unrotate(quat(state["orientation"].T, 0), vec(state["velocity"].T, 0))
        speeds = np.column_stack((forward, left, state["angular_velocity"][:, 2]))
        misses = (speeds - target["command"]) ** 2
        tracking = np.exp(-4.0 * (misses[:, 0] + misses[:, 1])) + 0.5 * np.exp(-4.0 * misses[:, 2])
        cost = _ACTION_COST * (action**2).mean(axis=1)
        return np.asarray(tracking * tilt_cosine(self.batch.x) - cost)


def _setpoints(robot: Robot, dt: float, steps: int) -> Array:
    """Return the reference's `setpoint` at each step, for a robot that has always been on it."""
    model, reference, x = robot.model, robot.reference, robot.plant.physics.start.copy()
    reference.reset()
    if reference.goal and reference.goal[0].shape == x.shape:
        return np.append(reference.goal[0], np.full(4, np.nan))[None]
    rows = np.empty((steps + 1, model.nx + 4))
    for k, row in enumerate(rows):
        row[:] = reference.setpoint(nanoseconds(k * dt), x, model.p)[0]
        x = np.where(np.isnan(row[:-4]), x, row[:-4])
    return rows
