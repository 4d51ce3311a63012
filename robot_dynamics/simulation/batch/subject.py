"""What a batch copies: the plant of a scenario, or a model alone."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from robot_dynamics.core.settings import validate
from robot_dynamics.models.model import Model
from robot_dynamics.plant.objects import Objects
from robot_dynamics.plant.physics import Physics
from robot_dynamics.plant.sensing import Sensors, sensors_for
from robot_dynamics.plant.settings import PlantSettings
from robot_dynamics.scenario.build import build, starting_state
from robot_dynamics.scenario.source import ScenarioLike, checked_overrides, load
from robot_dynamics.scenario.stack import Robot
from robot_dynamics.sensors.sensor import Sensor

Subject = Model | Robot | ScenarioLike


def plant_of(scenario: ScenarioLike, overrides: Mapping[str, Any] | None) -> Robot:
    """Return a scenario's robot with its plant alone; of a team, the first."""
    alone: dict[str, Any] = {
        "controller": "none",
        "estimator": {"type": "truth", "rate": 1},
        "twin": None,
    }
    alone["plant.robots_collide"] = False
    stack = build(load(scenario, checked_overrides(overrides) | alone))
    robot = next(iter(stack.robots.values()))
    if len(stack.robots) > 1:
        warnings.warn(f"a batch copies only the first of the robots, {robot.name}", stacklevel=3)
    return robot


def parts_of(
    subject: Subject, overrides: Mapping[str, Any] | None
) -> tuple[Physics, dict[str, Sensor]]:
    """Return the physics to copy, and its sensors. A model's overrides are keys of `plant`."""
    if isinstance(subject, Model):
        settings = validate(PlantSettings, checked_overrides(overrides))
        objects = Objects(subject, settings)
        x0 = starting_state(subject, {}, settings, objects)
        physics = Physics(subject, settings, x0, objects=objects)
        physics.require_clear_start()
        return physics, sensors_for(Sensors(), subject, [])
    plant = (subject if isinstance(subject, Robot) else plant_of(subject, overrides)).plant
    return plant.physics, plant.sensors
