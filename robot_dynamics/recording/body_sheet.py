"""Recording and scoring a free body, whose estimate is odometry."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from robot_dynamics.core.geometry.rotations import (
    headings,
    inverse,
    multiply,
    quat,
    rotate,
    unrotate,
    wrap,
)
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE, REFERENCE
from robot_dynamics.core.signals import UNKNOWN_VARIANCE, Array, Mask
from robot_dynamics.recording.logger.robot_logger import Columns, Sheet
from robot_dynamics.results.log import Log
from robot_dynamics.results.resampling import covered, interpolate, rms, squared_distances
from robot_dynamics.robots.legged.models.quadruped_srb import QuadrupedSrb
from robot_dynamics.robots.multirotor.quadrotor import Quadrotor

_STRIDE = 0.6  # [s]
_METRICS = (
    *("position_rmse", "position_error_max", "position_error_final", "heading_rmse"),
    *("velocity_rmse", "tilt_max", "forward_velocity", "sideways_velocity", "yaw_rate"),
    *("speed_error", "height_error", "height_loss", "estimate_position_rmse"),
    *("estimate_velocity_rmse", "sensor_position_rmse", "nees"),
)


class BodySheet(Sheet):
    def columns(self) -> Columns:
        return {
            REFERENCE: (13, lambda s: (s.poses, s.velocities)),
            ODOMETRY_ESTIMATE: (
                85,
                lambda s: (s.pose, s.twist, s.pose_covariance, s.twist_covariance),
            ),
            "odom": (3, lambda s: (s.pose[:3],)),
        }

    def fill(self, log: Log) -> None:
        """Where the estimate's `known` is false there was none, and the nearest one stands in."""
        rows = _interpolate_poses(log.time, *self.read(REFERENCE))
        log.reference = {
            "position": rows[:, :3],
            "orientation": rows[:, 3:7],
            "velocity": rows[:, 7:10],
            "angular_velocity": rows[:, 10:13],
        }
        times, rows = self.read(ODOMETRY_ESTIMATE)
        known = ~(rows[:, 13] >= UNKNOWN_VARIANCE) & rows[:, 3:7].any(axis=1)
        times, rows = _sound(times[known], rows[known])
        rows = _interpolate_poses(log.time, times, rows)
        log.estimate = {
            "position": rows[:, :3],
            "orientation": rows[:, 3:7],
            "velocity": np.array(rotate(quat(rows.T, 3), vec(rows.T, 7))).T,
            "angular_velocity": rows[:, 10:13],
            "pose_covariance": rows[:, 13:49].reshape(-1, 6, 6),
            "twist_covariance": rows[:, 49:].reshape(-1, 6, 6),
            "known": covered(log.time, times),
        }
        log.estimate["nees"] = _nees(log.truth, log.estimate)

    def bounds(self) -> dict[str, Array]:
        """Those of rotors and legs are the true robot's, as it starts."""
        found, true = super().bounds(), self.robot.plant.physics.models[0]
        if isinstance(true, Quadrotor) and true.parameters.rotors:
            found["rotor_speed"] = np.outer((0, true.parameters.max_rotor_speed), np.ones(4))
            found["thrust"] = np.array([[0.0], [true.max_thrust]])
        if isinstance(true, QuadrupedSrb):
            found |= foot_bounds(true)
        return found

    def own_metric_names(self) -> Iterable[str]:
        return _METRICS

    def own_metrics(self, log: Log, scored: Mask) -> dict[str, float]:
        """Those of the estimate, and the loss of height, are over the whole run."""
        truth, estimate = log.truth, log.estimate
        found = _tracking(log, scored) if scored.any() else {}
        found["height_loss"] = truth["position"][0, 2] - truth["position"][:, 2].min()
        if (known := estimate["known"]).any():
            for name in ("position", "velocity"):
                found[f"estimate_{name}_rmse"] = rms((estimate[name] - truth[name])[known])
            if np.isfinite(estimate["nees"]).any():
                found["nees"] = float(np.nanmean(estimate["nees"]))
        times, positions = _sound(*self.read("odom"))
        if (within := times <= log.time[-1]).any():
            there = interpolate(times, log.time, truth["position"])
            found["sensor_position_rmse"] = rms((positions - there)[within])
        return found


def foot_bounds(model: QuadrupedSrb) -> dict[str, Array]:
    """Return the range of each foot's vertical force [N], and of its sideways force over that."""
    most = {"foot_load": model.parameters.max_foot_force, "foot_grip": model.parameters.friction}
    return {name: np.outer((0, value), np.ones(4)) for name, value in most.items()}


def _tracking(log: Log, scored: Mask) -> dict[str, float]:
    truth, reference = log.truth, log.reference
    offset = (truth["position"] - reference["position"])[scored]
    slip = (truth["velocity"] - reference["velocity"])[scored]
    distance = np.linalg.norm(offset, axis=1)
    turn = headings(truth["orientation"]) - headings(reference["orientation"])
    found = {
        "position_rmse": rms(distance),
        "position_error_max": distance.max(),
        "position_error_final": distance[-1],
        "heading_rmse": rms(wrap(turn)[scored]),
        "velocity_rmse": rms(slip),
        "tilt_max": tilts(truth["orientation"])[scored].max(),
    }
    if "foot_position" in truth:
        forward, sideways, yaw_rate = ground_speeds(truth)[scored].mean(axis=0)
        found |= {"forward_velocity": forward, "sideways_velocity": sideways}
        found |= {"yaw_rate": yaw_rate, "height_error": offset[:, 2].mean()}
        miss = (ground_speeds(truth) - ground_speeds(reference, spin_in_world=True))[scored]
        found["speed_error"] = _stride_error(log.time[scored], miss[:, :2])
    return found


def _nees(truth: dict[str, Array], estimate: dict[str, Array]) -> Array:
    """Return the NEES of pose and linear velocity over 9; NaN where no covariance is given."""
    errors = estimate_errors(truth, estimate)
    total = squared_distances(errors[:, :6], estimate["pose_covariance"])
    total += squared_distances(errors[:, 6:], estimate["twist_covariance"][:, :3, :3])
    return np.where(estimate["known"], total / 9, np.nan)


def estimate_errors(truth: dict[str, Array], estimate: dict[str, Array]) -> Array:
    """Return estimate ⊖ truth in the axes of odometry's covariances, shape (n, 9).

    That is position [m] and rotation [rad] in the world frame, and velocity [m/s] in the body's.
    """
    q_true, q_estimated = quat(truth["orientation"].T, 0), quat(estimate["orientation"].T, 0)
    turn = np.array(multiply(q_estimated, inverse(q_true))).T
    turn *= np.where(turn[:, 3:] < 0, -1.0, 1.0)
    rotation = 2.0 * turn[:, :3] / np.sinc(np.arccos(np.clip(turn[:, 3:], 0, 1)) / math.pi)
    v_true = unrotate(q_true, vec(truth["velocity"].T, 0))
    v_error = np.subtract(unrotate(q_estimated, vec(estimate["velocity"].T, 0)), v_true).T
    return np.hstack((estimate["position"] - truth["position"], rotation, v_error))


def ground_speeds(body: dict[str, Array], spin_in_world: bool = False) -> Array:
    """Return the forward and sideways velocity [m/s] and the yaw rate [rad/s], shape (n, 3)."""
    yaw, (vx, vy, _) = headings(body["orientation"]), body["velocity"].T
    spin = vec(body["angular_velocity"].T, 0)
    yaw_rate = (spin if spin_in_world else rotate(quat(body["orientation"].T, 0), spin))[2]
    c, s = np.cos(yaw), np.sin(yaw)
    return np.column_stack((c * vx + s * vy, c * vy - s * vx, yaw_rate))


def tilts(orientations: Array) -> Array:
    """Return the angle [rad] from the vertical of each quaternion in an array of shape (n, 4)."""
    x, y, z = rotate(quat(orientations.T, 0), (0.0, 0.0, 1.0))
    return np.asarray(np.arctan2(np.hypot(x, y), z))


def _stride_error(time: Array, error: Array) -> float:
    """The mean over a stride leaves out a gait's own sway, and the median a passing push."""
    count = max(1, int(np.searchsorted(time, time[0] + _STRIDE - 1e-9)))
    totals = np.cumsum(np.vstack((np.zeros(2), error)), axis=0)
    return float(np.median(np.linalg.norm(totals[count:] - totals[:-count], axis=1)) / count)


def _sound(times: Array, rows: Array) -> tuple[Array, Array]:
    """Leave out the samples whose pose or twist is not finite."""
    kept = np.isfinite(rows[:, :13]).all(axis=1)
    return times[kept], rows[kept]


def _interpolate_poses(wanted: Array, times: Array, rows: Array) -> Array:
    """As `interpolate`, for rows that start with a pose. Its quaternion keeps its length."""
    flipped = np.cumsum(np.sum(rows[1:, 3:7] * rows[:-1, 3:7], axis=1) < 0) % 2 == 1
    rows[1:][flipped, 3:7] *= -1.0
    found = interpolate(wanted, times, rows)
    found[:, 3:7] /= np.linalg.norm(found[:, 3:7], axis=1, keepdims=True)
    return found
