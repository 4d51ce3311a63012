"""A scenario as a Gymnasium Env, and as a VectorEnv. Importing this registers our tasks."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.geometry.space import DIVERGED
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import show
from robot_dynamics.learning.episodes import Episodes
from robot_dynamics.learning.tasks import REGISTERED
from robot_dynamics.scenario.source import ScenarioLike, checked_overrides
from robot_dynamics.simulation.batch.batch import Batch

_FIRST, _NONE = np.zeros(1, dtype=np.int64), np.zeros(0, dtype=np.int64)
_ENTRY_POINTS: dict[str, Any] = {
    "entry_point": f"{__name__}:ScenarioEnv",
    "vector_entry_point": f"{__name__}:ScenarioVectorEnv",
}
_RENDER_SIZE, _MAX_SIDE = (480, 320), 4096  # [pixels]
_OPTIONS = [*inspect.signature(Episodes).parameters][3:]


def register() -> None:
    """Add our tasks to Gymnasium's registry."""
    for name, arguments in REGISTERED.items():
        if f"robot_dynamics/{name}" not in gymnasium.registry:
            gymnasium.register(f"robot_dynamics/{name}", kwargs=arguments, **_ENTRY_POINTS)


def spec_of(**arguments: Any) -> EnvSpec:
    """Return the spec from which Gymnasium can make an environment with these arguments again."""
    bare: dict[str, Any] = {"order_enforce": False, "disable_env_checker": True}
    return EnvSpec("robot_dynamics/Scenario-v0", kwargs=arguments, **bare, **_ENTRY_POINTS)


class _Environment:
    """What a single and a vector environment share."""

    batch: Batch
    """The `rd.Batch` that holds the true state of every copy."""
    dt: float
    """The time [s] that one step lasts."""
    observation_names: list[str]
    """The name of each column of an observation."""
    action_names: list[str]
    """The input or the joint that each column of an action drives."""
    action_offset: Array
    """What an action of zero stands for, in the input's unit or as a joint's position."""
    action_scale: Array
    """What an action of one adds to `action_offset`."""
    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012
    render_mode: str | None

    def _build(
        self, scenario: ScenarioLike, count: int, overrides: Any, options: dict[str, Any]
    ) -> tuple[Box, Box]:
        """Make the episodes, and return the spaces of one copy's observation and action."""
        self.render_mode = mode = options.pop("render_mode", None)
        if mode not in (None, "rgb_array"):
            fix = "Use 'rgb_array'. Gymnasium's wrapper HumanRendering shows that in a window."
            raise InputError(f"got {show(mode)}. {fix}", "render_mode")
        self._size = _size_of(options.pop("render_size", _RENDER_SIZE))
        self._renderer: Any = None
        # A registered environment brings its task's `usual` overrides, which the user's add to.
        overrides = options.pop("usual", {}) | checked_overrides(overrides)
        for name in (name for name in options if name not in _OPTIONS):
            fix = choices(name, [*_OPTIONS, "overrides", "render_mode", "render_size"])
            raise InputError(f"unknown option. {fix}", name)
        self._episodes = episodes = Episodes(scenario, count, overrides, **options)
        self.batch, self.dt, actions = episodes.batch, episodes.dt, episodes.actions
        self.observation_names, self.action_names = episodes.observations.names, actions.names
        self.action_offset, self.action_scale = actions.offset, actions.scale
        fps = round(1.0 / self.dt, 9)
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": fps if fps % 1 else int(fps)}
        observations = Box(-DIVERGED, DIVERGED, (len(self.observation_names),), np.float32)
        return observations, Box(-1.0, 1.0, (len(self.action_names),), np.float32)

    def _pictures(self) -> Any:
        """Return a picture of each copy; or None, with a warning, if it has no render mode."""
        if self.render_mode is None:
            gymnasium.logger.warn("render() draws nothing without render_mode='rgb_array'.")
            return None
        # Stable-Baselines3 asks every environment for this mode, and few are ever drawn.
        from robot_dynamics.learning.rendering import Renderer

        if self._renderer is None:
            self._renderer = Renderer(self._episodes, self._size)
        return tuple(map(self._renderer.picture, range(len(self.batch))))


def _size_of(given: Any) -> tuple[int, int]:
    sides = given if isinstance(given, list | tuple) and len(given) == 2 else [None]
    if not all(isinstance(side, int | np.integer) and 0 < side <= _MAX_SIDE for side in sides):
        problem = f"got {show(given)}; give (width, height), each from 1 to {_MAX_SIDE} pixels."
        raise InputError(problem, "render_size")
    return int(given[0]), int(given[1])


def _warn_of_unknown(options: Mapping[str, Any] | None, *known: str) -> None:
    for name in (name for name in options or () if name not in known):
        fix = "To choose the start, make the environment with overrides of `initial`."
        warnings.warn(f"reset ignores the option {show(name)}. {fix}", stacklevel=3)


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


class ScenarioEnv(_Environment, gymnasium.Env[Any, Any]):
    """A scenario as a `gymnasium.Env`, which `rd.make_env` returns.

    With a seed, it repeats the copy of a vector environment that has that seed.
    """

    def __init__(
        self,
        scenario: ScenarioLike,
        overrides: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        options.setdefault("max_episode_steps", _limit_given_to_make())
        self.observation_space, self.action_space = self._build(scenario, 1, overrides, options)
        self._seeded = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        _warn_of_unknown(options)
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

    def render(self) -> Any:
        """Return a picture of the present state as RGB bytes, shape (height, width, 3)."""
        pictures = self._pictures()
        return pictures and pictures[0]


class ScenarioVectorEnv(_Environment, VectorEnv[Any, Any, Any]):
    """A `gymnasium.vector.VectorEnv` whose copies step in one compiled call."""

    def __init__(
        self,
        scenario: ScenarioLike,
        num_envs: int = 1,
        overrides: Mapping[str, Any] | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        modes = [mode.value for mode in AutoresetMode]
        if getattr(autoreset_mode, "value", autoreset_mode) not in modes:
            raise InputError(f"unknown mode. {choices(autoreset_mode, modes)}", "autoreset_mode")
        spaces = self._build(scenario, num_envs, overrides, options)
        self.num_envs, self._mode = num_envs, AutoresetMode(autoreset_mode)
        self.metadata["autoreset_mode"] = self._mode
        self.single_observation_space, self.single_action_space = spaces
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._observations: Any = None
        self._over = np.zeros(num_envs, dtype=bool)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """`seed` is the first copy's, or a list of each one's. `reset_mask` may choose copies."""
        _warn_of_unknown(options, "reset_mask")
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

    def render(self) -> Any:
        """Return a tuple with a picture of each copy as RGB bytes, shape (height, width, 3)."""
        return self._pictures()


register()  # So that `gymnasium.make("MODULE:ID")` finds them in a new process.
