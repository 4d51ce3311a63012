"""Check and wire a scenario with an external plant, such as hardware, or without a model."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from robot_dynamics.control.controller import Controller
from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.parts.part import REFERENCE, STATE_REFERENCE, Channel, ExternalNode, Part
from robot_dynamics.core.signals import JointState
from robot_dynamics.models.model import Model
from robot_dynamics.scenario.schema import Scenario
from robot_dynamics.scenario.stack import Robot

JOINT_STATES, TORQUES, ENABLED = "joint_states", "cmd_torques", "enabled"
MESSAGES = {TORQUES: "std_msgs/Float64MultiArray", ENABLED: "std_msgs/Bool"}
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


def wire_external(robot: Robot) -> None:
    """Give the controllers the topics that they need without our plant.

    The first publishes the reference. Each hears a URDF robot's joints, to notice if they stop.
    The user is warned of the keys that only a run on our plant can follow.
    """
    scenario, first = robot.scenario, robot.estimator_and_controllers[0]
    if scenario.duration and "duration" in scenario.model_fields_set:
        first.warnings += ("duration is left out: a run with an external plant ends on Ctrl-C",)
    if any(scenario.expect.values()):
        first.warnings += ("expect is left out: an external plant sends no ground truth to judge",)
    controllers = [part for part in robot.estimator_and_controllers if isinstance(part, Controller)]
    measured = any(channel.name == JOINT_STATES for channel in robot.plant.measurements)
    for part in controllers:
        part.inputs = tuple(channel for channel in part.inputs if channel.name != REFERENCE)
        if robot.model.multibody and measured:
            part.inputs += (Channel(JOINT_STATES, JointState, repeated=True),)
    for part in controllers[:1]:
        part.outputs += tuple(
            c for c in robot.plant.outputs if c.name in (REFERENCE, STATE_REFERENCE)
        )


def torque_order(robot: Robot) -> list[int]:
    """Return the model's input for each entry of `cmd_torques`. It is empty without that topic."""
    if not (wanted := robot.scenario.plant.torques):
        return []
    motors = robot.model.inputs.blocks["effort"].axes
    return [motors.index(name) for name in (motors if wanted is True else wanted)]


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
    if all(isinstance(part, ExternalNode) for part in robot.estimator_and_controllers):
        raise InputError("nothing is left to run. Use our estimator or a controller.", "type")
    with within("remap"):
        _check_remap(settings.remap, robot.estimator_and_controllers)
    with within("torques"):
        _check_torques(settings.torques, robot.model)


def _check_remap(remap: Mapping[str, str], parts: Sequence[Part]) -> None:
    ours = sorted({TORQUES, *(c.name for p in parts for c in (*p.inputs, *p.outputs))})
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
    if isinstance(torques, bool) or not torques:
        return
    motors = model.inputs.blocks["effort"].axes
    for joint in torques:
        if joint not in motors:
            raise InputError(f"'{joint}' is no motor. {choices(joint, motors)}")
        if torques.count(joint) > 1:
            raise InputError(f"'{joint}' is named twice.")
    if missing := [joint for joint in motors if joint not in torques]:
        fix = "Name every motor"
        fix += ", or list those without one in model.passive" if model.multibody else ""
        raise InputError(f"this leaves out {', '.join(missing)}, which would get no torque. {fix}.")
