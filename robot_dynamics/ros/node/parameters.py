"""A part's settings as ROS parameters, named as in the scenario."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node

from robot_dynamics.core.errors import InputError, dotted
from robot_dynamics.core.parts.part import Part
from robot_dynamics.core.settings import Settings, is_live, plain, unit_of, validate
from robot_dynamics.scenario.schema import Scenario
from robot_dynamics.scenario.stack import Stack


def declare(node: Node, name: str, default: Any, description: str, live: bool = False) -> Any:
    """Declare a parameter, and return its value. Its type is free, so that 5 can stand for 5.0."""
    descriptor = ParameterDescriptor(
        description=description, read_only=not live, dynamic_typing=True
    )
    return plain(node.declare_parameter(name, default, descriptor).value)


def take_arguments(node: Node) -> dict[str, Any]:
    """Return the parameters that a node has declared from its arguments, and undeclare them.

    They are declared again with a description, and then get the same values.
    """
    given = {name: plain(item.value) for name, item in node.get_parameters_by_prefix("").items()}
    for name in given.keys() - {"use_sim_time"}:
        if not node.describe_parameter(name).read_only:  # rclpy adds one that is.
            node.undeclare_parameter(name)
    return given


def overridden(given: dict[str, Any], stack: Stack, part: Part) -> dict[str, Any]:
    """Return those of the node's arguments that change a key of the scenario, as overrides."""
    present = {name: value for name, value, _ in settings_of(stack, part)}
    return {
        name: value
        for name, value in given.items()
        if name.partition(".")[0] in Scenario.model_fields and present.get(name) != value
    }


def declare_settings(node: Node, stack: Stack, part: Part) -> None:
    """Declare a part's settings."""
    for name, value, field in settings_of(stack, part):
        description = f"{field.description}{f' [{unit_of(field)}]' if unit_of(field) else ''}"
        declare(node, name, value, description, is_live(field))


def allow_live_changes(node: Node, stack: Stack, part: Part) -> None:
    """Pass changed settings to the part, or refuse them with the reason."""
    if part.name not in stack.keys:
        return
    prefix = f"{dotted(stack.keys[part.name])}."

    def change(parameters: list[Any]) -> Any:
        data = part.settings.model_dump()
        ours = [parameter for parameter in parameters if parameter.name.startswith(prefix)]
        for parameter in ours:
            *blocks, key = parameter.name.removeprefix(prefix).split(".")
            target = data
            for block in blocks:
                target = target[block]
            target[key] = plain(parameter.value)
        try:
            if ours:
                part.retune(validate(type(part.settings), data))
        except InputError as error:
            return SetParametersResult(successful=False, reason=f"{prefix}{error}")
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(change)


def settings_of(stack: Stack, part: Part) -> Iterator[tuple[str, Any, FieldInfo]]:
    """Yield the name, value and declaration of each of a part's settings."""
    if part.name in stack.keys:
        yield from _flatten(dotted(stack.keys[part.name]), part.settings)
    if robot := part is stack.plant and stack.robots.get(""):
        for name, sensor in robot.plant.sensors.items():
            yield from _flatten(f"sensors.{name}", sensor.settings)


def _flatten(prefix: str, settings: Settings) -> Iterator[tuple[str, Any, FieldInfo]]:
    """Yield every setting that a ROS parameter can hold: no free-form blocks, and no matrices."""
    for key, field in type(settings).model_fields.items():
        value = getattr(settings, key)
        if isinstance(value, Settings):
            yield from _flatten(f"{prefix}.{key}", value)
            continue
        items = value if isinstance(value, list | tuple) else [value]
        kinds = {type(item) for item in items}
        if value is None or (len(kinds) == 1 and kinds <= {bool, int, float, str}):
            yield f"{prefix}.{key}", plain(value), field
