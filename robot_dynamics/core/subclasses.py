"""Check a user's subclass of a part, and the keys of its block, before it is built."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from types import FunctionType
from typing import Any

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.settings import validate
from robot_dynamics.core.user_code import is_users

_METHODS = ("__init__", "reset", "command", "estimate", "at", "measure")


def settings_for(kind: Any, base: type, given: Mapping[str, Any]) -> Any:
    """Return the settings with which to build `kind`, or raise an InputError that names the fix.

    `base` is the public class from which users derive such parts.
    """
    if is_users(kind) and issubclass(kind, base):
        for name in _METHODS:
            _require_arguments(kind, base, name)
    try:
        return validate(kind.Settings, given)
    except InputError as error:
        key = error.key[0] if error.key else None
        if not is_users(kind) or key not in given or key in kind.Settings.model_fields:
            raise
        fix = (
            f"To add this key to {kind.__name__}, declare it with a type in a nested"
            f" 'class Settings(rd.{base.__name__}.Settings):', and read self.settings.{key}."
        )
        raise InputError(f"{error.problem} {fix}", *error.key) from None


def _require_arguments(kind: type, base: type, name: str) -> None:
    """Refuse an override that cannot be called as the base class's method is."""
    own, inherited = inspect.getattr_static(kind, name, None), getattr(base, name, None)
    if not (inherited and isinstance(own, FunctionType) and is_users(own)):
        return
    wanted = list(inspect.signature(inherited).parameters)
    signature = inspect.signature(own, follow_wrapped=False)
    try:
        signature.bind(*wanted)
    except TypeError:
        fix = f"Write 'def {name}({', '.join(wanted)}):'."
        if name == "__init__":
            fix = "Remove it, and declare its arguments as keys of a nested class Settings."
            fix += " Set up any memory in reset(self)." * hasattr(base, "reset")
        problem = f"{kind.__name__}.{name} takes ({', '.join(signature.parameters)})."
        raise InputError(f"{problem} {fix}", "type") from None
