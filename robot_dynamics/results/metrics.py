"""The names, units and meanings of the numbers that a run is judged by."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

# BLOCK stands for a state block, and PARAMETER for a parameter that the filter estimates.
METRICS = {
    "BLOCK_rmse": ("its unit", "distance of BLOCK from the reference, root mean square"),
    "BLOCK_error_max": ("its unit", "largest distance of BLOCK from the reference"),
    "BLOCK_error_final": ("its unit", "distance of BLOCK from the reference at the end"),
    "tilt_max": ("rad", "free bodies: largest angle between the body's z axis and the vertical"),
    "forward_velocity": ("m/s", "walking robots: mean velocity along the heading"),
    "sideways_velocity": ("m/s", "walking robots: mean velocity to the left"),
    "yaw_rate": ("rad/s", "walking robots: mean rate of turn"),
    "speed_error": (
        "m/s",
        "walking robots: velocity error along and across the heading, over 0.6 s; median",
    ),
    "linear_velocity_rmse": ("m/s", "planar robots: error of the velocity, root mean square"),
    "turn_rate_rmse": ("rad/s", "planar robots: error of the yaw rate, root mean square"),
    "height_error": ("m", "walking robots: mean height above the reference's"),
    "height_loss": ("m", "free bodies: furthest drop below the starting height, in the whole run"),
    "progress": ("", "paths: share of the path, or of its first lap, that was driven"),
    "laps": ("", "racing: laps driven"),
    "lap_time": ("s", "racing: the first lap, from a standing start"),
    "track_margin_min": ("m", "least room between the vehicle's side and the track's edge"),
    "cornering_grip": (
        "",
        "racing: peak lateral acceleration in corners over the true μ g, median",
    ),
    "cornering_grip_min": ("", "racing: that share, in the corner where it is least"),
    "clearance_min": ("m", "least distance from an obstacle, in the whole run"),
    "input_peak": ("", "largest command as a share of its limit, in the whole run"),
    "energy_used": ("J", "work that the actuators did, with none won back, in the whole run"),
    "effort_peak": ("", "largest effort of an actuator over its true limit, in the whole run"),
    "saturation_time": ("s", "time for which any actuator was at a limit, in the whole run"),
    "energy_gain_max": ("J", "URDF: furthest rise of the energy above its lowest so far"),
    "kinetic_energy_final": ("J", "URDF: kinetic energy at the end"),
    "penetration_max": ("m", "URDF: deepest overlap of a contact, in the whole run"),
    "penetration_final": ("m", "URDF: deepest overlap at the end"),
    "rebound_height": (
        "m",
        "floating URDF: highest that the base gets after it first turns upward",
    ),
    "falls": ("", "floating URDF with joints: 1 if it tipped over, or collapsed after it stood"),
    "estimate_drift": ("", "URDF quadrupeds: the estimate's error at the end, over the distance"),
    "estimate_BLOCK_rmse": ("its unit", "distance of the estimate of BLOCK from the truth"),
    "estimate_PARAMETER_error": ("", "error of the estimate of PARAMETER over its value, median"),
    "sensor_position_rmse": ("m", "free bodies: distance of odometry from the truth"),
    "nees": ("", "mean NEES a degree of freedom of the estimate; 1 is consistent"),
    "twin_alarms": ("", "twin: alarms that it raised, in the whole run"),
    "twin_alarms_final": ("", "twin: alarms that stand at the end"),
    "twin_alarm_time": ("s", "twin: when it raised the first alarm, if any"),
    "twin_coverage": ("", "twin: share of the joints and of the whole run that had a residual"),
    "clock_error": ("", "real time only: simulated time's deviation from the clock, as a fraction"),
    "missed_periods": ("", "real time only: control periods whose command came late or never"),
    "latency_median": (
        "s",
        "real time only: from a sample being due to the command that answers it",
    ),
    "latency_p99": ("s", "the same, 99th percentile"),
    "mpc_update_median": ("s", "real time only: time that a whole MPC update takes"),
    "mpc_update_p99": ("s", "the same, 99th percentile"),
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
