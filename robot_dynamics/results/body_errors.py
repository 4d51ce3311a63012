"""Angles and errors of a free body, for each row of a log."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry.rotations import (
    headings,
    inverse,
    multiply,
    quat,
    rotate,
    unrotate,
    wrap,
)
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.signals import Array


def estimate_errors(truth: dict[str, Array], estimate: dict[str, Array]) -> Array:
    """Return estimate ⊖ truth in the axes of odometry's covariances, shape (n, 9).

    That is position [m] and rotation [rad] in the world frame, and velocity [m/s] in the body's.
    """
    q_true, q_estimated = quat(truth["orientation"].T, 0), quat(estimate["orientation"].T, 0)
    turn = np.array(multiply(q_estimated, inverse(q_true))).T
    turn *= np.where(turn[:, 3:] < 0, -1.0, 1.0)
    rotation = 2.0 * turn[:, :3] / np.sinc(np.arccos(np.clip(turn[:, 3:], 0, 1)) / math.pi)
    v_true = unrotate(q_true, vec(truth["velocity"].T, 0))
    v_error = np.subtract(unrotate(q_estimated, vec(estimate["velocity"].T, 0)), v_true).T
    return np.hstack((estimate["position"] - truth["position"], rotation, v_error))


def heading_errors(actual: dict[str, Array], wanted: dict[str, Array]) -> Array:
    """Return the actual heading less the wanted one [rad], shape (n, 1)."""
    return wrap(headings(actual["orientation"]) - headings(wanted["orientation"]))[:, None]


def tilts(orientations: Array) -> Array:
    """Return the angle [rad] from the vertical of each quaternion in an array of shape (n, 4)."""
    x, y, z = rotate(quat(orientations.T, 0), (0.0, 0.0, 1.0))
    return np.asarray(np.arctan2(np.hypot(x, y), z))
