"""From a scenario to its parts."""

from __future__ import annotations

import copy
import math
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics import registry
from robot_dynamics.control.controller import Controller, command_channels
from robot_dynamics.errors import (
    InputError,
    Key,
    RobotDynamicsError,
    choices,
    describe_failure,
    within,
)
from robot_dynamics.estimation.estimator import Estimator, timing
from robot_dynamics.estimation.twin import Twin
from robot_dynamics.jit import Array
from robot_dynamics.models.model import Model, model
from robot_dynamics.models.unmodelled import Unmodelled
from robot_dynamics.models.urdf import Urdf
from robot_dynamics.parts.namespaces import Fleet, inside, namespaced
from robot_dynamics.parts.part import Channel, Outsider, Part
from robot_dynamics.plant.plant import Plant
from robot_dynamics.plant.settings import PlantSettings
from robot_dynamics.plant.streams import period_of
from robot_dynamics.references.reference import Reference
from robot_dynamics.scenario.schema import MAX_DURATION, Obstacle, Scenario, TruthSettings
from robot_dynamics.scenario.size import require_modest
from robot_dynamics.scenario.source import Source
from robot_dynamics.scenario.stack import Robot, Stack
from robot_dynamics.sensors.reports import estimate_channel
from robot_dynamics.settings import Settings, show, validate
from robot_dynamics.signals import SECOND


def build(source: Source) -> Stack:
    """Check a whole scenario and construct its parts. Nothing large is compiled yet."""
    with source.locating():
        scenario = validate(Scenario, source.data)
        robots = _team(source, scenario) if scenario.robots else {"": _robot(scenario, "", [""])}
    duration, ends = scenario.duration, [robot.reference.end or 0.0 for robot in robots.values()]
    if "duration" not in scenario.model_fields_set and any(ends):
        duration = min(math.ceil(max(ends) + 2.0), MAX_DURATION)
    with source.locating():
        require_modest(scenario, duration, next(iter(robots.values())).model.nx)

    keys: dict[str, Key] = {"plant": ("plant",)}
    keys |= {inside(name, part): key for name, r in robots.items() for part, key in r.keys.items()}
    if alone := robots.get(""):
        return Stack(source, scenario, robots, alone.plant, alone.followers, keys, duration)
    # All estimators fire before any controller, so that neighbours' estimates are equally fresh.
    followers = [namespaced(name, part) for name, r in robots.items() for part in r.followers]
    followers.sort(key=lambda part: keys[part.name] != ("estimator",))
    fleet = Fleet({name: robot.plant for name, robot in robots.items()})
    return Stack(source, scenario, robots, fleet, followers, keys, duration)


def starting_state(nominal: Model, initial: Mapping[str, Any], plant: PlantSettings) -> Array:
    """Return the state that `initial` gives. Without a position, a floating robot is set down."""
    x0 = nominal.start(initial, plant.ground_height)
    if isinstance(nominal, Urdf) and nominal.free_body and "position" not in initial:
        return nominal.world(1.0 / plant.rate, plant.ground).set_down(x0)
    return x0


def _team(source: Source, scenario: Scenario) -> dict[str, Robot]:
    robots: dict[str, Robot] = {}
    team = list(scenario.robots)
    for name, changes in scenario.robots.items():
        try:
            seed = scenario.seed << 32 | zlib.crc32(name.encode())
            data = source.changed({**changes, "seed": seed})
            robots[name] = _robot(validate(Scenario, data), name, team)
            if name == team[0]:  # Before the others take their time.
                require_modest(scenario, scenario.duration, robots[name].model.nx)
            if robots[name].model.space.names != robots[team[0]].model.space.names:
                problem = f"{name} and {team[0]} have different states. Give all robots the same."
                raise InputError(problem, "robots")
            if robots[name].scenario.plant.truth_rate != scenario.plant.truth_rate:
                raise InputError(
                    "all robots share one log. Set this for all.", "plant", "truth_rate"
                )
        except InputError as error:
            if error.key[:1] and error.key[0] in changes:
                error.key = ("robots", name, *error.key)
            raise
    return robots


def _robot(scenario: Scenario, name: str, team: Sequence[str]) -> Robot:
    with _block("model"):
        kind, parameters = _split(scenario.model, None, "model")
        nominal = Unmodelled(**parameters) if kind == "none" else model(kind, **parameters)
    if kind == "none":
        _check_unmodelled(scenario)
    ground = scenario.plant.ground_height
    with _block("initial"):
        x0 = starting_state(nominal, scenario.initial, scenario.plant)
    obstacles = _obstacles(scenario.obstacles, nominal)
    with _block("reference"):
        kind, given = _split(scenario.reference, nominal.defaults.reference, "reference")
        task = registry.lookup("reference", kind, Reference, nominal.family)  # type: ignore[type-abstract]
        reference = task(validate(task.Settings, given), nominal, x0, ground)
        reference.obstacles = obstacles
        reference.join(name, team)
        x0 = reference.begin(
            x0, bool({"position", "heading", "joint_position"} & set(scenario.initial))
        )

    with _block("estimator"):
        estimator, given = _split(scenario.estimator, "ekf", "estimator")
        truth_period = 0
        if estimator == "truth":
            rate = validate(TruthSettings, given).rate
            truth_period = period_of(rate, scenario.plant.rate, "rate")
    plant = Plant(
        scenario.plant, nominal, x0, scenario.sensors, scenario.events,
        copy.copy(reference), scenario.seed, truth_period,
    )  # fmt: skip

    robot = Robot(scenario, nominal, reference, plant, [], {})
    if estimator != "truth":
        with _block("estimator"):
            _add(robot, _estimator(robot, estimator, given), "estimator")
    _add_controllers(robot)
    if scenario.twin:
        with _block("twin"):
            if name:
                raise InputError("a twin watches one robot. Remove it, or 'robots'.")
            twin = Twin(scenario.twin, nominal, robot.channels, 1.0 / scenario.plant.rate)
            _add(robot, twin, "twin")
    with within("plant"):
        _check_external(robot, bool(name))
    command = robot.channels.get(nominal.ports[0].name)
    usual = max(nominal.command_timeout, 2.4 * command.period / SECOND if command else 0.0)
    timeout = scenario.plant.command_timeout or usual
    plant.settings = plant.settings.model_copy(update={"command_timeout": timeout})
    for part in robot.followers:
        if isinstance(part, Estimator | Twin):
            part.command_timeout = timeout
    return robot


def _check_unmodelled(scenario: Scenario) -> None:
    if scenario.plant.type != "external":
        problem = "without a model there is nothing to simulate. Set plant.type to external."
        raise InputError(problem, "model", "type")
    if scenario.initial:
        raise InputError("this is for our plant. Set estimator.initial instead.", "initial")
    for key in ("controller", "reference"):
        if getattr(scenario, key) not in ({}, {"type": "none"}):
            raise InputError("this needs a model. Give one, or remove this.", key)


def _check_external(robot: Robot, in_team: bool) -> None:
    settings, inputs = robot.scenario.plant, robot.model.inputs.blocks
    if settings.type != "external":
        for key in (key for key in ("remap", "torques") if getattr(settings, key)):
            raise InputError("this is for an external plant. Set plant.type, or remove it.", key)
        return
    if in_team or robot.scenario.estimator.get("type") == "truth":
        what = "runs one robot. Remove 'robots'" if in_team else "tells no truth. Use an estimator"
        raise InputError(f"an external plant {what}.", "type")
    if all(isinstance(part, Outsider) for part in robot.followers):
        raise InputError("nothing is left to run. Use our estimator or a controller.", "type")
    topics = {c.name for part in robot.followers for c in (*part.inputs, *part.outputs)}
    for name, topic in settings.remap.items():
        if name not in (known := sorted(topics | {"cmd_torques"})):
            raise InputError(f"unknown topic. {choices(name, known)}", "remap", name)
        if not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", topic, re.ASCII):
            raise InputError(
                f"'{topic}' is no topic's name. Write one like /imu/data.", "remap", name
            )
        others = (other for other in known if other != name)
        for other in (o for o in others if settings.remap.get(o, o).strip("/") == topic.strip("/")):
            raise InputError(f"'{topic}' is taken by {other}. Give each its own.", "remap", name)
    if settings.torques and "effort" not in inputs:
        raise InputError("this model's input is no joint effort. Remove this.", "torques")
    for joint in settings.torques if isinstance(settings.torques, tuple) else ():
        if joint not in (motors := inputs["effort"].axes) or settings.torques.count(joint) > 1:  # type: ignore[union-attr]
            problem = (
                "is named twice" if joint in motors else f"is no motor. {choices(joint, motors)}"
            )
            raise InputError(f"'{joint}' {problem.rstrip('.')}.", "torques")


def _obstacles(given: Sequence[Obstacle], nominal: Model) -> Array:
    axes = nominal.obstacle_axes
    for index, obstacle in enumerate(given):
        if not axes:
            raise InputError("this model has no position, so it meets none.", "obstacles")
        if len(obstacle.center) != len(axes):
            problem = f"got {list(obstacle.center)}; give [{', '.join(axes)}]."
            raise InputError(problem, "obstacles", index, "center")
    return np.array([(*obstacle.center, obstacle.radius) for obstacle in given])


def _estimator(robot: Robot, name: str, given: Mapping[str, Any]) -> Part:
    sensors = robot.plant.measurements
    if name == "external":
        validate(Settings, given)
        trigger, estimate = timing(robot.model, sensors)
        return Outsider("external_estimator", trigger, (estimate,))
    kind = registry.lookup("estimator", name, Estimator)  # type: ignore[type-abstract]
    return kind(validate(kind.Settings, given), robot.model, sensors)


def _add_controllers(robot: Robot) -> None:
    estimate = robot.channels[estimate_channel(robot.model, 0, 0).name]
    blocks, (usual, *rest) = robot.scenario.controller, robot.model.defaults.controllers
    listed = isinstance(blocks, list)
    if isinstance(blocks, dict):  # The first of a model's own chain brings the others with it.
        blocks = [blocks, *({"type": name} for name in rest if blocks.get("type", usual) == usual)]
    for index, block in enumerate(blocks):
        key = ("controller", index) if listed or index else ("controller",)
        with _block(*key if listed else key[:1]):
            name, given = _split(block, usual, "controller")
            if part := _controller(robot, name, given, estimate):
                _add(robot, part, *key)


def _controller(
    robot: Robot, name: str, given: Mapping[str, Any], estimate: Channel
) -> Part | None:
    if name in ("none", "external"):
        validate(Settings, given)
        commands = command_channels(robot.model, estimate.period, estimate.delay)
        return Outsider("external_controller", estimate, commands) if name == "external" else None
    kind = registry.lookup("controller", name, Controller)  # type: ignore[type-abstract]
    part = kind(validate(kind.Settings, given), robot.model, copy.copy(robot.reference), estimate)
    if kind.filters:
        command = robot.model.ports[0].name
        senders = [p for p in robot.followers if p.outputs[0].name == command]
        if not senders or f"desired/{command}" in robot.channels:
            example = f"[{{type: lqr}}, {{type: {name}}}]"
            raise InputError(f"this filters one controller before it, as in {example}.", "type")
        ports = {port.name: f"desired/{port.name}" for port in robot.model.ports}
        senders[0].outputs = tuple(
            replace(c, name=ports.get(c.name, c.name)) for c in senders[0].outputs
        )
        part.expect(senders[0].outputs[0])
    return part


def _add(robot: Robot, part: Part, *key: str | int) -> None:
    for other in (robot.plant, *robot.followers):
        for channel in {c.name for c in other.outputs} & {c.name for c in part.outputs}:
            raise InputError(f"{other.name} already sends {channel}. Keep one of the two.")
    if part.name in robot.keys:
        part.name += f"_{key[-1]}"
    robot.followers.append(part)
    robot.keys[part.name] = key


def _split(block: Mapping[str, Any], default: str | None, kind: str) -> tuple[str, dict[str, Any]]:
    """Return a block's type, and its other keys."""
    name = block.get("type", default)
    if not isinstance(name, str):
        got = f"got {show(name)}" if "type" in block else "this key is required"
        raise InputError(f"{got}. {choices('', registry.names(kind))}", "type")
    return name, {key: value for key, value in block.items() if key != "type"}


@contextmanager
def _block(*key: str | int) -> Iterator[None]:
    """Name the block in any error, including one from the constructor of a user's class."""
    with within(*key):
        try:
            yield
        except RobotDynamicsError:
            raise
        except Exception as error:
            raise InputError(f"cannot build this: {describe_failure(error)}") from error
