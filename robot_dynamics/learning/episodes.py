"""Episodes of a scenario in every copy of a batch. Gymnasium's two interfaces wrap this."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.jit import Array, Indices, kernel
from robot_dynamics.core.noise import draw
from robot_dynamics.core.settings import show
from robot_dynamics.core.signals import Mask
from robot_dynamics.learning.actions import Actions
from robot_dynamics.learning.observations import Observations
from robot_dynamics.learning.state import State, step_function
from robot_dynamics.learning.tasks import Task
from robot_dynamics.plant.failures.detector import Detector, Samples
from robot_dynamics.plant.failures.lost_reference import LostReference
from robot_dynamics.plant.streams import period_of
from robot_dynamics.plant.supervisor import sample_ticks
from robot_dynamics.scenario.schema import DEFAULT_DURATION, MAX_DURATION
from robot_dynamics.scenario.source import ScenarioLike
from robot_dynamics.scenario.stack import Robot
from robot_dynamics.simulation.batch.batch import Batch
from robot_dynamics.simulation.batch.subject import plant_of


@kernel
def _conclude(
    ticks: Indices, diverged: Mask, observations: Array, rewards: Array, terminated: Mask
) -> None:
    """End the episodes that have diverged. A step that only starts one gives no reward or end."""
    found = False
    for n in range(len(ticks)):  # Without a branch, it vectorises.
        running, reward = ticks[n] > 0, rewards[n]
        rewards[n] = reward if running & (not diverged[n]) else 0.0
        terminated[n] = running & (terminated[n] | diverged[n])
        found |= diverged[n]
    for n in range(len(ticks) if found else 0):
        for i in range(observations.shape[1] if diverged[n] else 0):
            observations[n, i] = 0.0


class Episodes:
    """The keyword arguments are the options that `make_env` describes."""

    def __init__(
        self,
        scenario: ScenarioLike,
        count: int,
        overrides: Mapping[str, Any] | None = None,
        *,
        rate: float = 50.0,
        observations: Any = None,
        action: str | None = None,
        action_scale: Any = None,
        action_offset: Any = None,
        randomize: Mapping[str, Any] | None = None,
        reward: Any = None,
        terminated: Any = None,
        max_episode_steps: int | None = None,
        task: type[Task] = Task,
        method: str = "adaptive",
        threads: int | None = None,
        seed: int = 0,
    ) -> None:
        if not (isinstance(rate, int | float) and 0.01 <= rate < math.inf):
            raise InputError(f"got {show(rate)}; give the actions a second.", "rate")
        limit = max_episode_steps
        if limit not in (None, -1) and not (isinstance(limit, int | np.integer) and limit > 0):
            problem = f"got {show(limit)}; give a whole number from 1, or -1 for no end."
            raise InputError(problem, "max_episode_steps")
        self.robot = robot = plant_of(scenario, overrides)
        self.batch = batch = Batch(robot, count, seed=seed, method=method, threads=threads)
        self._count = len(batch)
        self._steps = round(period_of(rate, robot.scenario.plant.rate, "rate") / 1e9 / batch.dt)
        self.dt = self._steps * batch.dt
        longest = math.ceil((robot.scenario.duration or DEFAULT_DURATION) / self.dt - 1e-9)
        longest = int(limit) if limit and limit > 0 else longest
        never = np.iinfo(np.int64).max  # NumPy compares ticks faster with an integer.
        self._last_tick = never if limit == -1 else min(longest * self._steps, never)
        self._warn_of_late_events()
        self._stride = sample_ticks(robot.scenario.plant.rate, self._steps)
        self.actions = Actions(robot, batch, action, action_scale, action_offset)
        with within("randomize"):
            self._ranges = {
                name: self._range(name, ends) for name, ends in (randomize or {}).items()
            }

        self.task = task(robot, batch, self.dt, min(longest, round(MAX_DURATION / self.dt)))
        self._reward, self._terminated = (
            usual if given is None else step_function(given, batch, name)
            for name, given, usual in (
                ("reward", reward, self.task.reward),
                ("terminated", terminated, self.task.terminated),
            )
        )
        self._detectors = self._detectors_of(robot) if terminated is None else []
        self._state = State(robot, batch, self.actions.names)
        self._keeps_actions = any(given is not None for given in (observations, reward, terminated))
        self.observations = Observations(
            observations, robot.plant.sensors, self._state, self.task, self._steps
        )

    def reset(self, rows: Indices, seeds: Any = None) -> Array:
        """Start an episode in these copies, and return their observations."""
        self._restart(rows, seeds)
        # A user's function also sees the copies that have diverged.
        with np.errstate(all="ignore"):
            return self.observations.reset(rows)

    def step(self, actions: Any, restart: Indices) -> tuple[Array, Array, Mask, Mask]:
        """Return the observations, the rewards, and which episodes are terminated or truncated.

        The copies in `restart` begin an episode instead, and give its first observation.
        """
        batch, (actions, values) = self.batch, self.actions.read(actions)
        with np.errstate(all="ignore"):
            failures: list[Mask] = []
            for _ in range(self._steps // self._stride):
                if self.actions.by_position:
                    batch.step(steps=self._stride, position=values)
                else:
                    batch.step(values, self._stride)
                failures += map(self._failed, self._detectors)
            seen = self._state, actions, self.task.target()
            rewards = self._per_copy(self._reward(*seen), "reward", np.float64)
            over = self._per_copy(self._terminated(*seen), "terminated", bool)
            for failed in failures:
                over |= failed
            if self._keeps_actions:
                self._state.last_action[:] = actions
            if len(restart):
                self._restart(restart)
            observations = self.observations.update(restart)
        _conclude(batch.copies.ticks, batch.diverged, observations, rewards, over)
        if self._keeps_actions:  # Only a user's function can give NaN for a copy that is running.
            self._warn_of_nan(observations, rewards)
        return observations, rewards, over, batch.copies.ticks >= self._last_tick

    def _warn_of_late_events(self) -> None:
        dt = self.batch.dt
        for i, event in enumerate(self.robot.plant.physics.events):
            if round(event.at / dt) >= self._last_tick:
                warnings.warn(
                    f"events.{i} never happens: it is due at {event.at:g} s, and an episode ends at"
                    f" {self._last_tick * dt:g} s. Make it earlier, or the episode longer.",
                    stacklevel=2,
                )
                return

    def _warn_of_nan(self, observations: Array, rewards: Array) -> None:
        if math.isnan(rewards.min()):
            what = "the reward"
        elif math.isnan(observations.min()):
            column = np.isnan(observations).any(axis=0).argmax()
            what = f"the observation '{self.observations.names[column]}'"
        else:
            return
        hint = "A target is NaN in each coordinate that the reference leaves open."
        warnings.warn(f"{what} is NaN, so no policy can learn from it. {hint}", stacklevel=2)

    def _restart(self, rows: Indices, seeds: Any = None) -> None:
        batch, copies = self.batch, self.batch.copies
        batch.reset(rows, seed=seeds)
        for name, (low, high) in self._ranges.items():
            shares = draw(copies.keys[rows], name, copies.ticks[rows], len(low), uniform=True)
            batch.assign(name, low + shares * (high - low), rows)
        self.task.start(rows)
        if self._keeps_actions:
            self._state.last_action[rows] = 0.0
        for detector in self._detectors:
            detector.reset(rows, batch.x.take(rows, axis=0))

    def _detectors_of(self, robot: Robot) -> list[Detector]:
        """Return those that would fail a run of this scenario."""
        context, reference = robot.plant.supervisor.context, robot.reference
        allowed = context.criteria.allowed
        # A target does not wait for the robot here. So on a track, only its edges count. And of a
        # formation only one robot is taken, which has no place by itself.
        if reference.corridor or reference.relative or not self.task.follows_reference:
            allowed |= {LostReference.kind}
        if self._last_tick * self.batch.dt < context.criteria.after:  # It counts only from then.
            allowed |= {LostReference.kind}
        context = replace(context, count=self._count, dt=self._stride * self.batch.dt)
        context = replace(context, hits=context.hits and self.batch.copies.hits)
        return [d for d in robot.family.detectors(context) if d.kind not in allowed]

    def _failed(self, detector: Detector) -> Mask:
        samples = Samples(self.batch.time[None], self.batch.x[None])
        if isinstance(detector, LostReference):
            samples.wanted = self.task.wanted()[None]
        failed: Mask = detector.update(samples)[0]
        return failed

    def _per_copy(self, values: Any, name: str, kind: Any) -> Any:
        found = np.array(values, dtype=kind)
        if found.shape != (self._count,):
            problem = f"it returned shape {found.shape}; return one value a copy, ({self._count},)."
            raise InputError(problem, name)
        return found

    def _range(self, name: str, ends: Any) -> tuple[Array, Array]:
        """Both ends are tried on the first copy, which its reset then undoes."""
        if not (isinstance(ends, list | tuple) and len(ends) == 2):
            raise InputError(f"got {show(ends)}; give (lowest, highest).", name)
        for end in ends:
            self.batch.set(name, end, [0])
        low, high = (np.zeros_like(self.batch.parameters[name]) + end for end in ends)
        if (low > high).any():
            raise InputError(f"got {show(ends)}; put the lowest first.", name)
        return low, high
