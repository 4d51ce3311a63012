"""A state and its covariance, as the signals that an estimator sends."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.parts.part import (
    COVARIANCE,
    ODOMETRY_ESTIMATE,
    STATE_ESTIMATE,
    Channel,
    Outputs,
)
from robot_dynamics.core.signals import EMPTY, UNKNOWN_VARIANCE, JointState, Odometry
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.joints import exact_joints
from robot_dynamics.sensors.odometry import body_jacobian

JOINT_ESTIMATE = "joint_states/filtered"
MAX_DENSE_JOINTS = 32  # The whole covariance gives a better estimate, but its cost is cubic.
JOINT_TRIANGLE = np.triu_indices(2)  # of a joint's position and speed
_UNKNOWN = UNKNOWN_VARIANCE * np.eye(6)


def estimate_channel(model: Model, period: int, delay: int) -> Channel:
    """Return the channel of the estimate, which triggers the controllers."""
    if model.free_body:
        return Channel(ODOMETRY_ESTIMATE, Odometry, period, delay)
    return Channel(STATE_ESTIMATE, JointState, period, delay)


def many_jointed(model: Model) -> bool:
    """Tell whether a state is only joints, and so many that its covariance is given by joint."""
    joints = len(model.joint_names)
    return bool(model.multibody) and joints > MAX_DENSE_JOINTS and model.nx == 2 * joints


def covariance_entries(model: Model) -> tuple[Indices, Indices]:
    """Return the row and the column of each entry of a state's covariance that is reported.

    They are its upper triangle, row by row; with many joints, that of each joint's 2×2 block.
    """
    if not many_jointed(model):
        rows, columns = np.triu_indices(model.space.tangent_size)
        return rows, columns
    blocks = np.arange(model.nx).reshape(2, -1).T
    return blocks[:, JOINT_TRIANGLE[0]].ravel(), blocks[:, JOINT_TRIANGLE[1]].ravel()


def covariance_names(model: Model) -> tuple[str, ...]:
    """Name the `covariance_entries`."""
    names = model.space.tangent_names
    return tuple(f"{names[i]},{names[j]}" for i, j in zip(*covariance_entries(model), strict=True))


class StateReport:
    """Reports a model that is no free body. The state of `filtered` starts with its state."""

    def __init__(self, model: Model, filtered: Model, period: int, delay: int) -> None:
        self._model, self._filtered, self._joints = model, filtered, model.joints
        self._names = covariance_names(model)
        self._triangle = covariance_entries(model)
        kinds = {STATE_ESTIMATE: JointState, COVARIANCE: JointState}
        kinds |= {JOINT_ESTIMATE: JointState} if model.joint_names else {}
        self.channels = tuple(Channel(name, kind, period, delay) for name, kind in kinds.items())
        if model.body:
            self.channels += (Channel(ODOMETRY_ESTIMATE, Odometry, period, delay),)

    def signals(self, stamp: int, x: Array, P: Array | None, u: Array) -> Outputs:
        """P is a matrix, or a block for each of many joints.

        Without P nothing is known yet, and the state's message has no values.
        """
        model, filtered, state, triangle = self._model, self._filtered, EMPTY, EMPTY
        if P is not None:
            state = x[: model.nx]
            triangle = P[self._triangle] if P.ndim == 2 else P[(..., *JOINT_TRIANGLE)].ravel()
        outputs: Outputs = [
            (STATE_ESTIMATE, JointState(stamp, model.space.names, state, EMPTY, EMPTY)),
            (COVARIANCE, JointState(stamp, self._names, triangle, EMPTY, EMPTY)),
        ]
        if model.joint_names:
            outputs.append((JOINT_ESTIMATE, exact_joints(self._joints, stamp, x)))
        if model.body:
            values, J = body_jacobian(filtered, x[: filtered.nx], u)
            n, covariances = J.shape[1], (_UNKNOWN, _UNKNOWN)
            if P is not None:
                C = J.dot(P[:n, :n]).dot(J.T)
                covariances = C[:6, :6], C[6:, 6:]
            odometry = Odometry(stamp, values[:7], values[7:], *covariances)
            outputs.append((ODOMETRY_ESTIMATE, odometry))
        return outputs
