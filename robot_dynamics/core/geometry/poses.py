"""Poses as 4×4 matrices, for use outside kernels. `T_AB` takes B's coordinates to A's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import from_angles, quat, rotate
from robot_dynamics.core.geometry.vectors import cross, vec
from robot_dynamics.core.signals import Array

_AXES = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


def pose_of(position: Array | Sequence[float], rotation: Array | Sequence[float]) -> Array:
    """Return the pose of a position and either a unit quaternion or roll, pitch and yaw."""
    values = [float(value) for value in rotation]
    q = from_angles(*values) if len(values) == 3 else (values[0], values[1], values[2], values[3])
    return _pose([rotate(q, axis) for axis in _AXES] if any(q[:3]) else _AXES, position)


def flat_pose(T: Array) -> Array:
    """Return a pose as its position and quaternion, shape (7,)."""
    R, trace = T[:3, :3], np.trace(T[:3, :3])
    # This is 4 q qᵀ. Its largest row gives q without cancellation.
    outer = np.empty((4, 4))
    outer[:3, :3] = R + R.T + (1.0 - trace) * np.eye(3)
    outer[3] = outer[:, 3] = R[2, 1] - R[1, 2], R[0, 2] - R[2, 0], R[1, 0] - R[0, 1], 1.0 + trace
    row = outer[np.argmax(outer.diagonal())]
    return np.array((*T[:3, 3], *quat(row / np.linalg.norm(row), 0)))


def along(direction: Array) -> Array:
    """Return a rotation that takes z to this unit vector, and x and y to the axes that follow it.

    So z, x and y give the frames (x, y, z), (y, z, x) and (z, x, y), without rounding.
    """
    x = np.array(_AXES[(int(np.abs(direction).argmax()) + 1) % 3])
    x -= (x @ direction) * direction
    x /= math.sqrt(x @ x)
    return _pose((x, cross(vec(direction, 0), vec(x, 0)), direction), (0.0, 0.0, 0.0))


def _pose(axes: Sequence[Any], position: Any) -> Array:
    x, y, z = axes
    rows = [(x[i], y[i], z[i], position[i]) for i in range(3)]
    return np.array((*rows, (0.0, 0.0, 0.0, 1.0)))
