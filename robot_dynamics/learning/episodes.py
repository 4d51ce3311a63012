"""Episodes of a scenario in every copy of a batch. Gymnasium's two interfaces wrap this."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.jit import Array, Indices, kernel
from robot_dynamics.core.noise import draw
from robot_dynamics.core.settings import show
from robot_dynamics.core.signals import Mask
from robot_dynamics.learning.readings import ALL, Reading
from robot_dynamics.learning.tasks import Blocks, Task
from robot_dynamics.plant.failures.detector import Detector, Samples
from robot_dynamics.plant.failures.lost_reference import LostReference
from robot_dynamics.plant.streams import period_of
from robot_dynamics.plant.supervisor import sample_ticks
from robot_dynamics.scenario.schema import DEFAULT_DURATION, MAX_DURATION
from robot_dynamics.scenario.stack import Robot
from robot_dynamics.simulation.batch.batch import Batch, plant_of

StepFunction = Callable[[Blocks, Array, Blocks], Any]


@kernel
def _scale_rows(actions: Array, center: Array, scale: Array, clipped: Array, values: Array) -> None:
    """Clip the actions to ±1, and set the inputs that they stand for. A NaN stays."""
    for i in range(len(center)):
        for n in range(len(actions)):
            action = actions[n, i]
            clipped[n, i] = action = -1.0 if action < -1.0 else 1.0 if action > 1.0 else action
            values[n, i] = center[i] + scale[i] * action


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
    """Actions lie within ±1. An observation is each sensor's values, and then any moving target."""

    def __init__(
        self,
        scenario: str | os.PathLike[str],
        count: int,
        overrides: Mapping[str, Any] | None = None,
        *,
        rate: float = 50.0,
        action: str | None = None,
        randomize: Mapping[str, Any] | None = None,
        reward: StepFunction | None = None,
        terminated: StepFunction | None = None,
        max_episode_steps: int | None = None,
        task: type[Task] = Task,
        method: str = "adaptive",
        **options: Any,
    ) -> None:
        """Further `options` are the Batch's."""
        if not (isinstance(rate, int | float) and 0.01 <= rate < math.inf):
            raise InputError(f"got {show(rate)}; give the actions a second.", "rate")
        limit = max_episode_steps
        if limit not in (None, -1) and not (isinstance(limit, int | np.integer) and limit > 0):
            problem = f"got {show(limit)}; give a whole number from 1, or -1 for no end."
            raise InputError(problem, "max_episode_steps")
        robot = plant_of(scenario, overrides)
        self.batch = batch = Batch(robot, count, method=method, **options)
        self._count = len(batch)
        self._steps = round(period_of(rate, robot.scenario.plant.rate, "rate") / 1e9 / batch.dt)
        self.dt = self._steps * batch.dt
        longest = math.ceil((robot.scenario.duration or DEFAULT_DURATION) / self.dt - 1e-9)
        longest = int(limit) if limit and limit > 0 else longest
        never = np.iinfo(np.int64).max  # NumPy compares ticks faster with an integer.
        self._last_tick = never if limit == -1 else min(longest * self._steps, never)
        self._stride = sample_ticks(robot.scenario.plant.rate, self._steps)
        self._scale_actions(robot, action or robot.family.default_action)
        with within("randomize"):
            self._ranges = {
                name: self._range(name, ends) for name, ends in (randomize or {}).items()
            }

        self.task = task(robot, batch, self.dt, min(longest, round(MAX_DURATION / self.dt)))
        self._reward = reward or self.task.reward
        self._terminated = terminated or self.task.terminated
        self._detectors = [] if terminated else self._detectors_of(robot)
        self._readings = [Reading(s, batch, self._steps) for s in robot.plant.sensors.values()]
        self.names = [name for reading in self._readings for name in reading.names]
        self.names += [f"target/{name}" for name in self.task.names]
        if not self.names:
            raise InputError("there is nothing to observe. Turn one on.", "sensors")
        self._state = batch.model.space.split(batch.x)

    def reset(self, rows: Indices, seeds: Any = None) -> Array:
        """Start an episode in these copies, and return their observations."""
        self._restart(rows, seeds)
        return self._observation([reading.reset(rows) for reading in self._readings], rows)

    def step(self, actions: Any, restart: Indices) -> tuple[Array, Array, Mask, Mask]:
        """Return the observations, the rewards, and which episodes are terminated or truncated.

        The copies in `restart` begin an episode instead, and give its first observation.
        """
        batch, shape = self.batch, (self._count, self.action_size)
        given = np.asarray(actions, dtype=np.float64, order="C")
        if given.shape != shape:
            raise InputError(f"the actions have shape {given.shape}; pass {shape}.")
        actions, values = np.empty(shape), np.empty(shape)
        _scale_rows(given, self._center, self._scale, actions, values)
        with np.errstate(all="ignore"):
            failures: list[Mask] = []
            for _ in range(self._steps // self._stride):
                if self._by_position:
                    batch.step(steps=self._stride, position=values)
                else:
                    batch.step(values, self._stride)
                failures += map(self._failed, self._detectors)
            seen = self._state, actions, self.task.target()
            rewards = self._per_copy(self._reward(*seen), "reward", np.float64)
            over = self._per_copy(self._terminated(*seen), "terminated", bool)
            for failed in failures:
                over |= failed
            if len(restart):
                self._restart(restart)
            parts = [reading.update(restart) for reading in self._readings]
            observations = self._observation(parts, ALL)
        _conclude(batch.copies.ticks, batch.diverged, observations, rewards, over)
        return observations, rewards, over, batch.copies.ticks >= self._last_tick

    def _restart(self, rows: Indices, seeds: Any = None) -> None:
        batch, copies = self.batch, self.batch.copies
        batch.reset(rows, seed=seeds)
        for name, (low, high) in self._ranges.items():
            shares = draw(copies.keys[rows], name, copies.ticks[rows], len(low), uniform=True)
            batch.assign(name, low + shares * (high - low), rows)
        self.task.start(rows)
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
        return [d for d in robot.family.detectors(context) if d.kind not in allowed]

    def _failed(self, detector: Detector) -> Mask:
        samples = Samples(self.batch.time[None], self.batch.x[None])
        if isinstance(detector, LostReference):
            samples.wanted = self.task.wanted()[None]
        failed: Mask = detector.update(samples)[0]
        return failed

    def _observation(self, parts: list[Array], rows: Any) -> Array:
        parts += [self.task.observed(rows)] if self.task.names else []
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def _per_copy(self, values: Any, name: str, kind: Any) -> Any:
        found = np.array(values, dtype=kind)
        if found.shape != (self._count,):
            problem = f"it returned shape {found.shape}; return one value a copy, ({self._count},)."
            raise InputError(problem, name)
        return found

    def _scale_actions(self, robot: Robot, action: str) -> None:
        """Set the input or joint target that an action of zero stands for, and its scale."""
        model, joints = self.batch.model, robot.family.joint_actions()
        allowed = ("effort", "position") if joints else ("effort",)
        if action not in allowed:
            raise InputError(f"got {show(action)}. {choices(action, allowed)}", "action")
        self._by_position = action == "position"
        if joints and self._by_position:
            self._center, scale, kp = joints
            self._scale = np.zeros(len(self._center)) + scale
            if kp and "kp" not in robot.scenario.model:
                self.batch.set("kp", kp)
        else:
            bounded = np.isfinite(model.input_limits).all(axis=0)
            self._center = np.where(bounded, model.input_limits, model.typical_input()).mean(axis=0)
            self._scale = model.input_sizes
            for actuator, _, own in model.actuators:
                if (trim := actuator.trim()) and trim[1].any():  # It carries the robot.
                    self._center[own] = trim[1]
                    self._scale[own] = np.abs(model.input_limits[:, own] - trim[1]).min(axis=0)
        self.action_size = len(self._center)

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
