"""The public ways to an environment. Gymnasium is imported only when one is used."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Mapping
from typing import Any

from robot_dynamics.core.errors import InputError
from robot_dynamics.learning.tasks import Hover, SwingUp, Walk

_ENVIRONMENTS: dict[str, dict[str, Any]] = {
    "CartPoleSwingUp-v0": {
        "scenario": "cart_pole_swingup",
        "task": SwingUp,
        "usual": {
            "duration": 8,
            "plant.initial_std": {"joint_position": 0.1, "joint_velocity": 0.1},
        },
    },
    "QuadrotorHover-v0": {
        "scenario": "quadrotor_hover",
        "task": Hover,
        "usual": {
            "duration": 8,
            "initial.position": [0, 0, 1.5],
            "plant.initial_std": {"position": 0.25, "orientation": 0.15, "velocity": 0.3},
        },
    },
    "QuadrupedVelocity-v0": {
        "scenario": "quadruped_trot",
        "task": Walk,
        "usual": {
            "duration": 20,
            "model.posture": "standing",
            "plant.initial_std": {"joint_velocity": 0.3},
        },
    },
}


def make_env(
    scenario: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None, **options: Any
) -> Any:
    """Return a scenario as a gymnasium.Env. docs/guides/train_a_policy.md lists the options."""
    return _envs().ScenarioEnv(scenario, overrides, **options)


def make_vector_env(
    scenario: str | os.PathLike[str],
    num_envs: int,
    overrides: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Return copies of a scenario as a gymnasium.vector.VectorEnv."""
    return _envs().ScenarioVectorEnv(scenario, num_envs, overrides, **options)


def register_envs() -> None:
    """Let `gymnasium.make` and `make_vec` find our environments, as robot_dynamics/NAME."""
    module = _envs().__name__
    import gymnasium

    for name, arguments in _ENVIRONMENTS.items():
        if f"robot_dynamics/{name}" not in gymnasium.registry:
            gymnasium.register(
                f"robot_dynamics/{name}",
                entry_point=f"{module}:ScenarioEnv",
                vector_entry_point=f"{module}:ScenarioVectorEnv",
                kwargs=arguments,
            )


def _envs() -> Any:
    if importlib.util.find_spec("gymnasium") is None:
        raise InputError("this needs Gymnasium. Run pip install '.[gym]' in the checkout.")
    return importlib.import_module("robot_dynamics.learning.envs")
