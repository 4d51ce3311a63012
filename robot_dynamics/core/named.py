"""A dict that answers a wrong name with the right ones."""

from __future__ import annotations

from typing import Any

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.settings import show


class Named(dict[str, Any]):
    """Values by name, for a user to read. The error for a wrong name lists the right ones."""

    def __missing__(self, name: str) -> Any:
        fix = choices(name, self) if self else "This robot has none."
        raise UnknownName(f"there is no {show(name)}. {fix}")


class UnknownName(InputError, KeyError):
    """A name that a dict of ours lacks."""
