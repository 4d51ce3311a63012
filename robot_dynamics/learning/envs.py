"""A scenario as a Gymnasium Env, and as a VectorEnv."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.geometry.space import DIVERGED
from robot_dynamics.learning.episodes import Episodes

_FIRST, _NONE = np.zeros(1, dtype=np.int64), np.zeros(0, dtype=np.int64)


def _spaces(episodes: Episodes) -> tuple[Box, Box]:
    observations = Box(-DIVERGED, DIVERGED, (len(episodes.names),), np.float32)
    return observations, Box(-1.0, 1.0, (episodes.action_size,), np.float32)


def _episodes(scenario: Any, count: int, overrides: Any, options: dict[str, Any]) -> Episodes:
    """A registered environment brings its task's `usual` overrides, which the user's add to."""
    if options.pop("render_mode", None):
        raise InputError("it does not render. Run the policy with 'robot-dynamics sim --view'.")
    return Episodes(scenario, count, {**options.pop("usual", {}), **(overrides or {})}, **options)


def _limit_given_to_make() -> int | None:
    """Return the `max_episode_steps` of the `gymnasium.make` that is building this environment.

    `make` keeps that argument from the environment, and puts a TimeLimit around it. Such a wrapper
    can shorten an episode but not lengthen it. Registering a fixed limit instead would override
    the scenario's `duration`, and be wrong at any other `rate`.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code is not gymnasium.make.__code__:
        frame = frame.f_back
    if frame is None:
        return None
    given: int | None = frame.f_locals["max_episode_steps"]
    return given or frame.f_locals["env_spec"].max_episode_steps


class ScenarioEnv(gymnasium.Env[Any, Any]):
    """With a seed, it repeats the copy of a ScenarioVectorEnv that has that seed."""

    def __init__(
        self,
        scenario: str | os.PathLike[str],
        overrides: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        options.setdefault("max_episode_steps", _limit_given_to_make())
        self._episodes = episodes = _episodes(scenario, 1, overrides, options)
        self.batch, self.dt, self.observation_names = episodes.batch, episodes.dt, episodes.names
        self.observation_space, self.action_space = _spaces(episodes)
        self._seeded = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is None and not self._seeded:
            seed = int(self.np_random.integers(2**62))
        self._seeded = True
        return self._episodes.reset(_FIRST, seed)[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observations, rewards, terminated, truncated = self._episodes.step(
            np.reshape(action, (1, -1)), _NONE
        )
        return observations[0], float(rewards[0]), bool(terminated[0]), bool(truncated[0]), {}


class ScenarioVectorEnv(VectorEnv[Any, Any, Any]):
    """All copies step in one compiled call."""

    def __init__(
        self,
        scenario: str | os.PathLike[str],
        num_envs: int = 1,
        overrides: Mapping[str, Any] | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        modes = [mode.value for mode in AutoresetMode]
        if getattr(autoreset_mode, "value", autoreset_mode) not in modes:
            raise InputError(f"unknown mode. {choices(autoreset_mode, modes)}", "autoreset_mode")
        self._episodes = episodes = _episodes(scenario, num_envs, overrides, options)
        self.batch, self.dt, self.observation_names = episodes.batch, episodes.dt, episodes.names
        self.num_envs, self._mode = num_envs, AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self._mode}
        self.single_observation_space, self.single_action_space = _spaces(episodes)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._observations: Any = None
        self._over = np.zeros(num_envs, dtype=bool)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """`seed` is the first copy's, or a list of each one's. `reset_mask` may choose copies."""
        super().reset(seed=seed if isinstance(seed, int) else None)
        rows = np.arange(self.num_envs)
        if self._observations is None:
            seed = int(self.np_random.integers(2**62)) if seed is None else seed
            self._observations = np.zeros((self.num_envs, len(self.observation_names)), np.float32)
        elif options and "reset_mask" in options:
            rows = rows[options["reset_mask"]]
        seeds = np.asarray(seed)[rows] if np.shape(seed) == (self.num_envs,) else seed
        self._observations = self._observations.copy()
        self._observations[rows], self._over[rows] = self._episodes.reset(rows, seeds), False
        return self._observations, {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        waiting = self._over.nonzero()[0]  # Their episodes have ended, and this step starts anew.
        if self._observations is None or (len(waiting) and self._mode is AutoresetMode.DISABLED):
            raise gymnasium.error.ResetNeeded("Call reset() first, and for each episode that ends.")
        observations, rewards, terminated, truncated = self._episodes.step(actions, waiting)
        infos: dict[str, Any] = {}
        self._over = terminated | truncated
        if self._mode is AutoresetMode.SAME_STEP and self._over.any():
            ended = np.flatnonzero(self._over)
            for i in ended.tolist():
                infos = self._add_info(
                    infos, {"final_obs": observations[i].copy(), "final_info": {}}, i
                )
            observations[ended], self._over[:] = self._episodes.reset(ended), False
        self._observations = observations
        return observations, rewards, terminated, truncated, infos
