"""Filtering a URDF robot with a fixed base, by its dynamics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.errors import InputError, within
from robot_dynamics.estimation import process
from robot_dynamics.estimation.kalman import Belief, Kalman
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.estimation.timeline import Gate, Timeline
from robot_dynamics.geometry.space import Block
from robot_dynamics.jit import Array
from robot_dynamics.models.urdf import Urdf
from robot_dynamics.models.urdf_parameters import tree_of
from robot_dynamics.multibody import actuators
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.robot import Robot
from robot_dynamics.multibody.world import World
from robot_dynamics.parts.part import Channel, Outputs
from robot_dynamics.sensors.joints import JointMeasurement, effort_stds
from robot_dynamics.sensors.reports import StateReport
from robot_dynamics.sensors.sensor import Observation
from robot_dynamics.signals import EMPTY, SECOND, JointState, by_name, finite

_STEP = 1e-3  # [s] of prediction
_WALK = 1.0  # [rad/s²/√s] of the unknown torque, as an acceleration
_WITHOUT_EFFORT = 300.0  # times that, when it has to stand for the motors too
_SURPRISE = Gate(4.5, 0)


class ArmKalman(Kalman):
    """The state is the model's, and a `disturbance`: the torque on each joint that it lacks.

    The mean goes through the plant's own kind of step, with end stops and stiction, and the
    covariance through the analytic derivatives of forward dynamics. `density` is two rows: the
    variance of one effort reading, and that of the disturbance's walk in a second.
    """

    model: Urdf

    def __init__(self, model: Urdf, period: float) -> None:
        super().__init__(model, [Block("disturbance", "N·m", model.joint_names)])
        self._period, self._n = period, len(model.joint_names)
        free, stiffened = tree_of(model.parameters), tree_of(model.parameters)
        free.dofs[:, at.EFFORT :] = np.inf  # What the motors report is already within their limits.
        self._world = World(free, _STEP)
        # More inertia by dt D makes an explicit step the implicit one, which any damping bears.
        self._damping = stiffened.dofs[:, at.DAMPING]
        stiffened.dofs[:, at.ROTOR] += period * self._damping
        self._robot, self._identity = Robot(stiffened, vectorised=False), np.eye(3 * self._n)

    def reset(self) -> None:
        self._world.drives[:, actuators.STICTION :] = 0.0

    def predict(self, belief: Belief, u: Array, density: Array, dt: float) -> Belief:
        n, (x, P) = self._n, belief
        steps = max(1, int(np.ceil(dt / self._period - 1e-6)))
        h, x, (q, v, unknown) = dt / steps, x.copy(), (np.s_[i * n : (i + 1) * n] for i in range(3))
        self._world.drives[:, actuators.FEED_FORWARD] = tau = u + x[unknown]
        for _ in range(steps):
            state = x[q], x[v], tau - self._damping * x[v]
            by_q, by_v, by_tau = self._robot.forward_dynamics_derivatives(*state)
            change = h * np.hstack((by_q, by_v - by_tau * self._damping, by_tau))
            F = self._identity.copy()
            F[v] += change
            F[q] += h * (F[v] - 0.5 * change)
            G = F[: 2 * n, unknown]
            P = F @ P @ F.T
            P[: 2 * n, : 2 * n] += (G * density[0]) @ G.T
            P[unknown, unknown] += np.diag(h * density[1])
            self._world.advance(x[: 2 * n], h)
        return Belief(x, 0.5 * (P + P.T))

    def measure(
        self, belief: Belief, observation: Observation, signal: Any, u: Array
    ) -> tuple[Belief, float, int]:
        """A knock is no outlier. If the joints are far from the prediction, that is widened."""
        posterior, surprise, size = super().measure(belief, observation, signal, u)
        if isinstance(observation, JointMeasurement) and surprise > _SURPRISE.limit(size):
            residual = observation.linearize(signal, belief.x, u)[0]
            torque = self.model.inertias[1] * residual[self._n :] / self._period
            widened = belief.P + np.diag(np.concatenate((residual, torque)) ** 2)
            return super().measure(Belief(belief.x, widened), observation, signal, u)
        return posterior, surprise, size


class ArmProcess(process.Process):
    """Predicts from the efforts in `joint_states`, however the motors are driven."""

    kalman: ArmKalman

    def __init__(
        self, model: Urdf, sensors: Sequence[Channel], estimate: Channel, settings: EkfSettings
    ) -> None:
        self._model, self.kalman = model, ArmKalman(model, min(estimate.period / SECOND, 0.01))
        space, stds = self.kalman.space, (settings.joint_position_std, settings.joint_velocity_std)
        self.observations = {"joint_states": JointMeasurement(model, space, *stds)}
        self.observations |= process.own_measurements(space, sensors)

        x = space.origin()
        with within("initial"):
            x[: model.nx] = model.state(**settings.initial)
        wide = {"joint_position": 10.0, "joint_velocity": 10.0}
        usual = wide | {"disturbance": np.minimum(0.1 * model.strengths, 1e6).tolist()}
        self.kalman.prior = Belief(
            x, np.diag(process.spread(space, usual, settings, "initial_std") ** 2)
        )
        for name in set(settings.process_noise) & set(wide):
            problem = "an arm's noise enters as 'disturbance'. Set that."
            raise InputError(problem, "process_noise", name)
        walk = process.spread(space, {}, settings, "process_noise")[model.nx :]
        if not settings.process_noise:
            walk = _WALK * np.sqrt(np.prod(model.inertias, axis=0))
        with within("joint_effort_std"):
            self.density = np.array((effort_stds(model, settings.joint_effort_std), walk)) ** 2
        self._unaided = self.density * np.array([[1.0], [_WITHOUT_EFFORT**2]])
        self._report = StateReport(model, model, estimate.period, estimate.delay)
        self.outputs = self._report.channels

    def reset(self, real_time: bool, command_timeout: float) -> None:
        self.kalman.reset()
        self._joints = JointState(0, ())

    def walks(self) -> dict[str, Array]:
        return {"disturbance": np.sqrt(self.density[1])}

    def observe(self, channel: str, signal: Any) -> None:
        if channel == "joint_states" and signal.stamp >= self._joints.stamp:
            self._joints = signal

    def extend(self, timeline: Timeline, stamp: int) -> None:
        timeline.extend(stamp, *self._input(self._joints))

    def revise(self, timeline: Timeline, signal: JointState) -> None:
        if timeline.input_at(signal.stamp) is not None:
            timeline.revise(timeline.before(signal.stamp), signal.stamp, *self._input(signal))

    def _input(self, joints: JointState) -> tuple[Array, Array]:
        """Return the efforts that led up to a sample, and the noise that goes with them."""
        efforts = by_name(joints.effort, joints.name, self._model.joint_names)
        if efforts is None or not finite(efforts):
            return np.zeros(len(self._model.joint_names)), self._unaided
        return efforts, self.density

    def report(self, stamp: int, belief: Belief | None) -> Outputs:
        x = (belief or self.kalman.prior).x
        return self._report.signals(stamp, x, belief.P if belief else None, EMPTY)
