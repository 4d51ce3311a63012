"""The messages of a wheeled base that is not ours, worked out without the package's models."""

import numpy as np
from faults import Arrival
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

from robot_dynamics.signals import SECOND, Imu, Odometry

EPOCH = 1_800_000_000 * SECOND
UNUSED = [2, 3, 4]  # of a planar odometry's six rows


class Rover:
    """It stands for 2 s, and then weaves. Its wheels are unequal, so their pose drifts."""

    def __init__(self, duration=20, seed=0):
        self.random = np.random.default_rng(seed)
        self.time = t = np.arange(0, duration + 1, 1e-3)
        moving = np.sin(np.clip(t - 2, 0, np.pi / 2)) ** 2
        self.v, self.w = moving * (0.8 + 0.3 * np.sin(0.7 * t)), moving * (0.3 + np.sin(0.9 * t))
        self.poses = self._integral(self.v, self.w)
        e = self.random.normal(0, (0.01, 0.02, 0.01))
        self._read = (1 + e[0]) * self.v, (1 + e[1]) * self.w + e[2] * self.v
        self.drifting = self._integral(*self._read)

    def _integral(self, v, w):
        yaw = cumulative_trapezoid(w, self.time, initial=0)
        ways = v * np.cos(yaw), v * np.sin(yaw)
        return np.column_stack((*cumulative_trapezoid(ways, self.time, initial=0), yaw))

    def _ticks(self, rate):
        steps = self.random.uniform(0.6, 1.4, round(rate * self.time[-1])) * 1e3 / rate
        ticks = np.unique(np.cumsum(steps).astype(int))
        return ticks[ticks < len(self.time) - 1000]

    def odometry(self, rate=30, unused=1e12, latency=0.015):
        variances = np.array(((1e-3,) * 6, (1e-4, 1e-4, 0, 0, 0, 4e-4)))
        variances[:, UNUSED] = unused
        for k in self._ticks(rate).tolist():
            (x, y, yaw), noise = self.drifting[k], self.random.normal(0, (0.01, 0.02))
            pose = np.array((x, y, 0, 0, 0, np.sin(yaw / 2), np.cos(yaw / 2)))
            twist = np.array((self._read[0][k] + noise[0], 0, 0, 0, 0, self._read[1][k] + noise[1]))
            signal = Odometry(EPOCH + k * 10**6, pose, twist, *map(np.diag, variances))
            yield Arrival(k * 10**6 + round(latency * SECOND), "odom", signal)

    def imu(self, rate=100, angles=(0, 0, 0), place=(0, 0, 0), north=None):
        """With `north` [rad] it gives an orientation, whose heading counts from there."""
        mount, bias = Rotation.from_euler("xyz", angles), self.random.normal(0, 0.01, 3)
        dv, dw = np.gradient(self.v, 1e-3), np.gradient(self.w, 1e-3)
        (x, y, _), v, w = place, self.v, self.w
        force = dv - dw * y - w**2 * x, v * w + dw * x - w**2 * y, 9.81 + 0 * v
        forces, spins = (mount.inv().apply(np.transpose(a)) for a in (force, (0 * w, 0 * w, w)))
        for k in self._ticks(rate).tolist():
            spin = spins[k] + bias + self.random.normal(0, 0.003, 3)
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
