"""The kinematic filter's prediction, and its updates by the odometry and the IMU."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import about_z, heading, multiply, put_quat, quat
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.signals import SECOND, Array, Mask
from robot_dynamics.estimation.kalman.kalman import Kalman
from robot_dynamics.estimation.kalman.process_model import Belief, ProcessModel
from robot_dynamics.estimation.kinematic import model as at
from robot_dynamics.estimation.kinematic.calibration import Calibration
from robot_dynamics.estimation.kinematic.gaps import bridge
from robot_dynamics.estimation.kinematic.hypotheses import SKID
from robot_dynamics.estimation.kinematic.memory import Memory, Tracked, age, tracked
from robot_dynamics.estimation.kinematic.model import FORCE, GYRO, MEASURED, VELOCITY, YAW
from robot_dynamics.estimation.kinematic.readings import Reading, allow_changes, linearize
from robot_dynamics.sensors.imu import tilted
from robot_dynamics.sensors.measurement import MeasurementTerm

_UNMEASURED_WALK = 1.5  # [m/s/√s or rad/s/√s] of a twist that nothing measures
_POSITION_RESET_STD, _ANGLE_RESET_STD = 300.0, 3.0  # [m] and [rad] that a measurement is to decide
_MIN_SKID = 0.02  # of a second's turn, when the heading is the wheels'
_MIN_MISMATCH = 0.05  # [rad/s] between the gyro and the odometry that is skid
_MISSED_STD = 0.5  # of what the wheels make up for a stuck gyro, as a share of it
_AT_REST_STD = 5.0  # [m/s] a sample: how loosely an IMU alone is taken to stay where it is
_ROTATION, _TWIST, _IMU = np.s_[at.ROTATION : VELOCITY], np.s_[VELOCITY:GYRO], np.s_[GYRO:MEASURED]
_LEARNT_FROM_IMU = np.r_[GYRO : at.DISTANCE_ERROR, at.TURN_ERROR, at.PULL_ERROR]
_ALL_EAGER = np.ones(MEASURED)


class KinematicMotion(ProcessModel):
    """The filter steps of `KinematicProcess`. Each belief that they make is `Tracked`."""

    density: Array
    planar: bool
    free: Mask  # The tangent coordinates that can change; on a plane some cannot.
    origin: Tracked  # What a new timeline carries on from.

    def first_calibration(self) -> Calibration:
        return Calibration.from_prior(self.prior.P.diagonal(), self.density)

    def predict(self, belief: Any, u: Array, density: Array, dt: float) -> Tracked:
        memory: Memory = belief.memory
        u, s, density = memory.live(), belief.x[1:], density.copy()
        unmeasured = self.free[_TWIST] > u[_TWIST]
        unmeasured[:3] &= u[FORCE:] == 0
        density[_TWIST] += _UNMEASURED_WALK**2 * unmeasured
        if not u[GYRO + 2]:
            skid = max(SKID[memory.calibration.bank.best], _MIN_SKID)
            density[YAW] += (skid * s[at.ODOM_RATE + 2]) ** 2
        elif memory.odom and memory.odom.mask[YAW] and u[at.ODOM_RATE + 2]:
            # The heading is the pose's. Where its wheels skid, that shows no bias of the gyro.
            mismatch = s[at.ODOM_RATE + 2] - s[GYRO + 2] + s[at.YAW_BIAS]
            density[YAW] += max(0.0, mismatch**2 - _MIN_MISMATCH**2)
        stamp = memory.stamp + round(dt * SECOND)
        return tracked(super().predict(belief, u, density, dt), memory.changed(stamp=stamp))

    def after_correction(self, before: Belief, posterior: Belief) -> Belief:
        at.transport(before.x, *posterior)
        return tracked(posterior, before.memory) if isinstance(before, Tracked) else posterior

    def first_belief(self, term: MeasurementTerm, signal: Any, u: Array) -> Tracked:
        (x, P), memory = self.origin, self.origin.memory
        if memory.odom or memory.gyro:  # It carries on after a pause.
            P, pause = P.copy(), min(max(0, signal.stamp - memory.stamp) / SECOND, 1.0)
            P[_ROTATION, _ROTATION] += pause**2 * np.diag(self.free[_ROTATION] * (0.2, 0.2, 1.0))
            self._reset(P, _IMU)
            memory = memory.changed(paused=True, gyro_lapsed=True)
        return tracked(Belief(x, P), memory.changed(stamp=signal.stamp))

    def widen(self, belief: Any, term: MeasurementTerm, signal: Any, u: Array) -> Tracked:
        if isinstance(signal, Reading) and not signal.from_imu:
            return tracked(self._follow(belief, signal), belief.memory.changed(has_north=False))
        return tracked(super().widen(belief, term, signal, u), belief.memory)

    def linearize(
        self, belief: Any, term: MeasurementTerm, signal: Any, u: Array
    ) -> tuple[Array, Array, Array] | None:
        """A reading that the filter starts from has no innovation."""
        if isinstance(signal, Reading):
            memory: Memory = belief.memory
            if not signal.from_imu and (memory.lost() or _is_new_start(memory, signal)):
                return None
            if signal.from_imu and signal.mask[_ROTATION].any() and not memory.has_north:
                return None
        return term.linearize(signal, belief.x, u)

    def update_odometry(
        self, kalman: Kalman, before: Tracked, reading: Reading, u: Array
    ) -> tuple[Tracked, float, int]:
        """Only a pose can be an outlier here, so a twist has a NIS of zero."""
        belief: Belief = before
        memory, last, stamp = before.memory, before.memory.odom, reading.stamp
        by_gyro = memory.has_yaw_rate(stamp) and not memory.gyro_lapsed
        if restarts := _is_new_start(memory, reading):
            belief, memory = _placed(belief, reading), memory.changed(has_north=False)
        elif restarts := memory.lost() or (memory.odom_silent() and not reading.has_pose):
            assert memory.then and last
            skid = SKID[memory.calibration.bank.best]
            belief = bridge(memory.then, belief, (last, reading), by_gyro, skid)
            biases = np.r_[at.GYRO_BIAS : at.DISTANCE_ERROR]
            belief.P[biases, biases] += self.density[biases] * age(last, stamp)
            at.reset_variances(belief.P, _IMU, before.P.diagonal()[_IMU])
            memory = memory.changed(has_north=memory.has_north and not reading.has_pose)
        if restarts:
            belief = self._follow(belief, reading)

        u, ages, eager = memory.live(), np.empty(MEASURED), _ALL_EAGER.copy()
        ages[:VELOCITY], ages[VELOCITY:] = -1.0, 0.0 if restarts else age(last, stamp)
        eager[VELOCITY : at.ODOM_RATE] -= u[FORCE:]
        belief, nis = _correct(kalman, belief, reading, u, ages, eager)

        if reading.missed:
            _add_missed_motion(belief, *reading.missed, by_pose=bool(reading.mask[YAW]))
        v_x, v_y, *_, w_z = reading.values[1:][_TWIST].tolist()
        sample = stamp / SECOND, v_x, v_y, w_z
        compared = by_gyro and reading.mask[at.ODOM_RATE + 2] and not reading.mask[YAW]
        if compared and not (restarts or reading.gyro_suspect):
            belief, calibration = memory.calibration.extended(belief, sample, kalman.correct)
        else:
            calibration = memory.calibration.restarted(belief, sample)
        memory = memory.changed(
            calibration=calibration,
            odom=reading,
            then=belief,
            gyro=None if reading.missed else memory.gyro,
            gyro_lapsed=False,
            paused=False,
        )
        gated = (reading.has_pose and not restarts) or math.isnan(nis)
        return tracked(belief, memory), nis if gated else 0.0, max(1, len(reading.rows))

    def update_imu(
        self, kalman: Kalman, before: Tracked, reading: Reading, u: Array
    ) -> tuple[Tracked, float, int]:
        """The IMU has passed the outlier gate, so it has a NIS of zero."""
        (x, P), memory, mask = before, before.memory, reading.mask.tolist()
        has_gyro, has_force = any(mask[GYRO:FORCE]), any(mask[FORCE:])
        if reading.setup is not memory.mount:  # What was learnt was in other axes.
            x, P = x.copy(), P.copy()
            x[1 + _LEARNT_FROM_IMU] = self.prior.x[1 + _LEARNT_FROM_IMU]
            self._reset(P, _LEARNT_FROM_IMU)
            P[YAW, YAW] += reading.setup[YAW]
            fresh = {"gyro": None, "force": None, "has_north": False, "mount": reading.setup}
            memory = memory.changed(calibration=self.first_calibration(), **fresh)
        if not (memory.odom or memory.force) and all(mask[FORCE:]):
            x = x.copy()
            put_quat(x, 3, tilted(vec(reading.values, 1 + FORCE), heading(quat(x, 3))))
        if any(mask[_ROTATION]) and not memory.has_north:
            x, P, memory = x.copy(), P.copy(), memory.changed(has_north=True)
            x[1 + at.NORTH] = heading(quat(x, 3)) - heading(quat(reading.values, 3))
            at.reset_variances(P, [at.NORTH], _ANGLE_RESET_STD**2)

        lapsed = has_gyro and bool(memory.gyro) and memory.gyro_silent(reading.stamp)
        u, ages, eager = memory.live(), np.zeros(MEASURED), np.zeros(MEASURED)
        ages[GYRO:FORCE] = 0.0 if lapsed else age(memory.gyro, reading.stamp)
        ages[FORCE:], eager[GYRO:FORCE] = age(memory.force, reading.stamp), self.planar
        belief, nis = _correct(kalman, Belief(x, P), reading, u, ages, eager)
        if has_force and not u[at.TRACKING]:  # Gravity shows the tilt of a robot that stays slow.
            H, R = np.eye(3, len(P), VELOCITY), _AT_REST_STD**2 * np.eye(3)
            belief = kalman.correct(belief, -H @ belief.x[1:], H, R)[0]
        calibration = memory.calibration
        together = memory.odom and memory.odom.stamp == reading.stamp
        if mask[GYRO + 2] and not memory.gyro and together and calibration.at_rest:
            variance = belief.P[GYRO + 2, GYRO + 2]
            belief, calibration = calibration.started_at_rest(belief, variance, kalman.correct)
        memory = memory.changed(
            calibration=calibration,
            gyro=reading if has_gyro else memory.gyro,
            force=reading if has_force else memory.force,
            gyro_lapsed=memory.gyro_lapsed or lapsed,
        )
        return tracked(belief, memory), nis if math.isnan(nis) else 0.0, max(1, len(reading.rows))

    def _reset(self, P: Array, rows: Any) -> None:
        at.reset_variances(P, rows, self.prior.P.diagonal()[rows])

    def _follow(self, belief: Belief, odometry: Reading) -> Belief:
        """Forget the twist, and as much of the pose as the odometry measures."""
        x, P, mask = belief.x.copy(), belief.P.copy(), odometry.mask
        x[1:][_TWIST] = odometry.values[1:][_TWIST] * mask[_TWIST]
        self._reset(P, _TWIST)
        if mask[_ROTATION].all():
            x[3:7] = odometry.values[3:7]
            at.reset_variances(P, _ROTATION, 0.0)
        P[_ROTATION, _ROTATION] += _about_world_axes(x, _ANGLE_RESET_STD**2 * mask[_ROTATION])
        given = np.flatnonzero(mask[:3])
        x[given] = odometry.values[given]
        at.reset_variances(P, given, _POSITION_RESET_STD**2)
        return Belief(x, P)


def _correct(
    kalman: Kalman, belief: Belief, reading: Reading, u: Array, ages: Array, eager: Array
) -> tuple[Belief, float]:
    """Correct by a reading. The last three arguments are those of `allow_changes`."""
    x, P, (residual, H, R) = belief.x, belief.P.copy(), linearize(reading, belief.x)
    if not len(residual):
        return Belief(x.copy(), P), 0.0
    allow_changes(reading.rows, ages, eager, residual, H, R, x, u, P, np.empty(len(P)))
    return kalman.correct(Belief(x, P), residual, H, R)


def _is_new_start(memory: Memory, odometry: Reading) -> bool:
    return memory.odom is None or odometry.setup is not memory.odom.setup


def _placed(belief: Belief, odometry: Reading) -> Belief:
    """Start from the odometry's pose."""
    x, P = belief.x.copy(), belief.P.copy()
    x[:7] = odometry.values[:7]
    at.reset_variances(P, np.s_[:VELOCITY], odometry.setup)
    P[_ROTATION, _ROTATION] = _about_world_axes(x, odometry.setup[_ROTATION])
    return Belief(x, P)


def _about_world_axes(x: Array, variances: Array) -> Array:
    """Return the covariance in the body's axes of a rotation with these variances."""
    R_BW = np.array([at.body_axis(x, i) for i in range(3)])
    covariance: Array = (R_BW * variances) @ R_BW.T
    return covariance


def _add_missed_motion(belief: Belief, turn: float, way: complex, by_pose: bool) -> None:
    """Add the turn and the way (x + iy) that a stuck gyro has missed, unless poses gave them."""
    if not by_pose:
        (x, P), rows = belief, [0, 1, YAW]
        x[:2] += way.real, way.imag
        put_quat(x, 3, multiply(about_z(turn), quat(x, 3)))
        P[rows, rows] += np.square(_MISSED_STD * np.array((abs(way), abs(way), turn)))
