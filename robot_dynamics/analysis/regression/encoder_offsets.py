"""Find the offsets of encoders that were zeroed while friction held a hanging robot.

Such a zero is off by another angle in each recording. To the efforts that looks just like a centre
of mass beside the link's line, which a fit would otherwise write into the URDF.
"""

from __future__ import annotations

import numpy as np

from robot_dynamics.analysis.regression.joint_log import JointLog
from robot_dynamics.analysis.regression.regressor import Regressor
from robot_dynamics.core.signals import Array

_AT_ZERO = 2e-3  # [rad] beyond the noise, which is a few counts of an encoder
_BALANCED = 1e-3  # [rad] from zero, within which the URDF must have its rest
_BREAKAWAY = 1.5  # Stiction over sliding friction, at most.
_STEP = 1e-4  # [rad]


def starts_hanging(regressor: Regressor, log: JointLog) -> bool:
    """Tell whether a log starts at zero, and the URDF hangs at rest there."""
    if not (np.abs(log.position[0]) <= _AT_ZERO + 3.0 * log.noise).all():
        return False
    rest = _equilibrium(regressor, regressor.nominal)[0]
    return bool(np.abs(rest).max() < _BALANCED)


def true_zero(regressor: Regressor, theta: Array) -> Array | None:
    """Return where these parameters hang at rest, if friction could have held them at zero."""
    rest, load = _equilibrium(regressor, theta)
    held = (np.abs(load) <= _BREAKAWAY * theta[-len(load) :]).all()
    return rest if held and np.isfinite(rest).all() else None


def _equilibrium(regressor: Regressor, theta: Array) -> tuple[Array, Array]:
    """Return the stable rest near zero, infinite if there is none, and the load at zero."""
    joints = regressor.tree.nv
    q = _STEP * np.eye(joints, joints + 1, 1)
    loads = theta @ regressor(q, 0.0 * q, 0.0 * q, 0.0 * q)
    stiffness = (loads[:, 1:] - loads[:, :1]) / _STEP
    moments = np.linalg.eigvalsh(stiffness)
    if moments[0] <= 1e-3 * abs(moments[-1]):
        return np.full(joints, np.inf), loads[:, 0]
    return np.asarray(-np.linalg.solve(stiffness, loads[:, 0]), np.float64), loads[:, 0]
