"""Finding the files that ship with the package."""

from __future__ import annotations

from pathlib import Path

from robot_dynamics.core.errors import RobotDynamicsError


def config_directory() -> Path:
    """Return `config/` of a checkout, or its copy under the prefix of a pip or colcon install."""
    package = Path(__file__).resolve().parents[2]
    candidates = [parent / "share" / "robot_dynamics" / "config" for parent in package.parents]
    if (package.parent / "package.xml").is_file():
        candidates.insert(0, package.parent / "config")
    for candidate in candidates:
        if (candidate / "scenarios").is_dir():
            return candidate
    raise RobotDynamicsError(f"found no share/robot_dynamics/config above {package}. Reinstall it.")


def shipped_scenarios() -> dict[str, Path]:
    """Return the shipped scenario files by name."""
    return {path.stem: path for path in sorted(config_directory().glob("scenarios/*.yaml"))}
