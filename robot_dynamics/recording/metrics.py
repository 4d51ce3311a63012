"""The numbers that a run is judged by."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.geometry.rotations import inverse, multiply, quat, rotate, unrotate
from robot_dynamics.geometry.vectors import vec
from robot_dynamics.recording.log import Log
from robot_dynamics.signals import Array

_STRIDE = 0.6  # [s]

# Unit and meaning. Those up to height_error leave out the time before `score_after`.
METRICS = {
    "position_rmse": ("m", "distance from the reference, root mean square"),
    "position_error_max": ("m", "the same, at its largest"),
    "position_error_final": ("m", "the same, at the end"),
    "heading_rmse": ("rad", "difference from the reference's heading, root mean square"),
    "velocity_rmse": ("m/s", "difference from the reference's velocity, root mean square"),
    "tilt_max": ("rad", "largest angle between the body's z axis and the vertical"),
    "forward_velocity": ("m/s", "walking robots: mean velocity along the heading"),
    "sideways_velocity": ("m/s", "walking robots: mean velocity to the left"),
    "yaw_rate": ("rad/s", "walking robots: mean rate of turn"),
    "speed_error": ("m/s", "walking robots: horizontal velocity error over 0.6 s, median"),
    "height_error": ("m", "walking robots: mean height above the reference's"),
    "height_loss": ("m", "furthest drop below the starting height, over the whole run"),
    "estimate_position_rmse": ("m", "distance of the estimate from the truth"),
    "estimate_velocity_rmse": ("m/s", "the same for velocity"),
    "sensor_position_rmse": ("m", "distance of odometry from the truth"),
    "nees": ("", "mean NEES a degree of freedom, of pose and linear velocity; 1 is consistent"),
    "clock_error": ("", "real time only: simulated time's deviation from the clock, as a fraction"),
    "latency_median": (
        "s",
        "real time only: from a sample being due to the command that answers it",
    ),
    "latency_p99": ("s", "the same, 99th percentile"),
    "mpc_update_median": ("s", "real time only: time that a whole MPC update takes"),
    "mpc_update_p99": ("s", "the same, 99th percentile"),
}


def measure(log: Log, score_after: float, fixes: tuple[Array, Array]) -> dict[str, float]:
    """Return the metrics that this log allows. `fixes` holds odometry's times and positions."""
    if not len(log.time):
        return {}
    truth, estimate, reference = log.truth, log.estimate, log.reference
    found: dict[str, float] = {}
    scored = log.time >= score_after - 1e-9
    if scored.any():
        distance = np.linalg.norm(truth["position"] - reference["position"], axis=1)[scored]
        turn = headings(truth["orientation"]) - headings(reference["orientation"])
        found |= {
            "position_rmse": _rms(distance),
            "position_error_max": distance.max(),
            "position_error_final": distance[-1],
            "heading_rmse": _rms(((turn + math.pi) % math.tau - math.pi)[scored]),
            "velocity_rmse": _rms((truth["velocity"] - reference["velocity"])[scored]),
            "tilt_max": tilts(truth["orientation"])[scored].max(),
        }
        if "foot_position" in truth:
            forward, sideways, yaw_rate = ground_speeds(truth)[scored].mean(axis=0)
            height = (truth["position"] - reference["position"])[scored, 2].mean()
            found |= {"forward_velocity": forward, "sideways_velocity": sideways}
            found |= {"yaw_rate": yaw_rate, "height_error": height}
            error = (truth["velocity"] - reference["velocity"])[scored, :2]
            found["speed_error"] = _stride_error(log.time[scored], error)
    found["height_loss"] = truth["position"][0, 2] - truth["position"][:, 2].min()

    known = estimate["known"].astype(bool)
    if known.any():
        for name in ("position", "velocity"):
            found[f"estimate_{name}_rmse"] = _rms((estimate[name] - truth[name])[known])
        if np.isfinite(estimate["nees"]).any():
            found["nees"] = float(np.nanmean(estimate["nees"]))
    times, positions = fixes
    within = times <= log.time[-1]
    if within.any():
        there = np.column_stack([np.interp(times, log.time, axis) for axis in truth["position"].T])
        found["sensor_position_rmse"] = _rms((positions - there)[within])
    return {name: float(found[name]) for name in METRICS if np.isfinite(found.get(name, np.nan))}


def nees(truth: dict[str, Array], estimate: dict[str, Array]) -> Array:
    """Return the normalised estimation error squared over 9; NaN where no covariance is given."""
    q_true, q_estimated = quat(truth["orientation"].T, 0), quat(estimate["orientation"].T, 0)
    turn = np.array(multiply(q_estimated, inverse(q_true))).T
    turn *= np.where(turn[:, 3:] < 0, -1.0, 1.0)
    rotation = 2.0 * turn[:, :3] / np.sinc(np.arccos(np.clip(turn[:, 3:], 0, 1)) / math.pi)
    pose_error = np.hstack((estimate["position"] - truth["position"], rotation))
    v_true = unrotate(q_true, vec(truth["velocity"].T, 0))
    v_estimated = unrotate(q_estimated, vec(estimate["velocity"].T, 0))

    total = np.zeros(len(turn))
    for error, covariance in (
        (pose_error, estimate["pose_covariance"]),
        (np.subtract(v_estimated, v_true).T, estimate["twist_covariance"][:, :3, :3]),
    ):
        given = estimate["known"].astype(bool) & np.isfinite(covariance).all(axis=(1, 2))
        given[given] = np.linalg.slogdet(covariance[given])[0] > 0
        weighted = np.linalg.solve(covariance[given], error[given][:, :, None])[:, :, 0]
        total[given] += np.sum(error[given] * weighted, axis=1)
        total[~given] = np.nan
    return total / 9


def headings(orientations: Array) -> Array:
    """Return the yaw [rad] of each quaternion in an array of shape (n, 4)."""
    x, y, _ = rotate(quat(orientations.T, 0), (1.0, 0.0, 0.0))
    return np.asarray(np.arctan2(y, x))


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


def _rms(errors: Array) -> float:
    return float(np.sqrt(np.sum(errors**2) / len(errors)))
