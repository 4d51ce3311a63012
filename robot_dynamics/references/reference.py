"""The Reference base class."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from robot_dynamics.core import settings
from robot_dynamics.core.errors import Key
from robot_dynamics.core.geometry.rotations import quat, rotate
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel, Health
from robot_dynamics.core.signals import EMPTY, SECOND, Mask, Trajectory
from robot_dynamics.models.model import Model
from robot_dynamics.planning.planar.corridor import Corridor
from robot_dynamics.references.setpoint import FRAME, Setpoint
from robot_dynamics.world.terrain import Ground

MAX_VALUE = 1e6  # No coordinate or derivative of a task may be larger.


class Reference(ABC):
    """The task that a robot is to follow.

    The constructor checks the settings against the nominal model. Then `join`, `begin` and `reset`
    are called, once each. The plant and each controller then take a shallow copy, and all receive
    the same live inputs, so `reset` must create whatever changes during a run.
    """

    Settings: ClassVar[type[settings.Settings]] = settings.Settings
    METRICS: ClassVar[tuple[str, ...]] = ()  # What `measure` may give.
    relative: ClassVar[bool] = False  # Whether only the robots' places among each other count.
    pose_only: ClassVar[bool] = False  # Whether a run is scored against `report`, not `target`.
    accelerates: ClassVar[bool] = False  # Whether `report` has accelerations.
    inputs: tuple[Channel, ...] = ()  # The live channels that can change it.
    end: float | None = None  # [s] when it has nothing more to ask, if ever
    goal: tuple[Array, Array] | None = None  # The equilibrium (x, u) that it ends in, if any.
    obstacles: Array = np.empty((0, 0))  # Balls to keep out of: rows of centre and radius [m].
    corridor: Corridor | None = None  # The track to keep to.

    def __init__(self, settings: Any, model: Model, ground: float) -> None:
        self.settings, self.model, self.ground = settings, model, ground
        self.warnings: list[str] = []

    def join(self, name: str, team: Sequence[str]) -> None:  # noqa: B027
        """Take this robot's name, and those of all. A single robot's name is empty."""

    def begin(self, x0: Array, placed: bool) -> Array:
        """Plan from the state x0 and return it, or a better start unless x0 was `placed`."""
        return x0

    def restarted(self, x: Array) -> Reference:
        """Return the same task, planned anew for a robot that is measured to be in state x.

        A controller calls this each time that it takes over an external plant. Time is then zero.
        """
        task = copy.copy(self)
        task.take_over(x)
        task.reset()
        return task

    def take_over(self, x: Array) -> None:
        """Plan anew from a measured state. `restarted` calls this on its copy."""
        self.begin(x, placed=True)

    def lie_on(self, ground: Ground) -> None:  # noqa: B027
        """Take the true ground, after a reset. Only the copy that scores the run is told."""

    def prepare(self) -> None:  # noqa: B027
        """Load whatever a live input would otherwise stall on."""

    @abstractmethod
    def reset(self) -> None:
        """Go back to the scenario's task."""

    @abstractmethod
    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        """Take a live input, or count it in `health` as dropped."""

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        """Return the states and inputs wanted at t, t + dt, … t + steps dt, as new arrays.

        The robot is in state x, with parameters p. A coordinate that is left open is NaN.
        """
        raise NotImplementedError(f"{type(self).__name__} gives no states to follow")

    def settled(self, t: float) -> bool:
        """Tell whether all that it wants from time t [s] on is its `goal`."""
        return False

    def target(self, t: float, x: Array, p: Array) -> Array:
        """Return the state that a robot in state x is scored against at time t [s]."""
        return self.horizon(t, x, p, 0.0, 0)[0][0]

    def report(self, now: int, x: Array, p: Array) -> Trajectory:
        """Return that as the one point of a trajectory, for a model that has a body."""
        assert self.model.body
        xs, us = self.horizon(now / SECOND, x, p, 0.0, 0)
        row = self.model.body.odometries(np.where(np.isnan(xs), x, xs), us[0], p)[0]
        values = row.tolist()  # Python's floats are quicker than NumPy's.
        q_WB = quat(values, 3)
        twist_W = np.array([[(*rotate(q_WB, vec(values, 7)), *rotate(q_WB, vec(values, 10)))]])
        return Trajectory(now, FRAME, (0,), row[None, None, :7], twist_W, EMPTY)

    def make_setpoint(self) -> Setpoint:
        """Return what the plant evaluates it through, after `reset` and `lie_on`.

        By default that calls `target` and `report`. A compiled one must follow live inputs too.
        """
        return _PythonSetpoint(self)

    def check(self, duration: float | None) -> None:  # noqa: B027
        """Add to `warnings` whatever the model cannot do in a run of this length [s]."""

    def scheduled(self) -> list[tuple[Key, float]]:
        """Return the key and the time [s] of each setting that takes effect later in the run."""
        return []

    def warn_if_cut_short(self, what: str, end: float | None, duration: float | None) -> None:
        """Add a warning if a run of this `duration` [s] stops before `what` ends."""
        if duration and end and end > duration + 1e-3:
            self.warnings.append(
                f"the run ends at {duration:g} s but the {what} at {end:.1f} s; raise duration to"
                " see all of it"
            )

    def preview(self, now: float) -> Array:
        """Return points, shape (n, 3) [m], that show the task around this time [s]."""
        return np.empty((0, 3))

    def scenery(self) -> dict[str, Array]:
        """Return lines to draw, such as a track's edges, each of shape (n, 2) [m]."""
        return self.corridor.edges() if self.corridor else {}

    def measure(self, time: Array, states: Array, p: Array, scored: Mask) -> dict[str, float]:
        """Return its own metrics of a run, from the true states and parameters at each time."""
        return {}


class _PythonSetpoint(Setpoint):
    def __init__(self, reference: Reference) -> None:
        super().__init__(reference.model, reference.pose_only, reference.accelerates)
        self._reference = reference

    def evaluate(self, now: int) -> None:
        reference, x, p = self._reference, self.x, self.p
        if not reference.pose_only:
            self.row[:-4] = reference.target(now / SECOND, x, p)
        if reference.model.body:
            point = reference.report(now, x, p)
            self.pose[:], self.twist[:] = point.poses[0, 0], point.velocities[0, 0]
            if reference.accelerates:
                self.acceleration[:] = point.accelerations[0, 0]
