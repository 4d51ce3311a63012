"""What a scenario's typed blocks share: `type` names a class, which checks the other keys."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from robot_dynamics.core import registry
from robot_dynamics.core.errors import (
    InputError,
    RobotDynamicsError,
    choices,
    describe_failure,
    within,
)


def split_type(
    block: Mapping[str, Any], default: str | None, kind: str, family: str = ""
) -> tuple[str | type, dict[str, Any]]:
    """Return a block's type, which is a name or a class, and its other keys."""
    name = block.get("type", default)
    if name is None:
        got = "got null" if "type" in block else "this key is required"
        raise InputError(f"{got}. {choices('', registry.allowed(kind, family))}", "type")
    return name, {key: value for key, value in block.items() if key != "type"}


@contextmanager
def building(*key: str | int) -> Iterator[None]:
    """Name the block in any error, including one from the constructor of a user's class."""
    with within(*key):
        try:
            yield
        except RobotDynamicsError:
            raise
        except Exception as error:
            raise InputError(f"cannot build this: {describe_failure(error)}") from error
