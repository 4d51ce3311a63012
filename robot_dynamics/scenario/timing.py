"""What a scenario schedules, and how long a run must be to reach all of it."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

from robot_dynamics.core.errors import Key
from robot_dynamics.scenario.schema import DEFAULT_DURATION, MAX_DURATION, Scenario
from robot_dynamics.scenario.stack import Robot

_END_MARGIN = 2.0  # [s] that a run goes on after the last thing that is asked of it


def scheduled(robot: Robot) -> Iterator[tuple[Key, float]]:
    """Yield the key and time [s] of each event, command of a schedule and controller's start."""
    for index, event in enumerate(robot.scenario.events):
        yield ("events", index), event.at
    for key, at in robot.reference.scheduled():
        yield ("reference", *key), at
    for part in robot.estimator_and_controllers:
        if robot.keys[part.name][0] == "controller" and getattr(part.settings, "start", 0) > 0:
            yield (*robot.keys[part.name], "start"), part.settings.start


def duration_of(scenario: Scenario, robots: Collection[Robot]) -> float | None:
    """Return the run's length [s]. If it is left out, it covers the task and all that is timed."""
    if "duration" in scenario.model_fields_set:
        return scenario.duration
    end = max(robot.reference.end or 0.0 for robot in robots)
    duration = math.ceil(end + _END_MARGIN) if end else DEFAULT_DURATION
    last = max([scenario.score_after, *(at for robot in robots for _, at in scheduled(robot))])
    if last > duration - 1.0 / scenario.plant.rate:
        duration = math.ceil(last + _END_MARGIN)
    return min(duration, MAX_DURATION)
