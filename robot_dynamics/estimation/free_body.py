"""A free body's two filters: one predicts from its IMU, and one from the commands."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from robot_dynamics.core.geometry import matrices
from robot_dynamics.core.geometry.rotations import quat, unrotate
from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.geometry.vectors import norm, put, sub, vec
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE, Channel, Outputs
from robot_dynamics.core.signals import SECOND, UNKNOWN_VARIANCE, Imu, JointState, Odometry
from robot_dynamics.estimation import process
from robot_dynamics.estimation.imu_gate import ImuGate
from robot_dynamics.estimation.inertial import BIAS_BLOCKS, D_GYRO_BIAS, GYRO_BIAS
from robot_dynamics.estimation.inertial_kalman import InertialKalman
from robot_dynamics.estimation.kalman import Belief, Kalman
from robot_dynamics.estimation.parameters import Unknowns
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.estimation.timeline import Timeline
from robot_dynamics.models.free_body import (
    D_ORIENTATION,
    D_SPIN,
    D_VELOCITY,
    ORIENTATION,
    SPIN,
    VELOCITY,
)
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.imu import ImuTerm, resting_imu, usable_imu
from robot_dynamics.sensors.joints import JointMeasurement, exact_joints
from robot_dynamics.sensors.odometry import FreeBodyOdometryTerm, odometry_jacobian
from robot_dynamics.sensors.reports import JOINT_ESTIMATE

# Wide enough that the first measurement decides, and narrow enough for double precision.
_WIDE_PRIOR = {"position": 300.0, "orientation": 3.0, "velocity": 100.0, "angular_velocity": 30.0}
# How fast the rate [rad/s²] and the specific force [m/s³] may change while no IMU sample comes.
_UNSEEN_SPIN, _UNSEEN_JERK = 10.0, 20.0
_IMPACT = 40.0  # [m/s²] of change between two samples
_JERKED = 0.5  # [rad/s] of change between two samples, beyond their noise


@kernel
def _describe(x: Array, P: Array, out: Array, covariances: Array, work: Array) -> None:
    """Write the pose, the linear twist and their covariances as an Odometry holds them."""
    J, C = work[0], work[1]
    for i in range(9):
        for j in range(9):
            C[i, j] = P[i, j]
    odometry_jacobian(x, J)
    matrices.sandwich(J, C, C, work[2])
    for i in range(7):
        out[i] = x[i]
    put(out, 7, unrotate(quat(x, ORIENTATION), vec(x, VELOCITY)))
    for i in range(6):
        for j in range(6):
            covariances[0, i, j] = C[i, j]
            covariances[1, i, j] = C[6 + i, 6 + j] if max(i, j) < 3 else 0.0


class _FreeBodyProcess(process.Process):
    """It starts from odometry, and reports odometry."""

    def believe(
        self,
        spread: Mapping[str, Any],
        walks: Mapping[str, Any],
        sensors: Sequence[Channel],
        settings: EkfSettings,
    ) -> None:
        """Set the prior, the noise and the usual observations, once `kalman` is set."""
        space = self.kalman.space
        bias_spread, bias_walks = process.biases(space, settings)
        wide = {name: size for name, size in _WIDE_PRIOR.items() if name in space.blocks}
        sizes = process.spread(space, {**wide, **bias_spread, **spread}, settings, "initial_std")
        self.kalman.prior = Belief(space.origin(), np.diag(sizes**2))
        self.density = (
            process.spread(space, bias_walks | dict(walks), settings, "process_noise") ** 2
        )
        self.observations = {"odom": FreeBodyOdometryTerm(self.kalman.model, space)}
        for name, measurement in process.own_measurements(
            self.kalman.model, space, sensors
        ).items():
            measurement.starts = False
            self.observations[name] = measurement
        self._work = np.zeros((3, 9, 9))

    def odometry(self, stamp: int, belief: Belief | None) -> Odometry:
        """Return a belief without its angular velocity, which is left to the subclass."""
        if belief is None:
            unknown = UNKNOWN_VARIANCE * np.eye(6)
            return Odometry(stamp, self.kalman.prior.x[:7], np.zeros(6), unknown, unknown)
        values, covariances = np.empty(13), np.empty((2, 6, 6))
        _describe(*belief, values, covariances, self._work)
        return Odometry(stamp, values[:7], values[7:], covariances[0], covariances[1])


@kernel
def _inertial_input(
    gyro_before: Array,
    gyro: Array,
    accelerometer_before: Array,
    accelerometer: Array,
    gyro_covariance: Array,
    accelerometer_covariance: Array,
    dt: float,
    unseen: float,
    u: Array,
    density: Array,
) -> None:
    """Set u for an interval of dt [s], of which `unseen` had no sample, and add its noise."""
    turning = pushing = 0.0
    for i in range(3):
        # The gyro samples the ends of the interval, and the accelerometer gives its mean.
        u[i], u[3 + i] = 0.5 * (gyro_before[i] + gyro[i]), accelerometer[i]
        turning = max(turning, gyro_covariance[i, i])
        pushing = max(pushing, accelerometer_covariance[i, i])
    for i in range(3):  # An input error of variance s², held for dt, adds s² dt² to its integral.
        density[D_ORIENTATION + i] += (turning + (0.5 * _UNSEEN_SPIN * unseen) ** 2) * dt
        density[D_VELOCITY + i] += (pushing + (0.5 * _UNSEEN_JERK * unseen) ** 2) * dt
    # An impact may have come at any time in the interval.
    jolt = norm(sub(vec(accelerometer, 0), vec(accelerometer_before, 0)))
    twist = norm(sub(vec(gyro, 0), vec(gyro_before, 0)))
    # A sudden change of rate may also be an outlier that was too small for the gate.
    jerk = max(0.0, twist - _JERKED - 8.0 * math.sqrt(turning))
    for i in range(3):
        density[D_ORIENTATION + i] += max(twist**2 / 12.0 * (jolt > _IMPACT), jerk**2 / 4.0) * dt
        density[D_VELOCITY + i] += max(0.0, jolt - _IMPACT) ** 2 * dt / 4.0


@kernel
def _unbiased(
    x: Array, P: Array, gyro: Array, noise: Array, twist: Array, covariance: Array
) -> None:
    for i in range(3):
        twist[3 + i] = gyro[i] - x[GYRO_BIAS + i]
        for j in range(3):
            covariance[3 + i, 3 + j] = noise[i, j] + P[D_GYRO_BIAS + i, D_GYRO_BIAS + j]


class InertialProcess(_FreeBodyProcess):
    """Integrates the IMU. It needs to know nothing about the vehicle, so nothing can mislead it."""

    # The error of integration itself, which remains with a perfect IMU [unit/√s].
    _FLOOR = {"orientation": 5e-5, "velocity": 5e-4}  # noqa: RUF012
    _input_size = 6  # A subclass may fill more, after the gyro and the accelerometer.

    def __init__(
        self, model: Model, sensors: Sequence[Channel], estimate: Channel, settings: EkfSettings
    ) -> None:
        gravity = model.parameters.gravity
        self.kalman = InertialKalman(gravity)
        self.believe({}, self._FLOOR, sensors, settings)
        imu = next(channel for channel in sensors if channel.name == "imu")
        self.inputs, self.outputs = (imu,), (estimate,)
        self._period = imu.period / SECOND
        self._most_used = 2 + round(2.0 * settings.history / self._period)
        self._at_rest = resting_imu(gravity)

    def reset(self, real_time: bool, command_timeout: float) -> None:
        self._imu, self._gate = self._at_rest, ImuGate(self.rejected)
        # The samples that have led the timeline on, each with the stamp that it led to.
        self._used: deque[tuple[int, Imu]] = deque(maxlen=self._most_used)

    def walks(self) -> dict[str, Array]:
        """The floor is left out: the IMU's own noise has the same effect."""
        return {name: walk for name, walk in super().walks().items() if name not in self._FLOOR}

    def receive(self, channel: str, signal: Imu, now: int) -> bool:
        if not usable_imu(signal):
            return False
        if signal.stamp >= self._imu.stamp:
            self._imu = self._gate.screen(signal)
        return True

    def extend(self, timeline: Timeline, stamp: int) -> None:
        if timeline.end is None:
            self._used.clear()
            self._used.append((stamp - round(self._period * SECOND), self._imu))
        if confirmed := self._gate.confirmed:
            self._gate.confirmed = None
            self._restore(timeline, confirmed)
        before, after = self._used[-1], (stamp, self._imu)
        self._used.append(after)
        timeline.extend(stamp, *self.interval(before, after, None))

    def _restore(self, timeline: Timeline, imu: Imu) -> None:
        """Put a sample that the gate had held back in the place of its stand-in."""
        used, u = self._used, timeline.input_at(imu.stamp)
        if u is not None and len(used) > 1 and used[-1][0] == imu.stamp:
            used[-1] = (imu.stamp, imu)
            timeline.revise(used[-2][0], imu.stamp, *self.interval(used[-2], used[-1], u))

    def revise(self, timeline: Timeline, signal: Imu) -> None:
        used, late, u = self._used, (signal.stamp, signal), timeline.input_at(signal.stamp)
        index = bisect_left(used, signal.stamp, key=itemgetter(0))
        if u is None or not index or used[index][0] == signal.stamp:
            return
        before, after = used[index - 1], used[index]
        if not self._gate.fits_between(before[1], signal, after[1]):
            return
        timeline.revise(before[0], late[0], *self.interval(before, late, u))
        timeline.revise(late[0], after[0], *self.interval(late, after, u))
        if len(used) == used.maxlen:
            used.popleft()
            index -= 1
        used.insert(index, late)

    def interval(
        self, before: tuple[int, Imu], after: tuple[int, Imu], old: Array | None
    ) -> tuple[Array, Array]:
        """Return the input and the noise between two stamps, each with its sample.

        For an interval of the past, `old` is the input that it has had so far.
        """
        (since, previous), (stamp, imu) = before, after
        dt = (stamp - since) / SECOND
        unseen = max(0.0, dt - self._period, (stamp - imu.stamp) / SECOND)
        u, density = np.empty(self._input_size), self.density.copy()
        _inertial_input(
            previous.angular_velocity, imu.angular_velocity,
            previous.linear_acceleration, imu.linear_acceleration,
            imu.angular_velocity_covariance, imu.linear_acceleration_covariance,
            dt, unseen, u, density,
        )  # fmt: skip
        return u, density

    def report(self, stamp: int, belief: Belief | None) -> Outputs:
        odometry, imu = self.odometry(stamp, belief), self._imu
        if belief:
            self._gate.twist = odometry.twist
            _unbiased(
                *belief, imu.angular_velocity, imu.angular_velocity_covariance,
                odometry.twist, odometry.twist_covariance,
            )  # fmt: skip
        return [(ODOMETRY_ESTIMATE, odometry)]


class VehicleProcess(_FreeBodyProcess, process.CommandedProcess):
    """Runs the nominal model on the commands.

    An unknown force and torque are extra states. They stand for all that the model lacks: the
    ground, wind, pushes and wrong parameters.
    """

    # Their random walks, as accelerations: [m/s²/√s] and [rad/s²/√s].
    _FORCE_WALK, _TORQUE_WALK = 3.0, 10.0
    _JOINT_SPREAD, _JOINT_WALK = 2000.0, 20.0  # [rad/s] and [rad/s/√s]

    def __init__(
        self,
        model: Model,
        sensors: Sequence[Channel],
        estimate: Channel,
        settings: EkfSettings,
        unknowns: Unknowns,
    ) -> None:
        super().__init__(model)
        names = {channel.name for channel in sensors}
        extra = (Block("external_force", "N"), Block("external_torque", "N·m"))
        mass, inertia = model.parameters.mass, np.array(model.parameters.inertia)
        spread = {"external_force": 10.0 * mass, "external_torque": (10.0 * inertia).tolist()}
        walks = {
            "external_force": self._FORCE_WALK * mass,
            "external_torque": (self._TORQUE_WALK * inertia).tolist(),
        }
        if model.joint_names:
            spread[model.joint_velocity_block] = self._JOINT_SPREAD
            walks[model.joint_velocity_block] = self._JOINT_WALK
        biases = BIAS_BLOCKS if "imu" in names else ()
        self.kalman = kalman = Kalman(model, (*extra, *biases, *unknowns.blocks), unknowns.sizes)
        self.believe(spread | unknowns.spread, walks | unknowns.walks, sensors, settings)
        for name, value in unknowns.values.items():
            kalman.prior.x[kalman.space.slices[name]] = value
        if "imu" in names:
            self.observations["imu"] = ImuTerm(model, kalman.space)
        if "joint_states" in names:
            joints = JointMeasurement(model, kalman.space, 0.0, settings.joint_velocity_std)
            joints.starts = False
            self.observations["joint_states"] = joints
        self._unknowns = unknowns
        self.outputs = (*unknowns.channels(estimate), estimate)
        if model.joint_names:
            self.outputs += (Channel(JOINT_ESTIMATE, JointState, estimate.period, estimate.delay),)

    def reset(self, real_time: bool, command_timeout: float) -> None:
        super().reset(real_time, command_timeout)
        self._gate = ImuGate(self.rejected)
        self._force: list[float] | None = None  # The accelerometer's last reading,
        self._jolt = 0.0  # and by how much more than _IMPACT it differs from the one before.

    def hold(self, timeline: Timeline, stamp: int) -> None:
        """The external force cannot follow an impact exactly, so the velocity is then in doubt."""
        density = self.density
        if self._jolt > 0.0 and timeline.end is not None:
            density, dt = density.copy(), (stamp - timeline.end) / SECOND
            density[D_VELOCITY : D_VELOCITY + 3] += self._jolt**2 * dt / 4.0
        timeline.extend(stamp, self.u, density)

    def screen(self, channel: str, signal: Any) -> list[Any]:
        if channel == "imu":
            signal = self._gate.screen(signal)
            force = signal.linear_acceleration.tolist()
            self._force, self._jolt = force, math.dist(force, self._force or force) - _IMPACT
        return [signal]

    def report(self, stamp: int, belief: Belief | None) -> Outputs:
        odometry, shown = self.odometry(stamp, belief), belief or self.kalman.prior
        if belief:
            self._gate.twist = odometry.twist
            odometry.twist[3:] = belief.x[SPIN : SPIN + 3]
            odometry.twist_covariance[3:, 3:] = belief.P[D_SPIN : D_SPIN + 3, D_SPIN : D_SPIN + 3]
        outputs = [*self._unknowns.report(stamp, shown), (ODOMETRY_ESTIMATE, odometry)]
        if self.model.joint_names:
            outputs.append((JOINT_ESTIMATE, exact_joints(self.model, stamp, shown.x)))
        return outputs
