"""From a scenario to its parts."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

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
from robot_dynamics.models.model import Model
from robot_dynamics.parts.part import ESTIMATE, Channel, Outsider, Part
from robot_dynamics.plant.plant import Plant
from robot_dynamics.plant.streams import period_of
from robot_dynamics.references.reference import Reference
from robot_dynamics.scenario.schema import MAX_DURATION, Scenario, TruthSettings
from robot_dynamics.scenario.source import Source
from robot_dynamics.settings import Settings, show, validate
from robot_dynamics.signals import SECOND, nanoseconds


@dataclass
class Stack:
    """All that a scenario describes, checked and wired by channel name, but not yet reset."""

    source: Source
    scenario: Scenario
    model: Model  # The nominal one.
    reference: Reference
    plant: Plant
    followers: list[Part]  # The estimator and controllers, in firing order.
    keys: dict[str, Key]  # Each part's block in the scenario, by part name.
    duration: float | None  # [s]

    @property
    def parts(self) -> list[Part]:
        return [self.plant, *self.followers]

    @property
    def end(self) -> int | None:
        """The time [ns] at which the run ends."""
        return None if self.duration is None else nanoseconds(self.duration)


def model(name: str, /, **parameters: Any) -> Model:
    """Return a model by its name in `robot-dynamics list`, with these parameters."""
    kind: Any = registry.lookup("model", name, Model)
    built: Model = kind(**parameters)
    return built


def build(source: Source) -> Stack:
    """Check a whole scenario and construct its parts. Nothing large is compiled yet."""
    with source.locating():
        scenario = validate(Scenario, source.data)
        with _block("model"):
            name, parameters = _split(scenario.model, None, "model")
            nominal = model(name, **parameters)
        ground = -math.inf if scenario.plant.ground is None else scenario.plant.ground
        with _block("initial"):
            x0 = nominal.start(scenario.initial, ground)
        with _block("reference"):
            name, given = _split(scenario.reference, nominal.defaults.get("reference"), "reference")
            kind = registry.lookup("reference", name, Reference)  # type: ignore[type-abstract]
            reference = kind(validate(kind.Settings, given), nominal, x0, ground)

        with _block("estimator"):
            estimator, given = _split(scenario.estimator, "ekf", "estimator")
            truth_period = 0
            if estimator == "truth":
                truth_period = period_of(
                    validate(TruthSettings, given).rate, scenario.plant.rate, "rate"
                )
        plant = Plant(
            scenario.plant, nominal, x0, scenario.sensors, scenario.events,
            copy.copy(reference), scenario.seed, truth_period,
        )  # fmt: skip

        duration = scenario.duration
        if "duration" not in scenario.model_fields_set and reference.end is not None:
            duration = min(math.ceil(reference.end + 2.0), MAX_DURATION)
        stack = Stack(
            source, scenario, nominal, reference, plant, [], {"plant": ("plant",)}, duration
        )
        if estimator != "truth":
            with _block("estimator"):
                _add(stack, _estimator(stack, estimator, given), "estimator")
        _add_controllers(stack)
        if scenario.plant.command_timeout is None:
            sent = (c for part in stack.followers for c in part.outputs)
            periods = [c.period / SECOND for c in sent if c.name == nominal.ports[0].name]
            timeout = max(nominal.command_timeout, 2.4 * max(periods, default=0.0))
            plant.settings = plant.settings.model_copy(update={"command_timeout": timeout})
        return stack


def _estimator(stack: Stack, name: str, given: Mapping[str, Any]) -> Part:
    sensors = stack.plant.measurements
    if name == "external":
        validate(Settings, given)
        trigger, estimate = timing(sensors)
        return Outsider("external_estimator", trigger, (estimate,))
    kind = registry.lookup("estimator", name, Estimator)  # type: ignore[type-abstract]
    return kind(validate(kind.Settings, given), stack.model, sensors)


def _add_controllers(stack: Stack) -> None:
    estimate = next(c for part in stack.parts for c in part.outputs if c.name == ESTIMATE)
    blocks = stack.scenario.controller
    for index, block in enumerate(blocks if isinstance(blocks, list) else [blocks]):
        key = ("controller", index) if isinstance(blocks, list) else ("controller",)
        with _block(*key):
            name, given = _split(block, stack.model.defaults.get("controller"), "controller")
            if part := _controller(stack, name, given, estimate):
                _add(stack, part, *key)


def _controller(
    stack: Stack, name: str, given: Mapping[str, Any], estimate: Channel
) -> Part | None:
    if name in ("none", "external"):
        validate(Settings, given)
        commands = command_channels(stack.model, estimate.period, estimate.delay)
        return Outsider("external_controller", estimate, commands) if name == "external" else None
    kind = registry.lookup("controller", name, Controller)  # type: ignore[type-abstract]
    return kind(validate(kind.Settings, given), stack.model, copy.copy(stack.reference), estimate)


def _add(stack: Stack, part: Part, *key: str | int) -> None:
    for other in stack.parts:
        for channel in {c.name for c in other.outputs} & {c.name for c in part.outputs}:
            raise InputError(f"{other.name} already sends {channel}. Keep one of the two.")
    if part.name in stack.keys:
        part.name += f"_{key[-1]}"
    stack.followers.append(part)
    stack.keys[part.name] = key


def _split(block: Mapping[str, Any], default: str | None, kind: str) -> tuple[str, dict[str, Any]]:
    """Return a block's type, and its other keys."""
    name = block.get("type", default)
    if not isinstance(name, str):
        got = f"got {show(name)}" if "type" in block else "this key is required"
        raise InputError(f"{got}. {choices('', registry.TYPES[kind])}", "type")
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
