"""Moves from one joint position to another: how long they take, and which way a joint turns."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.core.signals import Mask
from robot_dynamics.models.model import Multibody
from robot_dynamics.multibody import layout as at
from robot_dynamics.planning.joints.joint_motion import Spline

LIMIT_SHARE = 0.5  # of the speed limits, and of the effort that gravity leaves, that we plan with
GENTLE = 1.0  # [rad/s] or [size/s]
_SHORTEST = 0.1  # [s]
_HALF_TURN = math.pi + 1e-3  # 3.1416 stands for π.


def joint_scales(model: Multibody) -> Array:
    """Return what counts as one radian for each joint [rad or m]."""
    return np.where(model.tree.slides, 0.5 * model.size, 1.0)


def travel_time(model: Multibody, distance: Array, speed: float = GENTLE) -> float:
    """Return the time [s] of a cubic move by these distances, at a peak `speed` [rad/s]."""
    limits = LIMIT_SHARE * model.tree.of_joints[:, at.SPEED]
    peaks = np.minimum(limits, speed * joint_scales(model))
    return max(1.5 * float((np.abs(distance) / peaks).max()), _SHORTEST)


def move(model: Multibody, start: Array, end: Array, speed: float = GENTLE) -> Spline:
    """Return a move from rest to rest that begins at time zero."""
    rows = np.array((start, end))
    return Spline(np.array((0.0, travel_time(model, end - start, speed))), rows, 0.0 * rows, None)


def continuous_joints(model: Multibody) -> Mask:
    """Tell which joints turn without end."""
    angles = model.space.blocks["joint_position"].angles
    return np.array([name in angles for name in model.joint_names])


def counts_turns(positions: Array) -> Mask:
    """Tell which positions lie beyond ±π. Planners wrap their angles, so these mean whole turns."""
    return np.abs(positions) > _HALF_TURN


def turns_between(model: Multibody, present: Array, wanted: Array) -> Array:
    """Return the whole turns [rad] to add to `wanted`, so that it is reached the short way."""
    gap = present - wanted
    far = continuous_joints(model) & (np.abs(gap) > _HALF_TURN)
    return np.where(far, math.tau * np.round(gap / math.tau), 0.0)
