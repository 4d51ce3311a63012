"""The EKF part: measurements in, an estimate out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from robot_dynamics.errors import InputError, within
from robot_dynamics.estimation.estimator import Estimator
from robot_dynamics.estimation.kalman import Belief
from robot_dynamics.estimation.process import InertialProcess, Process, VehicleProcess
from robot_dynamics.estimation.timeline import Gate, Timeline
from robot_dynamics.geometry import matrices
from robot_dynamics.geometry.rotations import quat, unrotate
from robot_dynamics.geometry.vectors import put, vec
from robot_dynamics.jit import Array, kernel
from robot_dynamics.models.free_body import ORIENTATION, VELOCITY
from robot_dynamics.models.model import Model
from robot_dynamics.parts.part import ESTIMATE, Channel, Outputs
from robot_dynamics.sensors.imu import BiasSettings, ImuObservation, resting_imu
from robot_dynamics.sensors.joints import VELOCITY_STD, JointObservation, exact_joints
from robot_dynamics.sensors.odometry import OdometryObservation, exact_odometry, odometry_jacobian
from robot_dynamics.sensors.sensor import Observation
from robot_dynamics.settings import setting
from robot_dynamics.signals import SECOND, UNKNOWN_VARIANCE, JointState, Odometry, nanoseconds

_MAX_AHEAD = SECOND  # How far past the newest trigger a measurement may be stamped.
_MAX_GAP = 10 * SECOND  # After a longer silence a fresh start beats a prediction.
_NOTICES = {
    "rejected measurements": "the gate rejected a measurement",
    "restarts": "the gate kept rejecting odometry, so the filter restarted from it",
}


class EkfSettings(BiasSettings):
    """Measurement noise is read from the messages. The bias keys say what the filter assumes."""

    model: Literal["inertial", "vehicle"] | None = setting(
        None, "predict from the IMU, or from the commands; default: inertial if there is an IMU"
    )
    process_noise: dict[str, Any] = setting(
        {}, "by state block, a random walk in its unit/√s that replaces the default"
    )
    joint_velocity_std: float = setting(VELOCITY_STD, "assumed joint speed noise", "rad/s", ge=0)
    gate: float = setting(
        5.0, "reject odometry as unlikely as this many σ", live=True, gt=0, le=1e6
    )
    recovery_time: float = setting(
        0.25, "restart from odometry after rejecting it for this long", "s", live=True, gt=0, le=1e6
    )
    history: float = setting(
        1.0, "how late a measurement may be, on top of its known delay", "s", gt=0, le=10
    )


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


class Ekf(Estimator):
    """Fires on each IMU sample, or on each odometry sample if there is no IMU."""

    name = "ekf"
    Settings = EkfSettings
    settings: EkfSettings

    def __init__(self, settings: EkfSettings, model: Model, sensors: Sequence[Channel]) -> None:
        super().__init__(settings, model, sensors)
        channels = {channel.name: channel for channel in sensors}
        if "odom" not in channels:
            raise InputError("the EKF needs odometry. Turn sensors.odom on, or use 'truth'.")
        inertial = settings.model != "vehicle" and "imu" in channels
        if settings.model == "inertial" and not inertial:
            raise InputError("this needs an IMU. Turn sensors.imu on, or use 'vehicle'.", "model")

        if not (inertial or model.smooth):
            raise InputError(
                "this robot's own model cannot be filtered. Use 'inertial', with an IMU.", "model"
            )

        self._process: Process
        with within("process_noise"):
            if inertial:
                self._process = InertialProcess(
                    model, channels["imu"], settings.process_noise, settings
                )
            else:
                self._process = VehicleProcess(
                    model, "imu" in channels, settings.process_noise, settings
                )
        space, targets = self._process.kalman.space, self._process.kalman.targets
        self._observations: dict[str, Observation] = {"odom": OdometryObservation(space)}
        if not inertial and "imu" in channels:
            self._observations["imu"] = ImuObservation(model, space, targets)
        if not inertial and "joint_states" in channels:
            std = settings.joint_velocity_std
            self._observations["joint_states"] = JointObservation(model, space, std)
        self.inputs = (*(channels[name] for name in self._observations), *self._process.inputs)
        if not inertial and model.joint_names:
            joints = Channel("joint_states/filtered", JointState, self.period, self.trigger.delay)
            self.outputs = (*self.outputs, joints)
        self._memory = nanoseconds(settings.history) + max(channel.delay for channel in sensors)
        self._work = np.zeros((3, 9, 9))

    def prepare(self) -> None:
        self.reset()
        x = self.model.space.origin()
        for stamp in (0, self.period):
            self.receive("odom", exact_odometry(stamp, x), stamp)
            self._stamp = stamp
            self.fire(stamp)
        if imu := self._observations.get("imu"):
            imu.linearize(resting_imu(0.0), self._process.prior.x, self.model.safe_input())

    def reset(self) -> None:
        super().reset()
        self._process.reset()
        self._stamp = 0
        self._pending: list[tuple[str, Any]] = []
        self._timeline = self._new_timeline()

    def retune(self, settings: EkfSettings) -> None:
        super().retune(settings)
        self._timeline.gate = self._gate()

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if channel == self.trigger.name:
            self._stamp = max(self._stamp, signal.stamp)
        observation = self._observations.get(channel)
        if not (
            observation.usable(signal)
            if observation
            else self._process.receive(channel, signal, now)
        ):
            self.health.count(f"dropped {channel}", now, f"dropped a NaN or incomplete {channel}")
        elif observation and signal.stamp > self._stamp + _MAX_AHEAD + self.trigger.delay:
            self.health.count(f"early {channel}", now, f"dropped {channel} stamped in the future")
        elif observation:
            self._pending.append((channel, signal))

    def fire(self, now: int) -> Outputs:
        stamp, end = self._stamp, self._timeline.end
        if end is not None and stamp - end > max(_MAX_GAP, 2 * self.period):
            self._timeline = self._new_timeline()
        if end != stamp:
            self._process.extend(self._timeline, stamp)
        if self._pending:
            pending, self._pending = self._pending, []
            for channel, signal in pending:
                if signal.stamp > stamp:
                    self._pending.append((channel, signal))
                elif not self._timeline.insert(self._observations[channel], signal):
                    self.health.count(
                        f"late {channel}", now, f"dropped {channel} that came too late"
                    )

        belief = self._timeline.belief()
        self.health.alarm = "" if belief else "waiting for odometry"
        outputs: Outputs = [(ESTIMATE, self._odometry(stamp, belief))]
        if len(self.outputs) > 1:
            x = (belief or self._process.prior).x
            outputs.append((self.outputs[1].name, exact_joints(self.model, stamp, x)))
        return outputs

    def _odometry(self, stamp: int, belief: Belief | None) -> Odometry:
        if belief is None:
            unknown = UNKNOWN_VARIANCE * np.eye(6)
            return Odometry(stamp, self._process.prior.x[:7], np.zeros(6), unknown, unknown)
        values, covariances = np.empty(13), np.empty((2, 6, 6))
        _describe(*belief, values, covariances, self._work)
        odometry = Odometry(stamp, values[:7], values[7:], covariances[0], covariances[1])
        self._process.spin(belief, odometry.twist, odometry.twist_covariance)
        return odometry

    def _gate(self) -> Gate:
        return Gate(self.settings.gate, nanoseconds(self.settings.recovery_time))

    def _new_timeline(self) -> Timeline:
        def report(what: str, stamp: int) -> None:
            self.health.count(what, stamp, _NOTICES[what])

        process = self._process
        return Timeline(process.kalman, process.prior, self._gate(), self._memory, report)
