"""Work out from a scenario what fails its run, and set each plant's supervisor up."""

from __future__ import annotations

import math
from collections.abc import Mapping

from robot_dynamics.core.parts.part import ExternalNode
from robot_dynamics.core.user_code import is_users
from robot_dynamics.plant.failures.detector import Criteria
from robot_dynamics.plant.failures.tracking_errors import DISTANCE
from robot_dynamics.plant.supervisor import Team
from robot_dynamics.scenario.stack import Robot

_NOISE_STDS = 2.0  # RMS distances between a fix and the truth that a robot may be off by


def supervise(robots: Mapping[str, Robot], duration: float | None) -> None:
    """Tell each robot's plant what fails a run of this length [s]."""
    relative = [robot for robot in robots.values() if robot.reference.relative]
    team = Team(len(relative))
    for name, robot in robots.items():
        supervisor = robot.plant.supervisor
        supervisor.name, supervisor.team = name, team if robot.reference.relative else None
        supervisor.score_after, supervisor.end = robot.scenario.score_after, duration or math.inf
        supervisor.watch(_criteria(robot), robot.family.detectors)
        robot.family.limit_reference(robot.reference, robot.estimator_and_controllers)


def _criteria(robot: Robot) -> Criteria:
    scenario, allowed = robot.scenario, set[str](robot.scenario.allow)
    robot.family.require_allowable(allowed)
    # An expectation that asks for one of these has allowed it.
    falls, margin = (scenario.expect.get(name) for name in ("falls", "track_margin_min"))
    if falls and ((falls.min or 0) > 0 or (falls.max or 0) >= 1):
        allowed.add("fall")
    if margin and min(margin.min or 0, margin.max or 0) < 0:
        allowed.add("off_track")

    # The default reference is no task unless one of our controllers follows it. A user's own
    # controller may have any aim, also behind our barrier filter.
    controllers = [
        part for part in robot.estimator_and_controllers if robot.keys[part.name][0] == "controller"
    ]
    first = [part for part in controllers[:1] if not isinstance(part, ExternalNode)]
    followed = any(not is_users(type(part)) for part in first)
    if not (scenario.reference or followed):
        allowed.add("lost_reference")
    starts = [getattr(part.settings, "start", 0.0) for part in controllers]
    sensors = robot.plant.sensors.values()
    noise = max((s.position_std * math.sqrt(len(s.position_axes) or 1) for s in sensors), default=0)
    distance = max(DISTANCE, robot.model.size, _NOISE_STDS * noise)
    return Criteria(frozenset(allowed), distance, scenario.score_after, max(starts, default=0.0))
