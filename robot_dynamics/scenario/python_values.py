"""What a scenario from Python may hold beyond YAML: a class as a `type`, and a built model."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.core import registry
from robot_dynamics.core.errors import InputError, Key
from robot_dynamics.core.settings import plain
from robot_dynamics.models.model import Model
from robot_dynamics.scenario.nested import map_values

TYPED_BLOCKS = ("model", "estimator", "controller", "reference")


def with_blocks(value: Any, key: Key = ()) -> Any:
    """Return a copy of the value at `key`, with a block in place of each class and built model."""
    return map_values(value, _as_block, key)


def require_savable(data: dict[str, Any]) -> None:
    """Raise an InputError if a scenario holds a class, which no file or other process can name."""

    def refuse_class(key: Key, value: Any) -> None:
        if isinstance(value, type):
            raise InputError(
                f"the class {value.__name__} exists only in this Python process, so the scenario"
                " cannot be saved or run on ROS. Put the class in a file, and write"
                f" file.py:{value.__name__}.",
                *key,
            )

    map_values(data, refuse_class)


def _as_block(key: Key, value: Any) -> Any:
    own = key[2:] if key[:1] == ("robots",) else key
    if isinstance(value, Model) and own == ("model",):
        return _block_of(value, key)
    if callable(value) and _kind_at(own):
        return {"type": _as_block((*key, "type"), value)}
    if isinstance(value, type) and own[-1:] == ("type",) and (kind := _kind_at(own[:-1])):
        return registry.name_of(kind, value) or value
    return value


def _kind_at(key: Key) -> str:
    """Return what the block at this key describes, such as "sensor", if it has a `type`."""
    match key:
        case (str(kind),) if kind in TYPED_BLOCKS:
            return kind
        case ("controller", int()):
            return "controller"
        case ("sensors", _):
            return "sensor"
        case ("model", "actuators", _):
            return "actuator"
    return ""


def _block_of(model: Model, key: Key) -> dict[str, Any]:
    """Return the block from which each part builds its own copy of a model."""
    parameters = model.parameters.model_dump(exclude_unset=True)
    rebuilt = model.rebuilt(parameters)
    for name in ("p", "input_limits", "state_limits", "max_step"):
        if not np.array_equal(getattr(model, name), getattr(rebuilt, name), equal_nan=True):
            raise InputError(
                f"this model's {name} was changed after it was built, and a scenario takes only its"
                " parameters. Pass the change to its constructor, or write it in its class.",
                *key,
            )
    return dict(with_blocks({"type": type(model), **plain(parameters)}, key))
