"""The motors' PIDs, run in the controller's node for a robot that takes only torques."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry.rotations import turn_between, wrap
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.signals import JointState
from robot_dynamics.models.model import Multibody
from robot_dynamics.multibody import layout as at
from robot_dynamics.planning.joints.joint_moves import continuous_joints

_TRANSPORT_DELAY = 2e-3  # [s] for a sample and its command to cross ROS
_DAMPING = 0.3  # share of a joint's speed that kd removes within the loop's delay


class JointErrors:
    """Position errors that keep count of whole turns, even if an encoder wraps.

    A continuous joint's first error is taken the short way, and later ones follow on from it.
    """

    def __init__(self, model: Multibody) -> None:
        self._continuous = np.flatnonzero(continuous_joints(model))
        self._last, self._balls = np.zeros(len(self._continuous)), model.tree.balls[:, 0].tolist()

    def between(self, wanted: Array, measured: Array) -> Array:
        """Return wanted - measured [rad or m], for all joints."""
        error = wanted - measured
        for i in self._balls:
            error[i : i + 3] = turn_between(vec(measured, i), vec(wanted, i))
        if len(self._last):
            self._last = self._last + wrap(error[self._continuous] - self._last)
            error[self._continuous] = self._last
        return error


class MotorPid:
    """Turns a command's targets and effort into one torque a motor.

    It uses `model.kp`, `kd` and `ki` where they are given. The defaults are lower than a motor's
    own, since this loop closes `delay` [s] late.
    """

    def __init__(self, model: Multibody, delay: float) -> None:
        self._model, values, tree = model, model.parameters, model.tree
        delay += _TRANSPORT_DELAY + values.command_delay + values.motor_lag
        least, most = model.inertias
        kd = tree.sizes(values.kd, _DAMPING * least / delay)
        # A leg that stands must be stiff. An arm's weight is in the feed-forward effort.
        corner = (
            0.5 / delay if model.free_body else np.minimum(0.2 / delay, kd / np.sqrt(least * most))
        )
        kp = tree.sizes(values.kp, kd * corner)
        # The integral must be slow for the most that a joint moves, which for a leg is the robot.
        carried = tree.axes[1:, at.MASS].sum() * model.free_body
        heaviest = np.maximum(most, carried * np.where(tree.slides, 1.0, 0.25 * tree.size) ** 2)
        ki = tree.sizes(values.ki, kp * np.minimum(0.2 * kd / heaviest, 0.02 / delay))
        self._kp, self._kd, self._ki = (gain[model.driven] for gain in (kp, kd, ki))
        self.reset()

    def reset(self) -> None:
        """Forget the integral."""
        self._errors, self._integral = JointErrors(self._model), np.zeros(self._model.own_inputs)
        self._t = math.inf

    def torques(self, t: float, x: Array, command: JointState) -> Array:
        """Return the efforts [N·m or N] at time t [s], within their limits, for the estimate x."""
        model = self._model
        q, v = x[model.joints.positions], x[model.joints.velocities][model.driven]
        demand, growth = command.effort.copy(), np.zeros(model.own_inputs)
        if len(command.position):
            wanted = q.copy()
            wanted[model.driven] = command.position
            error = self._errors.between(wanted, q)[model.driven]
            speed = command.velocity if len(command.velocity) else 0.0
            demand += self._kp * error + self._kd * (speed - v)
            growth = self._ki * error
        elif len(command.velocity):
            demand += self._kd * (command.velocity - v)
            growth = self._ki * self._kd / np.maximum(self._kp, 1e-12) * (command.velocity - v)
        else:
            self._integral[:] = 0.0
        demand += self._integral
        limited: Array = np.clip(demand, *model.input_limits[:, : model.own_inputs])
        winds_up = (limited != demand) & (growth * demand > 0.0)
        self._integral += max(t - self._t, 0.0) * growth * ~winds_up
        self._t = t
        return limited
