"""What a scenario may ask of a plant that is someone else's, or of a robot without a model."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from robot_dynamics.errors import (
    InputError,
    choices,
    within,
)
from robot_dynamics.models.model import Model
from robot_dynamics.parts.part import Outsider, Part
from robot_dynamics.scenario.schema import Scenario
from robot_dynamics.scenario.stack import Robot

_TOPIC = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


def check_unmodelled(scenario: Scenario) -> None:
    """Refuse what `model: none` cannot do."""
    if scenario.plant.type != "external":
        problem = "without a model there is nothing to simulate. Set plant.type to external."
        raise InputError(problem, "model", "type")
    if scenario.initial:
        raise InputError("this is for our plant. Set estimator.initial instead.", "initial")
    for key in ("controller", "reference"):
        if getattr(scenario, key) not in ({}, {"type": "none"}):
            raise InputError("this needs a model. Give one, or remove this.", key)


def check_external(robot: Robot) -> None:
    """Check the keys of the `plant` block that concern an external one."""
    settings = robot.scenario.plant
    if settings.type != "external":
        for key in ("remap", "torques"):
            if getattr(settings, key):
                problem = "this is for an external plant. Set plant.type, or remove it."
                raise InputError(problem, key)
        return
    if robot.name:
        raise InputError("an external plant runs one robot. Remove 'robots'.", "type")
    if robot.scenario.estimator.get("type") == "truth":
        raise InputError("an external plant tells no truth. Use an estimator.", "type")
    if all(isinstance(part, Outsider) for part in robot.followers):
        raise InputError("nothing is left to run. Use our estimator or a controller.", "type")
    with within("remap"):
        _check_remap(settings.remap, robot.followers)
    with within("torques"):
        _check_torques(settings.torques, robot.model)


def _check_remap(remap: Mapping[str, str], parts: Sequence[Part]) -> None:
    ours = sorted({"cmd_torques", *(c.name for p in parts for c in (*p.inputs, *p.outputs))})
    for name, topic in remap.items():
        if name not in ours:
            raise InputError(f"unknown topic. {choices(name, ours)}", name)
        if not _TOPIC.fullmatch(topic):
            raise InputError(f"'{topic}' is no topic's name. Write one like /imu/data.", name)
        for other in ours:
            if other != name and remap.get(other, other).strip("/") == topic.strip("/"):
                raise InputError(f"'{topic}' is taken by {other}. Give each its own.", name)


def _check_torques(torques: tuple[str, ...] | bool, model: Model) -> None:
    if torques and "effort" not in model.inputs.blocks:
        raise InputError("this model's input is no joint effort. Remove this.")
    if isinstance(torques, bool):
        return
    for joint in torques:
        if joint not in (motors := model.inputs.blocks["effort"].axes):
            raise InputError(f"'{joint}' is no motor. {choices(joint, motors)}")
        if torques.count(joint) > 1:
            raise InputError(f"'{joint}' is named twice.")
