"""The process of a multibody robot with a fixed base, predicted from its measured efforts."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.geometry.rotations import exp
from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel, Outputs
from robot_dynamics.core.signals import EMPTY, SECOND, JointState, Mask, finite
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.kalman.timeline import Timeline
from robot_dynamics.estimation.outliers import Limits, OutlierGate
from robot_dynamics.estimation.processes.process import Process
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.models.model import Multibody
from robot_dynamics.multibody import assembling
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.robot import Robot
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.sensors.joints import effort_stds
from robot_dynamics.sensors.measurement import MeasurementTerm, named_values
from robot_dynamics.sensors.reports import StateReport
from robot_dynamics.world.world import World

_STEP, _MAX_PERIOD = 1e-3, 0.01  # [s] of the mean's steps, and between two linearisations
_STD = 10.0  # of each of the model's states at the start
_WALK = 1.0  # [rad/s²/√s] of the unknown torque, as an acceleration
_NO_EFFORT_FACTOR = 300.0  # of that walk, when the torque has to stand for the motors too
# An effort that differs from the last by more than this share of what its joint needs, and by this
# many σ, is left out of the prediction. The joints then show whether it was true.
_JUMP_SHARE, _JUMP_SIGMAS = 0.5, 8.0
TIMING_STD = 0.2  # as a share of a step
_MAX_EFFORT = 3.0  # times a joint's strength


class EffortProcess(Process):
    """Predicts from the efforts in `joint_states`, however the motors are driven.

    The state adds a `disturbance`: the torque on each joint that the model lacks, or that an
    actuator gives. The mean goes through the plant's own kind of step, with end stops and stiction.
    """

    model: Multibody
    _world: World

    def __init__(
        self, robot: Multibody, sensors: Sequence[Channel], estimate: Channel, settings: EkfSettings
    ) -> None:
        for name in set(settings.process_noise) & set(robot.space.blocks):
            problem = "an arm's noise enters as 'disturbance'. Set that."
            raise InputError(problem, "process_noise", name)
        stds: dict[str, Any] = dict.fromkeys(robot.space.blocks, _STD)
        stds["disturbance"] = np.minimum(0.1 * robot.usable_efforts, 1e6).tolist()
        walk = np.minimum(_WALK * np.sqrt(np.prod(robot.inertias, axis=0)), 1e6)
        extra = [Block("disturbance", "N·m", robot.joint_names)]
        self.assemble(robot, sensors, settings, stds, {"disturbance": walk.tolist()}, extra)
        with within("initial"):
            self.prior.x[: robot.nx] = robot.state(**settings.initial)
        self._unknown = self.space.slices["disturbance"]
        with within("joint_effort_std"):
            effort_std = effort_stds(robot, settings.joint_effort_std)
        self.input_stds = {"joint_effort_std": effort_std}
        self._jumps = _JUMP_SHARE * robot.design_efforts + _JUMP_SIGMAS * effort_std
        self._largest = _MAX_EFFORT * robot.usable_efforts + self._jumps
        self._usual_noise = self._noise = np.concatenate((effort_std**2, self.density))
        self._report = StateReport(robot, robot, estimate.period, estimate.delay)
        self.outputs = self._report.channels

        self._period = min(estimate.period / SECOND, _MAX_PERIOD)
        free = self._tree()
        free.dofs[:, at.EFFORT :] = np.inf  # What the motors report is already within their limits.
        self._set_up(free)
        self._unstepped = self._world.p.copy()  # Each step leaves a warm start for the next in p.

    @abstractmethod
    def _set_up(self, free: Tree) -> None:
        """Make the `_world` of this tree, and whatever the covariance needs."""

    def _tree(self, step: float = 0.0) -> Tree:
        """Return a copy of the robot's tree, with more inertia by step · D + step² · K.

        That makes an explicit step of this length [s] the implicit one, which any damping bears.
        """
        tree = self.model.tree.stored_in(self.model.tree.array.copy())
        tree.dofs[:, at.ROTOR] += step * (
            tree.dofs[:, at.DAMPING] + step * tree.dofs[:, at.STIFFNESS]
        )
        return tree

    def reset(self, real_time: bool, command_timeout: float) -> None:
        self._world.p[:] = self._unstepped
        self._joints = JointState(0, ())
        self._used = np.zeros(len(self._jumps))  # The efforts that were last predicted with.
        self._gate = OutlierGate(len(self._jumps), Limits(self._jumps, first=self._jumps), 0.0)

    def screen(self, channel: str, signal: Any) -> list[Any]:
        if channel == "joint_states" and signal.stamp >= self._joints.stamp:
            self._joints = signal
        return [signal]

    def extend(self, timeline: Timeline, stamp: int) -> None:
        efforts, noise = self._efforts(self._joints), self._usual_noise
        if self._gate.check(self._joints, efforts)[0] and finite(efforts):
            self._used = efforts
        else:
            held = self._gate.jumped() if self._gate.held else np.zeros(len(efforts), dtype=bool)
            self._used, noise = self._input(efforts, self._used, held)
        timeline.extend(stamp, self._used, noise)

    def revise(self, timeline: Timeline, signal: JointState) -> None:
        if (used := timeline.input_at(signal.stamp)) is not None:
            efforts = self._efforts(signal)
            found = self._input(efforts, used, np.abs(efforts - used) > self._jumps)
            timeline.revise(timeline.before(signal.stamp), signal.stamp, *found)

    def _efforts(self, joints: JointState) -> Array:
        """Return the efforts that led up to a sample, with NaN for each missing or absurd one."""
        efforts = named_values(joints.effort, joints.name, self.model.joint_names)
        if (absurd := np.abs(efforts) > self._largest).any():
            self.rejected.append("joint_states")
            return np.where(absurd, np.nan, efforts)
        return efforts

    def _input(self, efforts: Array, used: Array, held: Mask) -> tuple[Array, Array]:
        """Return the input and its noise. The efforts `used` before replace held or NaN ones."""
        n, missing, noise = len(used), np.isnan(efforts), self._noise.copy()
        noise[:n] += np.where(held & ~missing, efforts - used, 0.0) ** 2
        noise[n:][self._unknown] *= np.where(missing, _NO_EFFORT_FACTOR**2, 1.0)
        return np.where(held | missing, used, efforts), noise

    def report(self, stamp: int, belief: Belief | None) -> Outputs:
        x, P = belief or (self.prior.x, None)
        return self._report.signals(stamp, x, P, EMPTY)


class DenseProcess(EffortProcess):
    """Keeps the whole covariance, at a cost that is cubic in the number of joints.

    The mean takes the plant's own steps, and the covariance goes through the analytic derivatives
    of forward dynamics. The noise that `predict` takes is the variance of each effort reading,
    followed by `density`.
    """

    def _set_up(self, free: Tree) -> None:
        self._world = World(free, _STEP, least_inertias=self.model.inertias[0])
        self._substeps = max(1, math.ceil(self._period / _STEP - 1e-6))
        self._robot = Robot(self._tree(self._period / self._substeps), vectorised=False)
        self._damping, self._stiffness = free.dofs[:, (at.DAMPING, at.STIFFNESS)].T

    def predict(self, belief: Belief, u: Array, density: Array, dt: float) -> Belief:
        n, unknown, (x, P) = len(u), self._unknown, belief
        steps = max(1, math.ceil(dt / self._period - 1e-6))
        h, x, q, v = dt / steps, x.copy(), slice(n), slice(n, 2 * n)
        self._world.drives[:, motor.FEED_FORWARD] = tau = u + x[unknown]
        if self.model.tree.closures:  # A correction opens them, and the step would be first-order.
            assembling.close(self.model.tree, x[q], x[v])
        for _ in range(steps):
            state = x[q], x[v], tau - self._damping * x[v] + self.model.tree.spring_efforts(x[q])
            by_q, by_v, by_tau = self._robot.forward_dynamics_derivatives(*state)
            short, F, change = h / self._substeps, self._F.copy(), np.zeros((n, len(P)))
            change[:, q] = by_q - by_tau * self._stiffness
            change[:, v] = by_v - by_tau * self._damping
            change[:, unknown] = by_tau
            F[v] += short * change
            F[q] += short * (F[v] - 0.5 * short * change)
            for ball in self.model.tree.balls:  # Its error is in the axes that turn with its child.
                F[ball] = pose_of((0, 0, 0), exp(vec(-short * x[v], ball[0])))[:3, :3] @ F[ball]
            F = np.linalg.matrix_power(F, self._substeps)
            G = F[: 2 * n, unknown]
            P, noise = F @ P @ F.T + np.diag(h * density[n:]), (G * density[:n]) @ G.T
            # An effort is a mean. Its timing within the step changes the position alone.
            noise[q, q] += (TIMING_STD * h) ** 2 * noise[v, v]
            P[: 2 * n, : 2 * n] += noise
            self._world.advance(x[: 2 * n], h)
        return Belief(x, 0.5 * (P + P.T))

    def widen(self, belief: Belief, term: MeasurementTerm, signal: Any, u: Array) -> Belief:
        """Widen the unknown torque along with the joints, since a knock may go on."""
        if term is not self.terms["joint_states"]:
            return super().widen(belief, term, signal, u)
        n, (residual, H, _) = len(u), term.linearize(signal, belief.x, u)
        stds, measured = residual @ H, H.sum(axis=0) > 0
        stds[n : 2 * n] = np.where(measured[n : 2 * n], stds[n : 2 * n], stds[:n] / self._period)
        stds[self._unknown] = self.model.inertias[1] * stds[n : 2 * n] / self._period
        return Belief(belief.x, belief.P + np.diag(stds**2))
