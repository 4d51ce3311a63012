"""What a scenario says about failures, for its plants and for Gymnasium."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_dynamics.errors import InputError
from robot_dynamics.models.quadruped_srb import QuadrupedSrb
from robot_dynamics.parts.part import Outsider
from robot_dynamics.plant.failures.detectors import Criteria
from robot_dynamics.plant.failures.tracking import DISTANCE
from robot_dynamics.plant.supervisor import Team
from robot_dynamics.references.flying.flight import Flight
from robot_dynamics.scenario.schema import Bounds
from robot_dynamics.scenario.stack import Robot

_NOISE_STDS = 2.0  # of a position sensor's noise that a robot may be off by


def supervise(robots: Mapping[str, Robot], duration: float | None) -> None:
    """Tell each robot's plant what fails a run of this length [s]."""
    relative = [robot for robot in robots.values() if robot.reference.relative]
    team = Team(len(relative))
    for name, robot in robots.items():
        supervisor = robot.plant.supervisor
        supervisor.name, supervisor.team = name, team if robot.reference.relative else None
        supervisor.score_after, supervisor.end = robot.scenario.score_after, duration or math.inf
        supervisor.judge_by(_criteria(robot))
        if isinstance(robot.reference, Flight):
            tilts = (getattr(part.settings, "max_tilt", math.pi) for part in robot.followers)
            robot.reference.max_tilt = min(tilts, default=math.pi)


def _criteria(robot: Robot) -> Criteria:
    scenario, allowed = robot.scenario, set[str](robot.scenario.allow)
    if "fall" in allowed and isinstance(robot.model, QuadrupedSrb):
        problem = "this model's body passes through the ground, so a run cannot go on after a fall."
        raise InputError(f"{problem} Remove 'fall', or use the model 'quadruped'.", "allow")
    # An expectation that asks for one of these has allowed it.
    expect, anything = scenario.expect, Bounds(min=0, max=0)
    if (falls := expect.get("falls") or anything).max is None or falls.max >= 1:
        allowed.add("fall")
    margin = expect.get("track_margin_min") or anything
    if margin.min is None or margin.min < 0:
        allowed.add("off_track")

    # The default reference is no task unless a controller of this scenario follows it.
    controllers = [
        part
        for part in robot.followers
        if robot.keys[part.name][0] == "controller" and not isinstance(part, Outsider)
    ]
    if not (scenario.reference or controllers):
        allowed.add("lost_reference")
    starts = [getattr(part.settings, "start", 0.0) for part in controllers]
    noise = max((_position_std(s.settings) for s in robot.plant.sensors.values()), default=0.0)
    distance = max(DISTANCE, robot.model.size, _NOISE_STDS * noise)
    return Criteria(frozenset(allowed), distance, scenario.score_after, max(starts, default=0.0))


def _position_std(sensor: Any) -> float:
    """Return the noise [m] of the position that a sensor with these settings gives, if any."""
    if "position" not in str(getattr(sensor, "measures", "")).replace("joint_position", ""):
        return float(getattr(sensor, "position_std", 0.0))
    given = sensor.std.values() if isinstance(sensor.std, dict) else [sensor.std]
    return max((float(np.max(std)) for std in given if not isinstance(std, dict)), default=0.0)
