"""A dict of arrays that answers a wrong name with an InputError."""

from __future__ import annotations

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import show


class Named(dict[str, Array]):
    """Arrays by name, with a row for each copy. A wrong name is answered with the right ones."""

    def __missing__(self, name: str) -> Array:
        fix = choices(name, self) if self else "This robot has none."
        raise UnknownName(f"there is no {show(name)}. {fix}")


class UnknownName(InputError, KeyError):
    """A name that `Named` lacks."""
