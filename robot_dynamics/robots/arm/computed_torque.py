"""Computed-torque control of an arm."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.control.controller import ControllerSettings
from robot_dynamics.control.jitter import JitterLimiter
from robot_dynamics.control.motor_pid import JointErrors
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import SECOND, Mask
from robot_dynamics.models.model import Model
from robot_dynamics.multibody import layout as at
from robot_dynamics.references.reference import Reference
from robot_dynamics.robots.articulated.controllers import JointController

_BANDWIDTH = 25.0  # [rad/s]
_CRUISE_SPEED = 2.0  # [rad/s] at most, toward a reference that is far away


class ComputedTorqueSettings(ControllerSettings):
    """Inverse dynamics with PID feedback, for a URDF robot with a fixed base.

    Each joint's error then behaves as a third-order system with three equal poles.
    """

    bandwidth: float | None = setting(
        None,
        "frequency of the closed-loop poles; default: 25 rad/s, or less if delays or noise"
        " require it",
        "rad/s",
        live=True,
        gt=0,
        le=1e4,
    )


class ComputedTorque(JointController):
    """τ = M(q) (q''* + PID) + C(q, q') q' + g(q) + friction, sent as efforts alone."""

    Settings = ComputedTorqueSettings

    def __init__(
        self, settings: Any, model: Model, reference: Reference, estimate: Channel
    ) -> None:
        super().__init__(settings, model, reference, estimate)
        if self.model.own_inputs < self.model.tree.nv:
            problem = "this needs a fixed base, and a motor on every joint. Use 'joint_targets'."
            raise InputError(problem, "type")
        if self.model.tree.closures:
            raise InputError("this is for a robot without loops. Use 'joint_targets'.", "type")
        values, dofs = self.model.parameters, self.model.tree.dofs
        self._lag = 0.5 * self.period / SECOND + values.motor_lag
        self._damping = dofs[:, at.DAMPING]
        self._limits = self.model.input_limits[:, : len(dofs)]
        self._cruise = np.minimum(0.7 * dofs[:, at.SPEED], _CRUISE_SPEED)

    def reset(self) -> None:
        super().reset()
        self._integral, self._t = np.zeros(self.model.own_inputs), 0.0
        self._jitter = JitterLimiter(self.model.input_sizes[: len(self._damping)])
        self._errors = JointErrors(self.model)

    def command(self, t: float, x: Array) -> Array:
        model, n = self.model, self.model.own_inputs
        late = self._loop_delay + self._lag
        pole = self.settings.bandwidth or self._jitter.share * min(_BANDWIDTH, 0.15 / late)
        q, v, a = self.joint_targets(t, x, late)
        error = np.concatenate((self._errors.between(q, x[:n]), v - x[n : 2 * n]))
        # The torque is for the state in which it will act.
        v, x = v + late * a, x[: 2 * n] + late * np.concatenate((x[n : 2 * n], a))
        closing = np.clip(pole * error[:n], -self._cruise, self._cruise)
        a = a + 3.0 * pole * (error[n:] + closing) + self._integral
        # Friction goes by the wanted speed. Cancelling the measured one would undo its damping.
        v = v + closing
        tau = model.robot.inverse_dynamics(x[:n], x[n:], a) + self._damping * v
        tau += model.dry_friction(v) - model.tree.spring_efforts(x[:n])
        limited = np.clip(tau, *self._limits)
        if (saturated := limited != tau).any():
            limited, saturated = self._within_limits(x[:n], tau, saturated)
        near = closing == pole * error[:n]  # Further out it cruises, and has nothing to integrate.
        self._integral += (t - self._t) * pole**2 * closing * (near & ~saturated)
        self._t = t
        self._jitter.update(t, limited)
        return limited

    def _within_limits(self, q: Array, tau: Array, saturated: Mask) -> tuple[Array, Mask]:
        """Let the joints whose motors saturate lag behind, and keep the others on course."""
        M, (low, high) = self.model.robot.mass_matrix(q), self._limits
        limited = tau
        while True:
            lack = np.clip(limited, low, high)[saturated] - tau[saturated]
            limited = tau + M[:, saturated] @ np.linalg.solve(M[np.ix_(saturated, saturated)], lack)
            more = ~saturated & ((limited < low) | (limited > high))
            if not more.any():
                return np.clip(limited, low, high), saturated
            saturated = saturated | more
