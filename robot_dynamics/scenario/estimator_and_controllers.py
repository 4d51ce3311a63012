"""Build a robot's estimator, controllers and twin."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from robot_dynamics.control.controller import Controller, command_channels
from robot_dynamics.core import registry
from robot_dynamics.core.errors import InputError, Key
from robot_dynamics.core.parts.part import TIMEOUT_PERIODS, Channel, ExternalNode, Part
from robot_dynamics.core.settings import Settings, validate
from robot_dynamics.core.signals import SECOND
from robot_dynamics.core.subclasses import settings_for
from robot_dynamics.estimation.estimator import EstimatorPart, timing
from robot_dynamics.estimation.user import Estimator, UserEstimator
from robot_dynamics.scenario.blocks import building, split_type
from robot_dynamics.scenario.stack import Robot
from robot_dynamics.sensors.reports import estimate_channel


def add_estimator_and_controllers(
    robot: Robot, estimator: str | type, given: Mapping[str, Any]
) -> None:
    """Add them in the order of their updates. `given` holds the estimator's settings."""
    if estimator != "truth":
        with building("estimator"):
            _add(robot, _estimator(robot, estimator, given), "estimator")
    _add_controllers(robot)
    timeout = _share_command_timeout(robot)
    if settings := robot.scenario.twin:
        with building("twin"):
            if robot.name:
                raise InputError("a twin watches one robot. Remove it, or 'robots'.")
            tick = 1.0 / robot.scenario.plant.rate
            _add(robot, robot.family.twin(settings, robot.channels, tick, timeout), "twin")


def _estimator(robot: Robot, name: str | type, given: Mapping[str, Any]) -> Part:
    sensors = robot.plant.measurements
    if name == "external":
        validate(Settings, given)
        trigger, estimate = timing(robot.model, sensors)
        return ExternalNode("external_estimator", trigger, (estimate,))
    kind: Any = registry.lookup("estimator", name, Estimator, internal=EstimatorPart)
    settings = settings_for(kind, Estimator, given)
    if issubclass(kind, EstimatorPart):
        return kind(settings, robot.model, robot.plant.predictable)
    return UserEstimator(kind, settings, robot.model, sensors)


def _add_controllers(robot: Robot) -> None:
    estimate = robot.channels[estimate_channel(robot.model, 0, 0).name]
    given, (usual, *rest) = robot.scenario.controller, robot.family.defaults().controllers
    if isinstance(given, list):
        for index, block in enumerate(given):
            with building("controller", index):
                _add_controller(robot, block, estimate, ("controller", index))
        return
    with building("controller"):
        _add_controller(robot, given, estimate, ("controller",))
        if given.get("type", usual) == usual:
            for index, name in enumerate(rest, 1):
                _add_controller(robot, {"type": name}, estimate, ("controller", index))


def _add_controller(robot: Robot, block: Mapping[str, Any], estimate: Channel, key: Key) -> None:
    model = robot.model
    name, given = split_type(block, robot.family.defaults().controllers[0], "controller")
    if name in ("none", "external"):
        validate(Settings, given)
        if name == "external":
            commands = command_channels(model, estimate.period, estimate.delay)
            _add(robot, ExternalNode("external_controller", estimate, commands), *key)
        return
    kind = registry.lookup("controller", name, Controller)  # type: ignore[type-abstract]
    if "command" in kind.__abstractmethods__:
        raise InputError(f"{kind.__name__} needs a method command(self, t, x).", "type")
    settings = settings_for(kind, Controller, given)
    part = kind(settings, model, copy.copy(robot.reference), estimate)
    if kind.filters:
        part.expect(_divert_commands(robot, name if isinstance(name, str) else kind.__name__))
    _add(robot, part, *key)


def _divert_commands(robot: Robot, filter_type: str) -> Channel:
    """Make the controller so far send on desired/…, for a filter, and return its first channel."""
    command = robot.model.ports[0].name
    sender = next(
        (part for part in robot.estimator_and_controllers if part.outputs[0].name == command), None
    )
    if sender is None or f"desired/{command}" in robot.channels:
        example = f"[{{type: lqr}}, {{type: {filter_type}}}]"
        raise InputError(f"this filters one controller before it, as in {example}.", "type")
    ports = {port.name: f"desired/{port.name}" for port in robot.model.ports}
    sender.outputs = tuple(replace(c, name=ports.get(c.name, c.name)) for c in sender.outputs)
    return sender.outputs[0]


def _share_command_timeout(robot: Robot) -> float:
    """Give the plant and the estimator the command timeout [s], and return it."""
    plant, command = robot.plant, robot.channels.get(robot.model.ports[0].name)
    usual = max(
        robot.model.command_timeout, TIMEOUT_PERIODS * command.period / SECOND if command else 0.0
    )
    timeout = plant.settings.command_timeout or usual
    plant.settings = plant.settings.model_copy(update={"command_timeout": timeout})
    for part in robot.estimator_and_controllers:
        if isinstance(part, EstimatorPart):
            part.command_timeout = timeout
            # An external plant is braked by commands instead.
            simulated = plant.settings.type == "simulated" and plant.settings.safe_input is None
            part.robot_brakes = robot.model.brakes and simulated
    return timeout


def _add(robot: Robot, part: Part, *key: str | int) -> None:
    for other in (robot.plant, *robot.estimator_and_controllers):
        for channel in {c.name for c in other.outputs} & {c.name for c in part.outputs}:
            raise InputError(f"{other.name} already sends {channel}. Keep one of the two.")
    if part.name in robot.keys:
        part.name += f"_{key[-1]}"
    robot.estimator_and_controllers.append(part)
    robot.keys[part.name] = key
