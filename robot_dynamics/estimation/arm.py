"""Filtering a URDF robot with a fixed base, by its dynamics."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel, Outputs
from robot_dynamics.core.signals import EMPTY, SECOND, JointState, Mask, finite
from robot_dynamics.estimation import process
from robot_dynamics.estimation.kalman import Belief, Kalman
from robot_dynamics.estimation.outliers import Limits, OutlierGate
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.estimation.timeline import Timeline
from robot_dynamics.models.urdf.model import Urdf
from robot_dynamics.models.urdf.parameters import tree_of
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.robot import Robot
from robot_dynamics.sensors.joints import JointMeasurement, effort_stds
from robot_dynamics.sensors.measurement import Observation, named_values
from robot_dynamics.sensors.reports import StateReport
from robot_dynamics.world.world import World

_STEP = 1e-3  # [s] of prediction
_WALK = 1.0  # [rad/s²/√s] of the unknown torque, as an acceleration
_WITHOUT_EFFORT = 300.0  # times that, when it has to stand for the motors too
# An effort that differs from the last by more than this share of what its joint needs, and by this
# many σ, is left out of the prediction. The joints then show whether it was true.
_LEAP, _LEAP_SIGMAS = 0.5, 8.0
_TIMING = 0.2  # as a share of a step
_ABSURD = 3.0  # times a joint's strength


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
        self._substeps = max(1, math.ceil(period / _STEP - 1e-6))
        self._step = period / self._substeps
        free, stiffened = tree_of(model.parameters), tree_of(model.parameters)
        free.dofs[:, at.EFFORT :] = np.inf  # What the motors report is already within their limits.
        self._world = World(free, _STEP)
        # More inertia by dt D makes an explicit step the implicit one, which any damping bears.
        self._damping = stiffened.dofs[:, at.DAMPING]
        stiffened.dofs[:, at.ROTOR] += self._step * self._damping
        self._robot, self._identity = Robot(stiffened, vectorised=False), np.eye(3 * self._n)

    def reset(self) -> None:
        self._world.drives[:, motor.STICTION :] = 0.0

    def predict(self, belief: Belief, u: Array, density: Array, dt: float) -> Belief:
        n, (x, P) = self._n, belief
        steps = max(1, int(np.ceil(dt / self._period - 1e-6)))
        h, x, (q, v, unknown) = dt / steps, x.copy(), (np.s_[i * n : (i + 1) * n] for i in range(3))
        self._world.drives[:, motor.FEED_FORWARD] = tau = u + x[unknown]
        for _ in range(steps):
            state = x[q], x[v], tau - self._damping * x[v]
            by_q, by_v, by_tau = self._robot.forward_dynamics_derivatives(*state)
            short = h / self._substeps
            change = short * np.hstack((by_q, by_v - by_tau * self._damping, by_tau))
            F = self._identity.copy()
            F[v] += change
            F[q] += short * (F[v] - 0.5 * change)
            F = np.linalg.matrix_power(F, self._substeps)
            G = F[: 2 * n, unknown]
            P, noise = F @ P @ F.T, (G * density[0]) @ G.T
            # An effort is a mean. Its timing within the step changes the position alone.
            noise[q, q] += (_TIMING * h) ** 2 * noise[v, v]
            P[: 2 * n, : 2 * n] += noise
            P[unknown, unknown] += np.diag(h * density[1])
            self._world.advance(x[: 2 * n], h)
        return Belief(x, 0.5 * (P + P.T))

    def reopen(
        self, belief: Belief, observation: Observation, signal: Any, u: Array
    ) -> Belief | None:
        """A knock may go on, so the unknown torque is widened along with the joints."""
        if not isinstance(observation, JointMeasurement):
            return super().reopen(belief, observation, signal, u)
        n, (residual, H, _) = self._n, observation.linearize(signal, belief.x, u)
        miss, measured = residual @ H, H.sum(axis=0) > 0
        speeds = np.where(measured[n : 2 * n], miss[n : 2 * n], miss[:n] / self._period)
        miss[n:] = *speeds, *(self.model.inertias[1] * speeds / self._period)
        wide = Belief(belief.x, belief.P + np.diag(miss**2))
        posterior, surprise, _ = self.measure(wide, observation, signal, u)
        return None if math.isnan(surprise) else posterior


class ArmProcess(process.Process):
    """Predicts from the efforts in `joint_states`, however the motors are driven."""

    kalman: ArmKalman

    def __init__(
        self, model: Urdf, sensors: Sequence[Channel], estimate: Channel, settings: EkfSettings
    ) -> None:
        self._model, self.kalman = model, ArmKalman(model, min(estimate.period / SECOND, 0.01))
        space, stds = self.kalman.space, (settings.joint_position_std, settings.joint_velocity_std)
        self.observations = {"joint_states": JointMeasurement(model, space, *stds)}
        self.observations |= process.own_measurements(model, space, sensors)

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
        self._leaps = _LEAP * model.needs + _LEAP_SIGMAS * np.sqrt(self.density[0])
        self._largest = _ABSURD * model.strengths + self._leaps
        self._report = StateReport(model, model, estimate.period, estimate.delay)
        self.outputs = self._report.channels

    def reset(self, real_time: bool, command_timeout: float) -> None:
        self.kalman.reset()
        self._joints = JointState(0, ())
        self._used = np.zeros(len(self._leaps))  # The efforts that were last predicted with.
        self._gate = OutlierGate(len(self._leaps), Limits(self._leaps, first=self._leaps), 0.0)

    def walks(self) -> dict[str, Array]:
        return {"disturbance": np.sqrt(self.density[1])}

    def observe(self, channel: str, signal: Any) -> None:
        if channel == "joint_states" and signal.stamp >= self._joints.stamp:
            self._joints = signal

    def extend(self, timeline: Timeline, stamp: int) -> None:
        efforts, density = self._efforts(self._joints), self.density
        if self._gate.check(self._joints, efforts)[0] and finite(efforts):
            self._used = efforts
        else:
            held = self._gate.jumped() if self._gate.held else np.zeros(len(efforts), dtype=bool)
            self._used, density = self._input(efforts, self._used, held)
        timeline.extend(stamp, self._used, density)

    def revise(self, timeline: Timeline, signal: JointState) -> None:
        if (used := timeline.input_at(signal.stamp)) is not None:
            efforts = self._efforts(signal)
            found = self._input(efforts, used, np.abs(efforts - used) > self._leaps)
            timeline.revise(timeline.before(signal.stamp), signal.stamp, *found)

    def _efforts(self, joints: JointState) -> Array:
        """Return the efforts that led up to a sample, with NaN for each missing or absurd one."""
        efforts = named_values(joints.effort, joints.name, self._model.joint_names)
        if (absurd := np.abs(efforts) > self._largest).any():
            self.rejected.append("joint_states")
            return np.where(absurd, np.nan, efforts)
        return efforts

    def _input(self, efforts: Array, used: Array, held: Mask) -> tuple[Array, Array]:
        """Return the input and its noise. The efforts `used` before replace held or NaN ones."""
        missing, density = np.isnan(efforts), self.density.copy()
        density[0] += np.where(held & ~missing, efforts - used, 0.0) ** 2
        density[1] *= np.where(missing, _WITHOUT_EFFORT**2, 1.0)
        return np.where(held | missing, used, efforts), density

    def report(self, stamp: int, belief: Belief | None) -> Outputs:
        x = (belief or self.kalman.prior).x
        return self._report.signals(stamp, x, belief.P if belief else None, EMPTY)
