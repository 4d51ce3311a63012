"""A state and its covariance, as the signals that an estimator sends."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.jit import Array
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
from robot_dynamics.sensors.odometry import body_jacobian, body_of

JOINT_ESTIMATE = "joint_states/filtered"
_CERTAIN, _UNKNOWN = np.zeros((6, 6)), UNKNOWN_VARIANCE * np.eye(6)


def estimate_channel(model: Model, period: int, delay: int) -> Channel:
    """Return the channel of the estimate, which triggers the controllers."""
    if model.free_body:
        return Channel(ODOMETRY_ESTIMATE, Odometry, period, delay)
    return Channel(STATE_ESTIMATE, JointState, period, delay)


def true_odometry(model: Model, stamp: int, x: Array, u: Array, p: Array) -> Odometry:
    """Return the noiseless odometry of any model that has a body."""
    values = body_of(model).odometries(x[None], u, p)[0]
    return Odometry(stamp, values[:7], values[7:], _CERTAIN, _CERTAIN)


def covariance_names(model: Model) -> tuple[str, ...]:
    """Name the upper triangle of a state's covariance, row by row."""
    names = model.space.tangent_names
    return tuple(f"{a},{b}" for i, a in enumerate(names) for b in names[i:])


class StateReport:
    """Reports a model that is no free body. The state of `filtered` starts with its state."""

    def __init__(self, model: Model, filtered: Model, period: int, delay: int) -> None:
        self._model, self._filtered, self._joints = model, filtered, model.joints
        self._names = covariance_names(model)
        self._triangle = np.triu_indices(model.space.tangent_size)
        kinds = {STATE_ESTIMATE: JointState, COVARIANCE: JointState}
        kinds |= {JOINT_ESTIMATE: JointState} if model.joint_names else {}
        self.channels = tuple(Channel(name, kind, period, delay) for name, kind in kinds.items())
        if model.body:
            self.channels += (Channel(ODOMETRY_ESTIMATE, Odometry, period, delay),)

    def signals(self, stamp: int, x: Array, P: Array | None, u: Array) -> Outputs:
        """Without P nothing is known yet, and the state's message has no values."""
        model, filtered = self._model, self._filtered
        state, triangle = (EMPTY, EMPTY) if P is None else (x[: model.nx], P[self._triangle])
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
