"""The messages of a wheeled base that is not ours, worked out without the package's models."""

import numpy as np
from faults import Arrival
from helpers import stack
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

from robot_dynamics.core.parts.timekeeper import Timekeeper
from robot_dynamics.core.signals import SECOND, Imu, Odometry

EPOCH = 1_800_000_000 * SECOND
UNUSED = [2, 3, 4]  # of a planar odometry's six rows
PLANE = np.ix_((0, 1, 5), (0, 1, 5))
ANY, WHEELS = "external_ekf", "external_ekf_wheels"


class Rover:
    """It stands for 2 s, and then weaves. Its wheels are unequal, so their pose drifts.

    `motion(t)` gives another speed and turn rate, and `wheels(t, v, w)` what the wheels then read.
    """

    def __init__(self, duration=20, seed=0, motion=None, wheels=None):
        self.random = np.random.default_rng(seed)
        self.time = t = np.arange(0, duration + 1, 1e-3)
        moving = np.sin(np.clip(t - 2, 0, np.pi / 2)) ** 2
        self.v, self.w = moving * (0.8 + 0.3 * np.sin(0.7 * t)), moving * (0.3 + np.sin(0.9 * t))
        if motion:
            self.v, self.w = (rate + 0 * t for rate in motion(t))
        self.poses = self._integral(self.v, self.w)
        e = self.random.normal(0, (0.01, 0.02, 0.01))
        self._read = (1 + e[0]) * self.v, (1 + e[1]) * self.w + e[2] * self.v
        if wheels:
            self._read = wheels(t, self.v, self.w)
        self.drifting = self._integral(*self._read)

    def _integral(self, v, w):
        yaw = cumulative_trapezoid(w, self.time, initial=0)
        ways = v * np.cos(yaw), v * np.sin(yaw)
        return np.column_stack((*cumulative_trapezoid(ways, self.time, initial=0), yaw))

    def _ticks(self, rate):
        steps = self.random.uniform(0.6, 1.4, round(rate * self.time[-1])) * 1e3 / rate
        ticks = np.unique(np.cumsum(steps).astype(int))
        return ticks[ticks < len(self.time) - 1000]

    def odometry(self, rate=30, unused=1e12, latency=0.015, noise=(0.01, 0.02)):
        variances = np.array(((1e-3,) * 6, (1e-4, 1e-4, 0, 0, 0, 4e-4)))
        variances[:, UNUSED] = unused
        for k in self._ticks(rate).tolist():
            (x, y, yaw), error = self.drifting[k], self.random.normal(0, noise)
            pose = np.array((x, y, 0, 0, 0, np.sin(yaw / 2), np.cos(yaw / 2)))
            twist = np.array((self._read[0][k] + error[0], 0, 0, 0, 0, self._read[1][k] + error[1]))
            signal = Odometry(EPOCH + k * 10**6, pose, twist, *map(np.diag, variances))
            yield Arrival(k * 10**6 + round(latency * SECOND), "odom", signal)

    def imu(self, rate=100, angles=(0, 0, 0), place=(0, 0, 0), north=None, bias=None, noise=0.003):
        """With `north` [rad] it gives an orientation, whose heading counts from there.

        With a `bias` [rad/s] its gyro has that one, and no error of scale.
        """
        mount, drawn = Rotation.from_euler("xyz", angles), self.random.normal(0, 0.01, 3)
        bias, gain = (drawn, 1 + self.random.normal(0, 0.005)) if bias is None else (bias, 1)
        dv, dw = np.gradient(self.v, 1e-3), np.gradient(self.w, 1e-3)
        (x, y, _), v, w = place, self.v, self.w
        force = dv - dw * y - w**2 * x, v * w + dw * x - w**2 * y, 9.81 + 0 * v
        forces, spins = (mount.inv().apply(np.transpose(a)) for a in (force, (0 * w, 0 * w, w)))
        for k in self._ticks(rate).tolist():
            spin = gain * spins[k] + bias + self.random.normal(0, noise, 3)
            felt = forces[k] + self.random.normal(0, 0.05, 3)
            signal = Imu(EPOCH + k * 10**6, spin, felt, 9e-6 * np.eye(3), 2.5e-3 * np.eye(3))
            if north is not None:
                turn = Rotation.from_euler("z", self.poses[k, 2] + north) * mount
                signal.orientation, signal.orientation_covariance = turn.as_quat(), np.zeros((3, 3))
            yield Arrival(k * 10**6 + 10**6, "imu", signal)

    def errors(self, stamps, poses):
        """Return how far poses (n, 7) are from the truth in x, y [m] and heading [rad]."""
        true = self.poses[(np.array(stamps) - EPOCH + 500_000) // 10**6]
        poses = np.array(poses)
        yaws = Rotation.from_quat(poses[:, 3:]).as_euler("xyz")[:, 2]
        turns = np.angle(np.exp(1j * (yaws - true[:, 2])))
        return np.column_stack((poses[:, :2] - true[:, :2], turns))


def merged(*streams):
    return sorted((arrival for stream in streams for arrival in stream), key=lambda a: a.time)


class Filtered:
    def __init__(self, rover, arrivals, scenario=WHEELS, **settings):
        (ekf,) = stack(
            {f"estimator.{k}": v for k, v in settings.items()}, scenario
        ).estimator_and_controllers
        ekf.reset()
        keeper = Timekeeper(ekf, ekf.reset, external=True, takes_late=True)
        self.all = [
            ekf.update(now)[0][1]
            for a in arrivals
            for now in keeper.take(a.channel, a.signal, a.time)
        ]
        self.health, self.origin = ekf.health, keeper.origin
        self.known = [estimate for estimate in self.all if estimate.known]
        assert all(np.isfinite([*e.pose, *e.twist]).all() for e in self.all)
        if self.known:
            self.last, self.errors = self.known[-1], self.errors_of(rover, self.known)
            P = self.last.pose_covariance[PLANE]
            self.nees = self.errors[-1] @ np.linalg.solve(P, self.errors[-1]) / 3

    def errors_of(self, rover, estimates):
        return rover.errors([e.stamp + self.origin for e in estimates], [e.pose for e in estimates])
