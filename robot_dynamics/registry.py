"""The names that a scenario's `type` keys take. A class is imported only when it is named."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from robot_dynamics.errors import InputError, RobotDynamicsError, choices, describe_failure

TYPES: dict[str, dict[str, str]] = {
    "model": {
        "quadrotor": "models.quadrotor:Quadrotor",
        "quadruped_srb": "models.quadruped_srb:QuadrupedSrb",
    },
    "reference": {
        "hover": "references.shapes:Hover",
        "goal_pose": "references.shapes:Hover",
        "trajectory": "references.shapes:Hover",
        "circle": "references.shapes:Circle",
        "figure8": "references.shapes:Figure8",
        "file": "references.file:FilePath",
        "velocity": "references.walking:Velocity",
        "cmd_vel": "references.walking:Walking",
        "schedule": "references.walking:Schedule",
    },
    "estimator": {
        "ekf": "estimation.ekf:Ekf",
    },
    "controller": {
        "cascade": "control.cascade:Cascade",
        "quadruped_mpc": "control.quadruped_mpc:QuadrupedMpc",
    },
}

# Types that name no class, because something else does the job or nothing does.
_KEYWORDS = {"estimator": ("truth", "external"), "controller": ("none", "external")}

T = TypeVar("T")


def lookup(kind: str, name: str, base: type[T]) -> type[T]:
    """Return the subclass of `base` for a shipped name, `file.py:Class` or `module:Class`."""
    if name in TYPES[kind]:
        name = f"robot_dynamics.{TYPES[kind][name]}"
    elif ":" not in name:
        fix = choices(name, [*TYPES[kind], *_KEYWORDS.get(kind, ())])
        raise InputError(
            f"unknown {kind} '{name}'. {fix} For your own, write file.py:Class.", "type"
        )
    source, _, class_name = name.rpartition(":")
    found = getattr(_import(source), class_name, None)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(
            f"{source} has no class '{class_name}' derived from {base.__name__}.", "type"
        )
    return found


def _import(source: str) -> ModuleType:
    try:
        if source.endswith(".py"):
            return _import_file(Path(source).resolve())
        return importlib.import_module(source)
    except RobotDynamicsError:
        raise
    except Exception as error:
        raise InputError(f"cannot import {source}: {describe_failure(error)}", "type") from error


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"there is no file {path}. Check the path.", "type")
    name = f"{path.stem}_{hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
