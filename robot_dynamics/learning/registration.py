"""The public ways to an environment. Gymnasium is imported only when one is used."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Mapping
from typing import Any

from robot_dynamics.core.errors import InputError


def make_env(
    scenario: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Return a scenario as a `gymnasium.Env`, in which a policy takes the controller's place.

    `scenario` is a shipped name, a path or a dict. `overrides` are values by dotted key, as in
    `--set`. The options are:

    - `observations`: a list of names and functions. The default is each sensor's values, and then
      the reference if it moves.
    - `action`: `"effort"` for the model's input, or `"position"` for a URDF's joint targets.
    - `action_scale`, `action_offset`: an action within ±1 stands for offset + scale × action. Each
      is one number, a list, or a dict by name.
    - `reward`, `terminated`: functions of `(state, action, target)` or of
      `(state, action, target, contacts)`. They get a row for each copy, and return one value each.
    - `rate`: the number of actions a second. The default is 50.
    - `randomize`: by parameter, the `(lowest, highest)` between which each episode draws it.
    - `max_episode_steps`: the length of an episode, or -1 for no end. The default is `duration`.
    - `render_mode`, `render_size`: `"rgb_array"`, and the pictures' `(width, height)` in pixels.
    - `method`, `threads`: as for `Batch`, but the default method is `"adaptive"`.

    The environment has the attributes `observation_names`, `action_names`, `action_offset`,
    `action_scale`, `dt` [s] and `batch`.
    """
    envs = _envs()
    env = envs.ScenarioEnv(scenario, overrides, **options)
    env.spec = envs.spec_of(scenario=scenario, overrides=overrides, **options)
    return env


def make_vector_env(
    scenario: str | os.PathLike[str] | Mapping[str, Any],
    num_envs: int,
    overrides: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Return `num_envs` copies of a scenario as a `gymnasium.vector.VectorEnv`.

    All copies step in one compiled call. The arguments and attributes are those of `make_env`, and
    the option `autoreset_mode` takes any of Gymnasium's three modes.
    """
    return _envs().ScenarioVectorEnv(scenario, num_envs, overrides, **options)


def register_envs() -> None:
    """Register the built-in tasks, so that `gymnasium.make` and `gymnasium.make_vec` find them.

    Their ids are `robot_dynamics/CartPoleSwingUp-v0`, `robot_dynamics/QuadrotorHover-v0` and
    `robot_dynamics/QuadrupedVelocity-v0`. Each takes `overrides` and the options of `make_env`.
    """
    _envs().register()


def _envs() -> Any:
    if importlib.util.find_spec("gymnasium") is None:
        raise InputError("this needs Gymnasium. Run pip install '.[gym]' in the checkout.")
    return importlib.import_module("robot_dynamics.learning.envs")
