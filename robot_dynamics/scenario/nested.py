"""Change the values inside a scenario's nested dicts and lists."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from robot_dynamics.core.errors import Key


def map_values(data: Any, change: Callable[[Key, Any], Any], key: Key = ()) -> Any:
    """Return a copy in which `change(key, value)` replaces each value that is no dict or list."""
    if key[-2:] == ("heightfield", "heights"):  # It may have millions of numbers.
        return data
    if isinstance(data, dict):
        return {name: map_values(item, change, (*key, name)) for name, item in data.items()}
    if isinstance(data, list):
        return [map_values(item, change, (*key, index)) for index, item in enumerate(data)]
    return change(key, data)


def names_python_file(key: Key, value: Any) -> bool:
    """Tell whether this is a `type` of the form file.py:Class."""
    return key[-1:] == ("type",) and isinstance(value, str) and ".py:" in value


def names_file(key: Key) -> bool:
    """Tell whether text under this key is the path of a data file."""
    return key[-1:] == ("path",) or (key[-1:] == ("mesh",) and key[-3:-2] == ("objects",))
