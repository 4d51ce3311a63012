"""The names, units and meanings of the numbers that a run is judged by."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

# BLOCK stands for a state block, and PARAMETER for a parameter that the filter estimates.
METRICS = {
    "BLOCK_rmse": ("its unit", "RMS error of BLOCK from the reference"),
    "BLOCK_error_max": ("its unit", "largest error of BLOCK from the reference"),
    "BLOCK_error_final": ("its unit", "error of BLOCK from the reference at the end of the run"),
    "tilt_max": ("rad", "free bodies: largest angle between the body's z axis and the vertical"),
    "forward_velocity": ("m/s", "walking robots: mean velocity along the heading"),
    "sideways_velocity": ("m/s", "walking robots: mean velocity to the left"),
    "yaw_rate": ("rad/s", "walking robots: mean yaw rate"),
    "speed_error": (
        "m/s",
        "walking robots: median error of the horizontal velocity, after averaging over 0.6 s",
    ),
    "linear_velocity_rmse": ("m/s", "planar robots: RMS error of the linear velocity"),
    "turn_rate_rmse": ("rad/s", "planar robots: RMS error of the yaw rate"),
    "height_error": ("m", "walking robots: mean of the body's height minus the reference height"),
    "height_loss": ("m", "free bodies: largest drop below the starting height, in the whole run"),
    "progress": ("", "paths: fraction of the path, or of its first lap, that was driven"),
    "laps": ("", "racing: number of laps driven"),
    "lap_time": ("s", "racing: time of the first lap, from a standing start"),
    "track_margin_min": ("m", "smallest distance between the vehicle's side and the track's edge"),
    "cornering_grip": (
        "",
        "racing: peak lateral acceleration in a corner divided by the true μ g, as the median"
        " over all corners",
    ),
    "cornering_grip_min": (
        "",
        "racing: peak lateral acceleration in a corner divided by the true μ g, in the corner"
        " where this is smallest",
    ),
    "clearance_min": ("m", "smallest distance from an obstacle, in the whole run"),
    "input_peak": ("", "largest command as a fraction of its limit, in the whole run"),
    "energy_used": ("J", "work done by the actuators, without regeneration, in the whole run"),
    "effort_peak": (
        "",
        "largest actuator effort as a fraction of its true limit, in the whole run",
    ),
    "saturation_time": ("s", "time for which any actuator was at a limit, in the whole run"),
    "energy_gain_max": (
        "J",
        "URDF robots: largest rise of the mechanical energy above its earlier minimum",
    ),
    "kinetic_energy_final": ("J", "URDF robots: kinetic energy at the end of the run"),
    "penetration_max": ("m", "URDF robots: deepest penetration at a contact, in the whole run"),
    "penetration_final": (
        "m",
        "URDF robots: deepest penetration at a contact, at the end of the run",
    ),
    "rebound_height": (
        "m",
        "floating URDF robots: greatest height of the base after its first bounce",
    ),
    "falls": (
        "",
        "floating URDF robots with joints: 1 if the robot tipped over or collapsed after"
        " standing, and otherwise 0",
    ),
    "estimate_drift": (
        "",
        "URDF quadrupeds: final drift of the position estimate, as a fraction of the distance"
        " walked",
    ),
    "estimate_BLOCK_rmse": ("its unit", "RMS error of the estimate of BLOCK from the truth"),
    "estimate_PARAMETER_error": ("", "median relative error of the estimate of PARAMETER"),
    "sensor_position_rmse": (
        "m",
        "free bodies: RMS error of the odometry's position from the truth",
    ),
    "nees": ("", "mean NEES of the estimate per degree of freedom; a consistent filter gives 1"),
    "twin_alarms": ("", "twin: number of alarms raised, in the whole run"),
    "twin_alarms_final": ("", "twin: number of alarms still active at the end of the run"),
    "twin_alarm_time": ("s", "twin: time of the first alarm, if there was one"),
    "twin_coverage": (
        "",
        "twin: fraction of the joints' residuals that were known, in the whole run",
    ),
    "clock_error": (
        "",
        "real time only: deviation of simulated time from the wall clock, as a fraction of the"
        " elapsed time",
    ),
    "missed_periods": (
        "",
        "real time only: number of control periods whose command was late or missing",
    ),
    "latency_median": (
        "s",
        "real time only: median time from when a sample is due until its command arrives",
    ),
    "latency_p99": (
        "s",
        "real time only: 99th percentile of the time from when a sample is due until its command"
        " arrives",
    ),
    "mpc_update_median": ("s", "real time only: median duration of an MPC update"),
    "mpc_update_p99": ("s", "real time only: 99th percentile of the duration of an MPC update"),
}
FIXED = tuple(name for name in METRICS if name.islower())  # Those that name no block.
_SPEEDS = ("forward_velocity", "sideways_velocity", "yaw_rate")  # The slowest robot is the worst.
_HIGHER_IS_BETTER = ("progress", "laps", "cornering_grip")


def describe(name: str, units: Mapping[str, str]) -> tuple[str, str]:
    """Return a metric's unit and meaning. `units` has those of the state blocks."""
    if name in METRICS:
        return METRICS[name]
    for pattern in sorted(METRICS, key=len, reverse=True):
        if match := re.fullmatch(re.sub("BLOCK|PARAMETER", "(.+)", pattern), name):
            unit, meaning = METRICS[pattern]
            unit = (units.get(match[1]) or _angular(match[1])) if unit else ""
            return unit, re.sub("BLOCK|PARAMETER", match[1].replace("_", " "), meaning)
    return "", ""


def worst(each: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return the metrics of several robots as one: the worst of each."""
    found = {}
    for name in each[0]:
        if all(name in metrics for metrics in each):
            values = [metrics[name] for metrics in each]
            if name == "nees":
                found[name] = max(values, key=lambda value: max(value, 1.0 / max(value, 1e-12)))
            elif name in _SPEEDS:
                found[name] = min(values, key=abs)
            elif name.endswith("_min") or name in _HIGHER_IS_BETTER:
                found[name] = min(values)
            else:
                found[name] = max(values, key=abs)
    return found


def _angular(block: str) -> str:
    return "rad" if block in ("heading", "orientation") else ""
