"""The process of a fixed base with many joints, whose cost is linear in their number."""

from __future__ import annotations

import contextlib
import math
from typing import Any, cast

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.core.errors import RunError
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.signals import Mask
from robot_dynamics.estimation.kalman.beliefs import Filter
from robot_dynamics.estimation.kalman.kalman import Kalman
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.processes.efforts import TIMING_STD, EffortProcess
from robot_dynamics.multibody.state import sample_masses
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.sensors.joints import JointTerm
from robot_dynamics.sensors.measurement import MeasurementTerm
from robot_dynamics.world.world import World

# [rad/s² or m/s²] of a joint, before its efforts are known. Their noise can suggest far more.
_ACCELERATION_STD = 200.0
_DIAGONAL = np.s_[:, range(3), range(3)]


@kernel
def _predict(modelled: Array, noise: Array, h: float, x: Array, P: Array) -> None:
    """Move x and P on by h [s], in which the model takes the joints to the `modelled` speeds."""
    n = len(P)
    for i in range(n):
        own, speed = P[i], x[n + i]
        # The model's acceleration counts as a noisy measurement of one that is about zero.
        weight = 1.0 / (1.0 + noise[i] / (_ACCELERATION_STD * _ACCELERATION_STD))
        change = weight * (modelled[i] - speed + h * x[2 * n + i])
        x[i], x[n + i] = x[i] + h * (speed + 0.5 * change), speed + change
        for k in range(3):  # F P, and then F P Fᵀ.
            own[0, k] += h * (own[1, k] + 0.5 * h * weight * own[2, k])
            own[1, k] += h * weight * own[2, k]
        for k in range(3):
            own[k, 0] += h * (own[k, 1] + 0.5 * h * weight * own[k, 2])
            own[k, 1] += h * weight * own[k, 2]
        variance = h * h * weight * noise[i]
        own[0, 0] += (0.25 + TIMING_STD * TIMING_STD) * h * h * variance
        own[0, 1] += 0.5 * h * variance
        own[1, 1] += variance
        own[2, 2] += h * noise[n + i]
        own[1, 0], own[2, 0], own[2, 1] = own[0, 1], own[0, 2], own[1, 2]


@kernel
def _correct(residuals: Array, variances: Array, x: Array, P: Array) -> tuple[float, int]:
    """Apply each position and speed whose residual is no NaN. Return their NIS and number."""
    n, nis, count = len(P), 0.0, 0
    for i in range(n):
        own, speed = P[i], x[n + i]
        for k in range(2):
            # The position's correction has moved the speed too.
            residual = residuals[k * n + i] - k * (x[n + i] - speed)
            if math.isnan(residuals[k * n + i]):
                continue
            row, total = (own[k, 0], own[k, 1], own[k, 2]), own[k, k] + variances[k * n + i]
            nis, count = nis + residual * residual / total, count + 1
            for j in range(3):
                x[j * n + i] += row[j] * residual / total
                for m in range(3):
                    own[j, m] -= row[j] * row[m] / total
    return nis, count


def dense(P: Array) -> Array:
    """Return the whole covariance, given the block of each joint."""
    return np.block([[np.diag(P[:, i, j]) for j in range(3)] for i in range(3)])


class JointwiseProcess(EffortProcess):
    """Keeps a 3×3 covariance for each joint, so a belief's P has the shape (joints, 3, 3).

    The mean takes one implicit step of the whole robot for each sample. The state holds the
    disturbance as the acceleration that it gives each joint. The errors of different joints are
    correlated, but each joint is corrected by its own encoder alone, so its block stays true. The
    noise that `predict` takes is, for each joint, the variance of the model's acceleration, and
    then the density of the disturbance.
    """

    def _set_up(self, free: Tree) -> None:
        self._world = World(free, self._period, rk4=False, least_inertias=self.model.inertias[0])
        # From the variance of each joint's torque to that of each one's acceleration, at worst.
        self._coupling = np.square(sample_masses(self._tree(self._period))[1]).max(axis=0)
        self.encoders = cast(JointTerm, self.terms["joint_states"])
        self._usual_noise = self._as_accelerations(self._noise)

    def kalman_filter(self) -> Filter:
        return _JointwiseKalman(self)

    def predict(self, belief: Belief, u: Array, density: Array, dt: float) -> Belief:
        n, x, P, drives = len(u), belief.x.copy(), belief.P.copy(), self._world.drives
        steps = max(1, math.ceil(dt / self._period - 1e-6))
        h, drives[:, motor.FEED_FORWARD] = dt / steps, u
        for _ in range(steps):
            drives[:, motor.ACCELERATION :] = 0.0  # It is too noisy to extrapolate from.
            before, state = x[: 2 * n].copy(), x[: 2 * n].copy()
            state[:n] += 0.5 * h * state[n:]
            self.turn_balls(before, state)
            with contextlib.suppress(RunError):
                self._world.advance(state, h)
            # If noisy efforts have made the step fail, the joints keep their speeds.
            _predict(x[n : 2 * n] if math.isnan(state[0]) else state[n:], density, h, x, P)
            self.turn_balls(before, x)
        return Belief(x, P)

    def turn_balls(self, before: Array, x: Array) -> None:
        """Make a turn of what has just been added to each ball joint's rotation vector."""
        if len(self.model.tree.balls):
            nx = self.model.nx
            x[:nx] = self.model.space.plus(before[:nx], x[:nx] - before[:nx])[0]

    def residuals(self, belief: Belief, signal: Any) -> Array:
        """Return the measured positions and speeds less the believed ones; NaN where missing."""
        model = self.model
        return model.space.minus(self.encoders.values(signal), belief.x[: model.nx])[0]

    def first_belief(self, term: MeasurementTerm, signal: Any, u: Array) -> Belief:
        x, P = super().first_belief(term, signal, u)
        q, v, disturbance = P.diagonal().reshape(3, -1)
        return _widened(Belief(x, np.zeros((len(u), 3, 3))), q, v, self._coupling @ disturbance)

    def widen(self, belief: Belief, term: MeasurementTerm, signal: Any, u: Array) -> Belief:
        """Widen the disturbance along with the joints, since a knock may go on."""
        q, v = self.residuals(belief, signal).reshape(2, -1)
        v = np.where(np.isnan(v), q / self._period, v)
        return _widened(belief, q**2, v**2, (v / self._period) ** 2)

    def allow_for(self, belief: Belief, term: MeasurementTerm, signal: Any, u: Array) -> Belief:
        q, v = self.residuals(belief, signal).reshape(2, -1)
        return _widened(belief, q**2, v**2, np.zeros(len(u)))

    def _input(self, efforts: Array, used: Array, held: Mask) -> tuple[Array, Array]:
        u, noise = super()._input(efforts, used, held)
        return u, self._as_accelerations(noise)

    def _as_accelerations(self, noise: Array) -> Array:
        n = len(self._coupling)
        return np.concatenate((self._coupling @ noise[:n], self._coupling @ noise[-n:]))


class _JointwiseKalman(Kalman):
    """The filter of a `JointwiseProcess`, whose one term is that of the encoders."""

    process: JointwiseProcess

    def measure(
        self, belief: Belief, term: MeasurementTerm, signal: Any, u: Array
    ) -> tuple[Belief, float, int]:
        process, x, P = self.process, belief.x.copy(), belief.P.copy()
        nis, count = _correct(process.residuals(belief, signal), process.encoders.noise, x, P)
        process.turn_balls(belief.x, x)
        return Belief(x, P), nis, count


def _widened(belief: Belief, *variances: Array) -> Belief:
    """Add to the variances of the positions, speeds and disturbances. NaN adds nothing."""
    P = belief.P.copy()
    P[_DIAGONAL] += np.nan_to_num(np.transpose(variances))
    return Belief(belief.x, P)
