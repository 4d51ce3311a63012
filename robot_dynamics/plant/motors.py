"""Commanding the motors of a multibody plant: their targets, and what they do without any."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.actuators.motor import FEED_FORWARD, KI, POSITION, VELOCITY
from robot_dynamics.core.jit import Array, Indices, kernel
from robot_dynamics.models.model import Multibody
from robot_dynamics.multibody import layout as at

_BRAKE_DAMPING = 0.6  # [m/s] for each kg and m of robot, which lets it down at about 1 rad/s
_BRAKE_SATURATION_SPEED = 8.0  # [rad/s] from which a brake may reach the motor's effort limit


@kernel
def command(targets: Array, driven: Indices, drives: Array, u: Array) -> None:
    """Give each motor its column of the flattened `Port.targets`, unless that leaves it out."""
    n = len(driven)
    for i in range(n):
        drive, effort = drives[driven[i]], targets[FEED_FORWARD * n + i]
        position, velocity = targets[POSITION * n + i], targets[VELOCITY * n + i]
        if math.isnan(effort):
            continue
        if math.isnan(position) != math.isnan(drive[POSITION]):
            drive[motor.INTEGRAL] = 0.0  # It was the integral of another error.
        drive[POSITION], drive[VELOCITY] = position, velocity
        drive[FEED_FORWARD], drive[motor.BRAKE], u[i] = effort, 0.0, effort


def time_out(model: Multibody, drives: Array, x: Array, efforts: Array, limp: bool) -> None:
    """Let the motors give these efforts, and unless they go `limp`, do what `on_timeout` says."""
    usual = model.parameters.on_timeout or ("damp" if model.free_body else "hold")
    mode, tree = "limp" if limp else usual, model.tree
    for i, effort in zip(model.driven, efforts, strict=True):
        drive = drives[i]
        if mode == "hold":  # The integral takes over the load, so that nothing sags.
            if math.isnan(drive[POSITION]):
                drive[POSITION] = x[model.joints.positions][i]
            drive[motor.INTEGRAL] += drive[FEED_FORWARD] if drive[KI] else 0.0
        else:
            drive[POSITION], drive[motor.INTEGRAL] = math.nan, 0.0
        drive[FEED_FORWARD], drive[VELOCITY] = effort, 0.0 if mode == "hold" else math.nan
    if mode == "damp":
        levers = np.where(tree.slides, 1.0 / tree.size, tree.size)
        enough = _BRAKE_DAMPING * tree.axes[1:, at.MASS].sum() * levers
        brakes = np.minimum(enough, model.robot.effort_limits / _BRAKE_SATURATION_SPEED)
        drives[model.driven, motor.BRAKE] = brakes[model.driven]
