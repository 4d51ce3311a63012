"""References for any model: a state to hold, a manoeuvre to it, and a place in a formation."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Health
from robot_dynamics.core.settings import Coordinate, Settings, setting
from robot_dynamics.models.dynamics import require_within
from robot_dynamics.models.model import Model
from robot_dynamics.planning.optimal.maneuver import plan_maneuver
from robot_dynamics.planning.optimal.trim import trim
from robot_dynamics.references.equilibria import nearest_equilibrium
from robot_dynamics.references.live_inputs import GOAL_POSE, read_goal
from robot_dynamics.references.reference import Reference

_START_TOLERANCE = 0.05  # in any coordinate: a start this near `initial` needs no new manoeuvre


class StateSettings(Settings):
    """Reach an equilibrium state and hold it.

    If the model has a position, a message on `goal_pose` moves the target.
    """

    target: dict[str, Any] = setting(
        {},
        "target state, by state block; blocks that are left out are at rest, or take the values"
        " that the equilibrium needs",
    )


class ManeuverSettings(StateSettings):
    """Follow a trajectory from `initial` to the target, such as a swing-up.

    The trajectory is optimised before the run starts.
    """

    duration: float | None = setting(
        None,
        "duration of the manoeuvre; default: the first of a series of increasing durations for"
        " which a plan is found",
        "s",
        gt=0,
        le=1e3,
    )
    effort: float = setting(
        0.75,
        "fraction of the input limits that the plan may use; the rest is left for feedback",
        gt=0,
        le=1,
    )


class FormationSettings(Settings):
    """Several robots form a pattern, which is a circle by default.

    Only their positions relative to each other are specified.
    """

    radius: float = setting(2.0, "radius of the default circle", "m", gt=0, le=1e6)
    places: dict[str, tuple[Coordinate, ...]] = setting(
        {}, "each robot's position in the pattern, by robot name; replaces the circle", "m"
    )


class State(Reference):
    """Holds an equilibrium."""

    Settings: ClassVar[Any] = StateSettings
    goal: tuple[Array, Array]

    def __init__(self, settings: Any, model: Model, ground: float) -> None:
        super().__init__(settings, model, ground)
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
            self.inputs = (GOAL_POSE,)

    def reset(self) -> None:
        self.goal = self._first_goal

    def take_over(self, x: Array) -> None:
        """What the target leaves out stays as it is measured."""
        target = self.settings.target
        self._first_goal = nearest_equilibrium(self.model, self._first_goal, target, x)

    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        if (goal := read_goal(signal, now, health)) is not None:
            x = self.goal[0].copy()
            blocks = self.model.space.split(x)
            axes = len(blocks["position"]) if goal[2] else 2
            blocks["position"][:axes] = goal[:axes]
            if "heading" in blocks:
                blocks["heading"][:] = goal[3]
            self.goal = x, self.goal[1]

    def settled(self, t: float) -> bool:
        return True

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        return np.tile(self.goal[0], (steps + 1, 1)), np.tile(self.goal[1], (steps + 1, 1))


class Maneuver(State):
    """Follows an optimised trajectory to an equilibrium."""

    Settings = ManeuverSettings

    def begin(self, x0: Array, placed: bool) -> Array:
        super().begin(x0, placed)
        self.inputs, self.end = (), None
        self._plan_from(x0)
        return x0

    def take_over(self, x: Array) -> None:
        if np.abs(self.model.space.minus(x, self._x0)).max() >= _START_TOLERANCE:
            super().take_over(x)
            self._plan_from(x)
            self._search()

    def _plan_from(self, x0: Array) -> None:
        """The copies of this reference share one search, and a node that needs none makes none."""
        problem = self.model, x0, self._first_goal, self.settings.effort, self.settings.duration
        self._x0, self._search = x0, functools.cache(lambda: plan_maneuver(*problem))

    def prepare(self) -> None:
        self.horizon(0.0, self.goal[0], self.model.p, 0.0, 0)

    def check(self, duration: float | None) -> None:
        with within("target"):
            plan, step = self._search()
        self.warn_if_cut_short("manoeuvre", step * len(plan.us), duration)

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
    """Holds this robot's place in a pattern of several."""

    Settings = FormationSettings
    relative = True

    def join(self, name: str, team: Sequence[str]) -> None:
        if "position" not in self.model.space.blocks:
            raise InputError("a formation is of robots that have a position.", "type")
        self.inputs = ()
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
