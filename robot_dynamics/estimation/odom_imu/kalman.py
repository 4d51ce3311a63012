"""The Kalman filter's steps for a robot of which only the odometry and the IMU are known.

A reading that has passed the spike gate is believed. If it is far from the last one, the filter
takes it to have changed steadily in between, and not to show a bias. So with twists alone the pose
is their integral by the trapezoid rule.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.core.geometry import matrices, rotations
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.geometry.rotations import (
    about_z,
    heading,
    normalize,
    quat,
    rotate,
    unrotate,
)
from robot_dynamics.core.geometry.vectors import cross, sub, vec
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.messages.reframing import moved_odometry
from robot_dynamics.core.signals import SECOND, UNKNOWN_VARIANCE, Imu, Mask, Odometry
from robot_dynamics.estimation.kalman.kalman import Kalman
from robot_dynamics.estimation.kalman.process_model import Belief, ProcessModel
from robot_dynamics.estimation.odom_imu.gaps import bridge
from robot_dynamics.estimation.odom_imu.measurements import (
    ForeignImu,
    ForeignOdometry,
    imu_variances,
    measured_rows,
)
from robot_dynamics.estimation.odom_imu.memory import Heard, Memory, Placement, Tracked, tracked
from robot_dynamics.estimation.odom_imu.model import (
    FORCE,
    GYRO,
    GYRO_BIAS,
    GYRO_TURN,
    NORTH,
    ODOM_SPIN,
    TURN_ERROR,
    USES_FORCE,
    USES_GYRO,
    USES_ODOM,
    Odometric,
)
from robot_dynamics.models.free_body import D_ORIENTATION, D_VELOCITY, ORIENTATION, VELOCITY
from robot_dynamics.sensors.imu import tilted

_WIDE = np.repeat((300.0, 3.0), 3) ** 2  # of a pose that a measurement is to decide
_UNHEARD = 1.5**2  # [m²/s³ or rad²/s³]: the random walk of a twist that is not being measured
_STEP_SIGMAS = 4.0  # from which a reading has really changed
_LEAST_SKID = 0.02  # of a second's turn, when the heading is the wheels'
_LEAST_MISMATCH = 0.05  # [rad/s] between the gyro and the odometry that is skid
# Tangent coordinates.
_TURNS, _SPEEDS = np.s_[D_ORIENTATION : D_ORIENTATION + 3], np.s_[D_VELOCITY : D_VELOCITY + 3]
_GYRO, _FORCE, _SPIN = (np.s_[at - 1 : at + 2] for at in (GYRO, FORCE, ODOM_SPIN))
_TWIST, _PLANE = np.r_[_SPEEDS, _SPIN], [0, 1, 5]
_INTEGRALS = np.r_[:6, GYRO_TURN - 1]
_AXES = np.arange(3)


@kernel
def _carry(before: Array, x: Array, P: Array, squares: Array) -> None:
    """Move P along with a correction, so that a turn of the whole world stays what it was.

    Otherwise each correction would seem to show the heading, which twists do not.
    """
    J, q_before = squares[0], quat(before, ORIENTATION)
    for i in range(len(J)):
        for j in range(len(J)):
            J[i, j] = 1.0 if i == j else 0.0
    for j in range(3):
        axis_W = rotate(q_before, (1.0 * (j == 0), 1.0 * (j == 1), 1.0 * (j == 2)))
        moved = cross(axis_W, sub(vec(x, 0), vec(before, 0)))
        turned = unrotate(quat(x, ORIENTATION), axis_W)
        for i in range(3):
            J[i, D_ORIENTATION + j] = moved[i]
            J[D_ORIENTATION + i, D_ORIENTATION + j] = turned[i]
    matrices.sandwich(J, P, P, squares[1])


@kernel
def _write_rotation(x: Array, R_WB: Array) -> None:
    for j in range(3):
        axis_W = rotate(quat(x, ORIENTATION), (1.0 * (j == 0), 1.0 * (j == 1), 1.0 * (j == 2)))
        for i in range(3):
            R_WB[i, j] = axis_W[i]


def _rotation(x: Array) -> Array:
    R_WB = np.empty((3, 3))
    _write_rotation(x, R_WB)
    return R_WB


def _reset(P: Array, rows: Any, variances: Any) -> None:
    """Give these coordinates new variances, and no correlations."""
    rows = np.arange(len(P))[rows]
    P[rows] = P[:, rows] = 0.0
    P[rows, rows] = variances


class ForeignKalman(Kalman):
    """Its owner sets `prior`, `density` and `free`, and `origin` and `placement` as it runs."""

    density: Array
    free: Mask  # The tangent coordinates that can change; on a plane some cannot.
    origin: Tracked  # What a new timeline carries on from.
    placement: Placement | None = None

    def __init__(self, gravity: float, planar: bool) -> None:
        super().__init__(ProcessModel(Odometric(gravity)))
        del self.predict
        self.space, self._squares = self.process.space, self.process._squares
        self.odom, self.imu, self._planar = (
            ForeignOdometry(self.space),
            ForeignImu(self.space),
            planar,
        )

    def predict(self, belief: Any, u: Array, density: Array, dt: float) -> Tracked:
        memory: Memory = belief.memory
        u, density = memory.switches(), density.copy()
        unheard = np.ones(6) if memory.in_gap else 1.0 - memory.odom.axes[6:]
        unheard[:3] *= 1.0 - u[USES_FORCE : USES_FORCE + 3]
        density[_TWIST] += _UNHEARD * unheard * self.free[_TWIST]
        if not u[USES_GYRO + 2]:
            skid = max(memory.calibration.skid, _LEAST_SKID)
            density[D_ORIENTATION + 2] += (skid * belief.x[ODOM_SPIN + 2]) ** 2
        elif memory.odom.axes[[5, 11]].all():
            # The heading is the pose's. Where its wheels skid, that shows no bias of the gyro.
            x = belief.x
            mismatch = x[ODOM_SPIN + 2] - x[GYRO + 2] + x[GYRO_BIAS + 2]
            density[D_ORIENTATION + 2] += max(0.0, mismatch**2 - _LEAST_MISMATCH**2)
        stamp = memory.stamp + round(dt * SECOND)
        return tracked(self.process.predict(belief, u, density, dt), memory._replace(stamp=stamp))

    def correct(self, belief: Belief, residual: Array, H: Array, R: Array) -> tuple[Belief, float]:
        posterior, nis = super().correct(belief, residual, H, R)
        _carry(belief.x, *posterior, self._squares)
        return posterior, nis

    def measure(
        self, belief: Any, observation: Any, signal: Any, u: Array
    ) -> tuple[Tracked, float, int]:
        """Only a pose can be an outlier here, so any other measurement has a NIS of zero."""
        if observation is self.imu:
            return self._measure_imu(belief, signal)
        return self._measure_odometry(belief, signal, reopen=False)

    def start(self, observation: Any, signal: Any, u: Array) -> Tracked | None:
        (x, P), memory = self.origin, self.origin.memory
        if memory.odometry or memory.gyro.stamp is not None:
            P, pause = P.copy(), max(0, signal.stamp - memory.stamp) / SECOND
            unseen = min(pause, 1.0) ** 2 * self.free[_TURNS] * (0.2, 0.2, 1.0)
            P[_TURNS, _TURNS] += np.diag(unseen)
            for rows in (_GYRO, _FORCE):
                _reset(P, rows, self.prior.P.diagonal()[rows])
            memory = memory._replace(paused=True, gyro_lapsed=True)
        belief = tracked(Belief(x, P), memory._replace(stamp=signal.stamp))
        posterior, nis, _ = self.measure(belief, observation, signal, u)
        return None if math.isnan(nis) else posterior

    def reopen(self, belief: Any, observation: Any, signal: Any, u: Array) -> Tracked | None:
        if observation is self.imu:
            return self.start(observation, signal, u)
        posterior, nis, _ = self._measure_odometry(belief, signal, reopen=True)
        return None if math.isnan(nis) else posterior

    def linearize(self, belief: Any, observation: Any, signal: Any) -> tuple[Array, Array, Array]:
        """Return a signal's residual, H and R; they are empty if the filter starts from it."""
        memory: Memory = belief.memory
        if observation is self.odom and (memory.lost or self._placing(memory, signal)):
            return np.empty(0), np.empty((0, len(belief.P))), np.empty((0, 0))
        if observation is self.odom:
            signal = _in_world(signal, memory.T_WO)
        elif len(signal.orientation) and not memory.has_north:
            belief = self._find_north(belief, signal)
        found: tuple[Array, Array, Array] = observation.linearize(
            signal, belief.x, memory.switches()
        )
        return found

    def _measure_imu(self, belief: Tracked, imu: Imu) -> tuple[Tracked, float, int]:
        memory, rows = belief.memory, imu_variances(imu) < UNKNOWN_VARIANCE
        x, P = belief
        if rows[2]:
            memory = memory._replace(repeats=memory.repeats.after_imu(imu))
        if memory.repeats.stuck:
            imu = replace(imu, angular_velocity_covariance=UNKNOWN_VARIANCE * np.eye(3))
            rows[:3] = False
        if memory.odometry is None and memory.force.stamp is None and rows[3:6].all():
            x, force_B = x.copy(), vec(imu.linear_acceleration, 0)
            rotations.put_quat(x, ORIENTATION, tilted(force_B, heading(quat(x, ORIENTATION))))
        if rows[6:].any() and not memory.has_north:
            (x, P), memory = self._find_north(Belief(x, P), imu), memory._replace(has_north=True)
        u, gyro_age = memory.switches(), memory.gyro.age(imu.stamp)
        lapsed = rows[:3].any() and gyro_age > memory.gyro_patience
        (residual, H, R), nis = self.imu.linearize(imu, x, u), 0.0
        if len(residual):
            ramps, half = np.zeros((len(P), 12)), 0.0 if lapsed else 0.5 * gyro_age
            ramps[GYRO - 1 + _AXES, _AXES] = ramps[FORCE - 1 + _AXES, 3 + _AXES] = 1.0
            ramps[D_ORIENTATION + _AXES, _AXES] = half * u[:3]
            ramps[GYRO_TURN - 1, 2] = half
            ramps[D_VELOCITY + _AXES, 3 + _AXES] = 0.5 * memory.force.age(imu.stamp) * u[3:6]
            ramps[_TURNS, 6:9] = _rotation(x).T
            kept = np.r_[np.flatnonzero(rows), 9 : 9 + len(residual) - rows.sum()]
            eager = self._planar & (kept < 3)
            widened = _widened(Belief(x, P), ramps[:, kept], eager, residual, H, R)
            (x, P), nis = self.correct(widened, residual, H, R)
        memory = memory._replace(
            gyro=memory.gyro.again(imu.stamp, rows[:3]),
            force=memory.force.again(imu.stamp, rows[3:6]),
            gyro_lapsed=memory.gyro_lapsed or bool(lapsed),
        )
        return tracked(Belief(x, P), memory), _ungated(nis), max(1, len(residual))

    def _find_north(self, belief: Belief, imu: Imu) -> Belief:
        x, P = belief.x.copy(), belief.P.copy()
        x[NORTH] = heading(quat(x, ORIENTATION)) - heading(quat(imu.orientation, 0))
        _reset(P, [NORTH - 1], _WIDE[5])
        return Belief(x, P)

    def _measure_odometry(
        self, before: Tracked, odometry: Odometry, reopen: bool
    ) -> tuple[Tracked, float, int]:
        memory, rows = before.memory, measured_rows(odometry)
        posed, belief = bool(rows[_PLANE].any()), Belief(*before)
        age = memory.odom.age(odometry.stamp)
        gyro_age = memory.gyro.age(odometry.stamp)
        by_gyro = (
            memory.gyro.axes[2] and not memory.gyro_lapsed and gyro_age <= memory.gyro_patience
        )

        if afresh := memory.odometry is None or self._placing(memory, odometry):
            belief, memory = self._placed(belief, memory, odometry)
        elif afresh := memory.lost or (memory.in_gap and not posed):
            assert memory.then and memory.odometry
            ends, skid = (memory.odometry, odometry), memory.calibration.skid
            x, P = bridge(memory.then, belief, ends, bool(by_gyro), skid, self.odom.p_BS)
            P[9:15, 9:15] += np.diag(self.density[9:15] * age)  # The biases have wandered.
            _reset(P, np.r_[_GYRO, _FORCE], before.P.diagonal()[np.r_[_GYRO, _FORCE]])
            belief, memory = Belief(x, P), memory._replace(has_north=memory.has_north and not posed)
        in_world = _in_world(odometry, memory.T_WO)
        if afresh := afresh or reopen:
            belief, age = self._reopened(belief, in_world, rows), 0.0
            memory = memory._replace(has_north=memory.has_north and not reopen)

        last, u = memory.odometry, memory.switches()
        u[USES_ODOM] = 1.0
        residual, H, R = self.odom.linearize(in_world, belief.x, u)
        ramps, eager = np.zeros((len(H.T), 12)), np.zeros(12, dtype=bool)
        ramps[_TWIST, range(6, 12)], ramps[:3, 6:9] = 1.0, 0.5 * age * _rotation(belief.x)
        ramps[D_ORIENTATION + _AXES, 9 + _AXES] = 0.5 * age * (1.0 - u[:3])
        ramps[D_ORIENTATION + 2, 11] *= 1.0 - belief.x[TURN_ERROR]
        eager[6:9], eager[9:] = u[3:6] == 0.0, True
        widened = _widened(belief, ramps[:, rows], eager[rows], residual, H, R)
        belief, nis = self.correct(widened, residual, H, R)

        calibration, repeats = memory.calibration, memory.repeats
        compared = by_gyro and rows[11] and not afresh
        if compared:
            repeats = repeats.after_odometry(odometry, age, belief.x)
            if repeats.stuck:
                belief = belief if rows[5] else repeats.made_up(belief)
                memory = memory._replace(gyro=Heard())
        if last is None or rows[5] or repeats.suspect or not compared:
            belief, calibration = calibration.reopened(belief)
        elif (calibration := calibration.extended(last, odometry)).full:
            belief, calibration = calibration.closed(belief, self.correct)
        memory = memory._replace(
            odom=memory.odom.again(odometry.stamp, rows),
            odometry=odometry,
            then=belief,
            gyro_lapsed=False,
            paused=False,
            calibration=calibration,
            repeats=repeats,
        )
        return (
            tracked(belief, memory),
            nis if posed and not afresh else _ungated(nis),
            len(residual),
        )

    def _placing(self, memory: Memory, odometry: Odometry) -> bool:
        new = self.placement
        return new is not None and new is not memory.placement and odometry.stamp >= new.stamp

    def _placed(self, belief: Belief, memory: Memory, odometry: Odometry) -> tuple[Belief, Memory]:
        """Start from the odometry's pose, which an initial pose turns and shifts onto itself."""
        variances = self.prior.P.diagonal()[:6]
        if self.placement and self._placing(memory, odometry):
            _, wanted, variances = self.placement
            yaw = heading(normalize(quat(wanted, 3))) - heading(normalize(quat(odometry.pose, 3)))
            shift = sub(vec(wanted, 0), rotate(about_z(yaw), vec(odometry.pose, 0)))
            memory = memory._replace(placement=self.placement, T_WO=pose_of(shift, about_z(yaw)))
        x, P, pose = belief.x.copy(), belief.P.copy(), _in_world(odometry, memory.T_WO).pose
        rotations.put_quat(x, ORIENTATION, normalize(quat(pose, 3)))
        R_WB = _rotation(x)
        x[:3] = pose[:3] + R_WB @ self.odom.p_BS
        _reset(P, np.s_[:6], variances)
        P[_TURNS, _TURNS] = R_WB.T @ P[_TURNS, _TURNS] @ R_WB
        return Belief(x, P), memory._replace(has_north=False)

    def _reopened(self, belief: Belief, odometry: Odometry, rows: Mask) -> Belief:
        """Forget the twist, and as much of the pose as the odometry measures."""
        x, P = belief.x.copy(), belief.P.copy()
        twist, arm = odometry.twist * rows[6:], self.odom.p_BS
        x[VELOCITY : VELOCITY + 3] = twist[:3] + np.cross(twist[3:], arm)
        x[ODOM_SPIN : ODOM_SPIN + 3] = twist[3:]
        _reset(P, _TWIST, self.prior.P.diagonal()[_TWIST])
        if rows[3:6].all():
            rotations.put_quat(x, ORIENTATION, normalize(quat(odometry.pose, 3)))
            _reset(P, _TURNS, 0.0)
        R_WB = _rotation(x)
        P[_TURNS, _TURNS] += R_WB.T @ np.diag(_WIDE[3:] * rows[3:6]) @ R_WB
        given = np.flatnonzero(rows[:3])
        x[given] = (odometry.pose[:3] + R_WB @ arm)[given]
        _reset(P, given, _WIDE[given])
        return Belief(x, P)


def _ungated(nis: float) -> float:
    """Return a NIS that passes any gate, unless the correction has failed."""
    return nis if math.isnan(nis) else 0.0


def _widened(
    belief: Belief, ramps: Array, eager: Mask, residual: Array, H: Array, R: Array
) -> Belief:
    """Let each reading have changed as far as it seems to have.

    A column of `ramps` is what a steady change of one row has done to the state since its last
    sample. An `eager` row may always change by its own noise, so that its estimate does not lag.
    """
    noise = R.diagonal()
    expected = ((H @ belief.P) * H).sum(axis=1) + noise
    with np.errstate(over="ignore"):
        excess = np.minimum(residual**2, 1e12) - _STEP_SIGMAS**2 * expected
    steps = np.maximum(excess, 0.0)
    P = belief.P + (ramps * (eager * noise + 10.0 * steps)) @ ramps.T
    if steps.any():  # A step may have come at any time since the last sample.
        P[np.ix_(_INTEGRALS, _INTEGRALS)] += (ramps[_INTEGRALS] * steps / 3) @ ramps[_INTEGRALS].T
    return Belief(belief.x, P)


def _in_world(odometry: Odometry, T_WO: Array | None) -> Odometry:
    return odometry if T_WO is None else moved_odometry(odometry, T_WO, None)
