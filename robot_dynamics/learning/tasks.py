"""What an environment asks for: its target, its reward, and when an episode is over."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.rotations import quat, unrotate
from robot_dynamics.core.geometry.space import minus
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.jit import Array, Indices, kernel
from robot_dynamics.core.lanes import cosine_sine, release, scratch, table
from robot_dynamics.core.noise import draw
from robot_dynamics.core.signals import Mask, nanoseconds
from robot_dynamics.learning.state import Blocks
from robot_dynamics.planning.optimal.lqr import state_weights
from robot_dynamics.plant.failures.detector import tilt_cosine
from robot_dynamics.plant.supervisor import sample_ticks
from robot_dynamics.plant.swept.sweep import FLOOR
from robot_dynamics.scenario.stack import Robot
from robot_dynamics.simulation.batch.batch import Batch
from robot_dynamics.world.heights import heights_under

_ACTION_COST = 0.01  # The weight of an action's square.


@kernel
def _tracking_rewards(
    layout: Indices, weights: Array, xs: Array, targets: Array, actions: Array, out: Array
) -> None:
    work = scratch(0.0, 2, xs.shape[1])
    wanted, errors = work[0], work[1]
    for n in range(len(out)):
        for i in range(len(wanted)):
            wanted[i] = xs[n, i] if math.isnan(targets[n, i]) else targets[n, i]
        minus(layout, xs[n], wanted, errors)
        cost = 0.0
        for i in range(len(weights)):
            cost += weights[i] * errors[i] * errors[i]
        for i in range(actions.shape[1]):
            cost += _ACTION_COST * actions[n, i] * actions[n, i]
        out[n] = 1.0 / (1.0 + cost)
    release(work)


@kernel
def _swing_up_rewards(states: Array, rail: float, out: Array) -> None:
    xs = table(states, 0, len(out), 4)  # With a constant width, the loop vectorises.
    for n in range(len(out)):
        cart, pole, spin = xs[n, 0], xs[n, 1], xs[n, 3]
        centred = 1.0 - 0.5 / (rail * rail) * cart * cart
        out[n] = (0.55 - 0.45 * cosine_sine(pole)[0]) * centred / (1.0 + 0.04 * spin * spin)


class Task:
    """Follow the scenario's reference. A target that moves is part of the observation."""

    follows_reference = True
    names: Sequence[str]  # The coordinates of the target that can be observed.
    moving: Indices  # Which of those are observed by default.

    def __init__(self, robot: Robot, batch: Batch, dt: float, steps: int) -> None:
        """An episode has up to `steps` steps of dt [s]."""
        self.model, self.batch, self._ticks = batch.model, batch, round(dt / batch.dt)
        self._family, self._ground = robot.family, robot.plant.physics.ground
        self._is_swept = robot.plant.physics.is_swept and bool(robot.model.collision_shapes)
        if not self.follows_reference:
            return
        self._stride = sample_ticks(robot.scenario.plant.rate, self._ticks)
        each = self._ticks // self._stride  # Failures are looked for this often in a step.
        self._setpoints = _setpoints(robot, dt / each, steps * each)
        self._table = np.ascontiguousarray(self._setpoints[::each, :-4])
        given = np.flatnonzero(~np.isnan(self._table).all(axis=0))
        self.names = [self.model.space.names[i] for i in given]
        self._observable = np.nan_to_num(self._table[:, given])
        self.moving = np.flatnonzero(np.ptp(self._observable, axis=0) > 1e-9)
        physics, self._terrain = robot.plant.physics, None
        if robot.family.walks and physics.terrain:
            level = physics.supports.is_bare and not physics.terrain.slope
            self._terrain = None if level else physics.supports.array
        self._given = given
        self._weights = state_weights(self.model, {})
        self._still = self.model.space.split(np.broadcast_to(self._table[0], batch.x.shape))
        self._wanted = np.tile(self._setpoints[0], (len(batch), 1))

    def start(self, rows: Indices) -> None:
        """These copies begin an episode."""

    def observed(self, rows: Any) -> Array:
        """Return the values of `names`."""
        if self._terrain is None:
            return self._now(self._observable, rows)
        return np.nan_to_num(self._on_terrain(self._now(self._table))[rows][:, self._given])

    def target(self) -> Blocks:
        """Return what each copy should do now. What is left open is NaN."""
        if self._terrain is None and not len(self.moving):
            return self._still
        return self.model.space.split(self._on_terrain(self._now(self._table)))

    def wanted(self) -> Array:
        """Return each copy's row of the reference's setpoint."""
        if len(self._setpoints) > 1:
            samples = self.batch.copies.ticks // self._stride
            self._setpoints.take(samples, axis=0, mode="clip", out=self._wanted)
        return self._wanted if self._terrain is None else self._on_terrain(self._wanted.copy())

    def reward(self, state: Blocks, action: Array, target: Blocks) -> Array:
        """It is 1 on the target, and falls with the cost that LQR and MPC have by default."""
        x, rewards = np.ascontiguousarray(self.batch.x), np.empty(len(self.batch))
        wanted = np.concatenate(list(target.values()), axis=1, out=np.empty_like(x))
        _tracking_rewards(self.model.space.layout, self._weights, x, wanted, action, rewards)
        return rewards

    def terminated(self, state: Blocks, action: Array, target: Blocks) -> Mask:
        """Tell which copies are where a run would stop, such as at the end of a cart's rail."""
        floors = self.batch.copies.hits()[0][:, FLOOR] if self._is_swept else self._ground
        return self._family.terminal(self.batch.x, floors)

    def _on_terrain(self, targets: Array) -> Array:
        """Raise each copy's target from level ground to the terrain under the copy, in place."""
        if self._terrain is not None:
            targets[:, 2] += heights_under(self._terrain, self.batch.x[:, :3]) - self._ground
        return targets

    def _now(self, table: Array, rows: Any = slice(None)) -> Array:
        steps = self.batch.copies.ticks[rows] // self._ticks
        return table[np.minimum(steps, len(table) - 1)]


class SwingUp(Task):
    """The reward is the pole's height, from 0.1 to 1, cut by its spin and the cart's offset."""

    def __init__(self, robot: Robot, batch: Batch, dt: float, steps: int) -> None:
        if batch.model.joint_names != ("cart", "pole") or batch.copies.state.shape[1] != 4:
            raise InputError("this task is for the model 'cart_pole'. Use rd.make_env.", "model")
        super().__init__(robot, batch, dt, steps)

    def reward(self, state: Blocks, action: Array, target: Blocks) -> Array:
        rail, rewards = self.model.parameters.rail or 2.4, np.empty(len(self.batch))
        _swing_up_rewards(self.batch.x, rail, rewards)
        return rewards


class Hover(Task):
    """An episode also ends on the ground, or 2 m from the target."""

    def terminated(self, state: Blocks, action: Array, target: Blocks) -> Mask:
        far = np.linalg.norm(state["position"] - target["position"], axis=1) > 2.0
        return np.asarray(far | (state["position"][:, 2] <= self._ground))


class Walk(Task):
    """Each episode has a `command` of its own: forward, left [m/s] and yaw rate [rad/s]."""

    follows_reference = False
    _MAX_COMMAND = (1.0, 0.5, 1.0)

    def __init__(self, robot: Robot, batch: Batch, dt: float, steps: int) -> None:
        super().__init__(robot, batch, dt, steps)
        self.names, self._commands = ("forward", "left", "yaw_rate"), np.zeros((len(batch), 3))
        self.moving = np.arange(3)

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


# The arguments of each environment in Gymnasium's registry.
REGISTERED: dict[str, dict[str, Any]] = {
    "CartPoleSwingUp-v0": {
        "scenario": "cart_pole_swingup",
        "task": SwingUp,
        "usual": {
            "duration": 8,
            "plant.initial_std": {"joint_position": 0.1, "joint_velocity": 0.1},
        },
    },
    "QuadrotorHover-v0": {
        "scenario": "quadrotor_hover",
        "task": Hover,
        "usual": {
            "duration": 8,
            "initial.position": [0, 0, 1.5],
            "plant.initial_std": {"position": 0.25, "orientation": 0.15, "velocity": 0.3},
        },
    },
    "QuadrupedVelocity-v0": {
        "scenario": "quadruped_trot",
        "task": Walk,
        "usual": {
            "duration": 20,
            "model.posture": "standing",
            "plant.initial_std": {"joint_velocity": 0.3},
        },
    },
}


def _setpoints(robot: Robot, dt: float, steps: int) -> Array:
    """Return the reference's setpoint at each step, for a robot that has always been on it."""
    model, reference, x = robot.model, robot.reference, robot.plant.physics.start.copy()
    reference.reset()
    if reference.goal and reference.goal[0].shape == x.shape:
        return np.append(reference.goal[0], np.full(4, np.nan))[None]
    rows, setpoint = np.empty((steps + 1, model.nx + 4)), reference.make_setpoint()
    for k, row in enumerate(rows):
        row[:] = setpoint.at(nanoseconds(k * dt), x, model.p)
        x = np.where(np.isnan(row[:-4]), x, row[:-4])
    return rows
