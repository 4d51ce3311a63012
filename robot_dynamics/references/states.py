"""References for any model: a state to hold, a manoeuvre to it, and a place in a formation."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.geometry.rotations import headings
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel, Health
from robot_dynamics.core.settings import Coordinate, Settings, setting
from robot_dynamics.core.signals import SECOND, Pose
from robot_dynamics.models.model import Model, require_within
from robot_dynamics.models.planar import MOTION_SIZE
from robot_dynamics.planning.joints import joint_moves
from robot_dynamics.planning.joints.joint_motion import Spline
from robot_dynamics.planning.optimal.search import search
from robot_dynamics.planning.optimal.trim import trim
from robot_dynamics.references.equilibria import nearest_equilibrium
from robot_dynamics.references.reference import Reference, accepted
from robot_dynamics.references.twist import cmd_vel
from robot_dynamics.robots.wheeled.references.teleop import Teleop, TwistSettings, planar_twist

_TURNING_SPEED = math.tau  # [rad/s] at most, toward a target that is whole turns away
_AS_PLANNED = 0.05  # in each coordinate's unit: a start this near `initial` needs no new manoeuvre


class StateSettings(Settings):
    """An equilibrium to reach and hold. For a model with a position, `goal_pose` moves it."""

    target: dict[str, Any] = setting(
        {}, "by state block; the rest is at rest, or as the equilibrium needs it"
    )


class PlaceSettings(StateSettings, TwistSettings):
    """An equilibrium to reach and hold, until `goal_pose` moves it or `cmd_vel` takes over."""


class ManeuverSettings(StateSettings):
    """A trajectory from `initial` to the target is optimised before time starts."""

    duration: float | None = setting(
        None, "of the manoeuvre; default: a short one that works", "s", gt=0, le=1e3
    )
    effort: float = setting(
        0.75, "share of the input limits to plan with; the rest is for feedback", gt=0, le=1
    )


class FormationSettings(Settings):
    """The robots are to stand in a pattern, anywhere. By default that is a circle."""

    radius: float = setting(2.0, "of that circle", "m", gt=0, le=1e6)
    places: dict[str, tuple[Coordinate, ...]] = setting({}, "or each robot's place, by name", "m")


class State(Reference):
    Settings: ClassVar[Any] = StateSettings
    goal: tuple[Array, Array]

    def __init__(self, settings: Any, model: Model, x0: Array, ground: float) -> None:
        super().__init__(settings, model, x0, ground)
        if not model.smooth:
            raise InputError("this robot cannot be steered to a state. Use 'cmd_vel'.", "type")
        target = getattr(settings, "target", {})
        try:
            wanted = model.state(**target)
            require_within(model.space.names, wanted, model.state_limits)
            self._first_goal = trim(model, wanted, target)
        except InputError as error:
            problem = error.problem
            if not target:
                problem = f"the target is zero unless it is given, and {problem}"
            key = ("target", *error.key) if hasattr(settings, "target") else ("type",)
            raise InputError(problem, *key) from None
        if model.body and model.body.dimensions > 1:
            self.inputs = (Channel("goal_pose", Pose),)
        self._move: Spline | None = None  # Of a URDF robot's joints, on their way to the goal.
        if model.jointed and self._aim_joints(x0):
            self._move = self._joint_move(x0, _TURNING_SPEED)
            self.end = self._move.end
        self.reset()

    def reset(self) -> None:
        self.goal = self._first_goal

    def restarted(self, x: Array) -> Reference:
        """What the target leaves out stays as it is measured, and an arm moves there gently."""
        task = copy.copy(self)
        task._first_goal = nearest_equilibrium(
            self.model, self._first_goal, self.settings.target, x
        )
        if self.model.jointed:
            task._aim_joints(x)
            task._move = task._joint_move(x, joint_moves.GENTLE)
        task.reset()
        return task

    def _aim_joints(self, x0: Array) -> bool:
        """Put each continuous joint's goal on its nearest turn, unless the goal counts turns.

        Return whether any is then over half a turn away, which feedback alone would cut short.
        """
        model: Any = self.model
        joints, goal = model.space.slices["joint_position"], self._first_goal[0].copy()
        turns = joint_moves.turns_between(model, x0[joints], goal[joints])
        counted = np.zeros(len(turns), dtype=bool)
        written = model.state(**getattr(self.settings, "target", {}))[joints]
        counted[model.driven] = joint_moves.counts_turns(written)[model.driven]
        goal[joints] += np.where(counted, 0.0, turns)
        self._first_goal = goal, self._first_goal[1]
        return bool(turns[counted].any())

    def _joint_move(self, x0: Array, speed: float) -> Spline:
        """A passive joint has to be balanced from the start, so it gets no move."""
        model: Any = self.model
        joints = model.space.slices["joint_position"]
        start, end = self._first_goal[0][joints].copy(), self._first_goal[0][joints]
        start[model.driven] = x0[joints][model.driven]
        return joint_moves.move(model, start, end, speed)

    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        if not accepted(signal.pose, channel, now, health):
            return
        x = self.goal[0].copy()
        blocks = self.model.space.split(x)
        axes = len(blocks["position"]) if signal.pose[2] else 2  # rviz's goal has no height.
        blocks["position"][:axes] = signal.pose[:axes]
        if "heading" in blocks:
            blocks["heading"][:] = headings(signal.pose[None, 3:])
        self.goal = x, self.goal[1]

    def settled(self, t: float) -> bool:
        return self._move is None or t >= self._move.end

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        if self._move and t < self._move.end:
            model: Any = self.model
            q, v, a = self._move.sample(t + dt * np.arange(steps + 1))
            return np.hstack((q, v)), model.efforts(q, v, a)[:, model.driven]
        return np.tile(self.goal[0], (steps + 1, 1)), np.tile(self.goal[1], (steps + 1, 1))


class Place(State):
    """A state for a robot in the plane. A goal ends what `cmd_vel` has begun."""

    Settings = PlaceSettings

    def __init__(self, settings: Any, model: Model, x0: Array, ground: float) -> None:
        super().__init__(settings, model, x0, ground)
        self.inputs += (cmd_vel(settings),)

    def reset(self) -> None:
        super().reset()
        self._teleop: Teleop | None = None

    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        if channel != "cmd_vel":
            last = self.goal
            super().receive(channel, signal, now, health)
            self._teleop = self._teleop if self.goal is last else None
        elif twist := planar_twist(signal, now, health):
            t, rest = now / SECOND, np.zeros(MOTION_SIZE)
            limits = self.model.envelope
            usual = min(2.0 if limits.min_radius else 1.0, limits.max_acceleration)
            acceleration = self.settings.max_acceleration or usual
            self._teleop = self._teleop or Teleop(self.model, self.settings, acceleration, t, rest)
            self._teleop.command(t, twist, self.settings.timeout)

    def settled(self, t: float) -> bool:
        return self._teleop is None

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        if self._teleop:
            return self._teleop.horizon(t, x, p, dt, steps)
        return super().horizon(t, x, p, dt, steps)


class Maneuver(State):
    Settings = ManeuverSettings

    def __init__(self, settings: Any, model: Model, x0: Array, ground: float) -> None:
        super().__init__(settings, model, x0, ground)
        self.inputs, self.end = (), None
        self._plan_from(x0)

    def restarted(self, x: Array) -> Reference:
        if np.abs(self.model.space.minus(x, self._x0)).max() < _AS_PLANNED:
            return self
        task = copy.copy(self)
        task._first_goal = nearest_equilibrium(
            self.model, self._first_goal, self.settings.target, x
        )
        task._plan_from(x)
        task.reset()
        task.prepare()
        return task

    def _plan_from(self, x0: Array) -> None:
        """The copies of this reference share one search, and a node that needs none makes none."""
        problem = self.model, x0, self._first_goal, self.settings.effort, self.settings.duration
        self._x0, self._search = x0, functools.cache(lambda: search(*problem))

    def prepare(self) -> None:
        self.horizon(0.0, self.goal[0], self.model.p, 0.0, 0)

    def check(self, duration: float | None) -> None:
        with within("target"):
            plan, step = self._search()
        if duration and step * len(plan.us) > duration:
            self.warnings.append(
                f"the run ends at {duration:g} s but the manoeuvre at {step * len(plan.us):.1f} s;"
                " raise duration to see all of it"
            )

    def settled(self, t: float) -> bool:
        plan, step = self._search()
        return t >= step * len(plan.us)

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        (plan, step), model = self._search(), self.model
        knots = np.minimum((t + dt * np.arange(steps + 1)) / step + 1e-9, len(plan.us))
        index = np.minimum(knots.astype(int), len(plan.us) - 1)
        xs = plan.xs[index]
        xs += (knots - index)[:, None] * (plan.xs[index + 1] - xs)
        us = np.where(knots[:, None] < len(plan.us), plan.us[index], self.goal[1])
        xs[knots >= len(plan.us)] = self.goal[0]
        if (into := (knots[0] - index[0]) * step) < step * (1 - 1e-9):  # Now has to be exact.
            xs[0] = plan.xs[index[0]]
            model.advance(xs[0], us[0], model.p, into)
        return xs, us


class Formation(State):
    Settings = FormationSettings
    relative = True

    def __init__(self, settings: Any, model: Model, x0: Array, ground: float) -> None:
        super().__init__(settings, model, x0, ground)
        if "position" not in model.space.blocks:
            raise InputError("a formation is of robots that have a position.", "type")
        self.inputs = ()

    def join(self, name: str, team: Sequence[str]) -> None:
        axes, given = self.model.space.blocks["position"].axes, self.settings.places
        if len(team) < 2:
            raise InputError("a formation takes several robots. Add 'robots: 8'.", "type")
        if given and set(given) != set(team):
            raise InputError(f"give a place for each of {', '.join(team)}.", "places")
        for robot, place in given.items():
            if len(place) != len(axes):
                raise InputError(f"got {list(place)}; give [{', '.join(axes)}].", "places", robot)
        angles = math.tau * np.arange(len(team)) / len(team)
        circle = self.settings.radius * np.column_stack((np.cos(angles), np.sin(angles)))
        usual = np.pad(circle, ((0, 0), (0, len(axes))))[:, : len(axes)]
        places = np.array([given[robot] for robot in team]) if given else usual
        self.name, self.places = name, dict(zip(team, places, strict=True))
        self._first_goal[0][self.model.space.slices["position"]] = self.places[name]
