"""Finding the files that ship with the package."""

from __future__ import annotations

import itertools
import os
from pathlib import Path

from robot_dynamics.core.errors import RobotDynamicsError


def config_directory() -> Path:
    """Return `config/` of a checkout, or its copy under the prefix of a pip or colcon install."""
    package = Path(__file__).resolve().parents[2]
    own = [package.parent / "config"] if (package.parent / "package.xml").is_file() else []
    installed = (parent / "share/robot_dynamics/config" for parent in package.parents)
    for candidate in itertools.chain(own, installed):
        if (candidate / "scenarios").is_dir():
            return candidate
    raise RobotDynamicsError(f"found no share/robot_dynamics/config above {package}. Reinstall it.")


def shipped_scenarios() -> dict[str, Path]:
    """Return the shipped scenario files by name."""
    folder = config_directory() / "scenarios"
    files = sorted(name for name in os.listdir(folder) if name.endswith(".yaml"))
    return {name.removesuffix(".yaml"): folder / name for name in files}
