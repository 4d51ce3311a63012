"""The Reference base class."""

from __future__ import annotations

import copy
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
from robot_dynamics.world.fixed.geometry import Fixed
from robot_dynamics.world.terrain import Ground

MAX_VALUE = 1e6  # No coordinate or derivative of a task may be larger.


class Reference:
    """The task that a robot is to follow. To write your own, subclass it and write `at`:

        class Helix(rd.Reference):
            def at(self, t):
                return {"position": (math.cos(t), math.sin(t), 1 + 0.1 * t)}

    Its derivatives and the feedforward input are derived for you. The default controllers follow
    it, and the run is scored against it.
    """

    Settings: ClassVar[type[settings.Settings]] = settings.Settings
    """The keys of the scenario's `reference` block. Subclass it to add your own."""
    settings: Any
    """The values of those keys."""
    model: Model
    """The nominal model."""
    x0: Array
    """The state in which the robot starts, shape (nx,). It is set before `reset`."""
    end_time: float | None = None
    """The time [s] after which `at` is not called, and its last value holds. None for no end."""

    # The other members are for shipped references, and for the `Follower` that wraps a user's. The
    # constructor checks the settings against the nominal model. Then `join`, `begin` and `reset`
    # are called, once each. The plant and each controller then take a shallow copy, and all receive
    # the same live inputs, so `reset` must create whatever changes during a run.
    METRICS: ClassVar[tuple[str, ...]] = ()  # What `measure` may give.
    relative: ClassVar[bool] = False  # Whether only the robots' places among each other count.
    pose_only: ClassVar[bool] = False  # Whether a run is scored against `report`, not `target`.
    accelerates: ClassVar[bool] = False  # Whether `report` has accelerations.
    inputs: tuple[Channel, ...] = ()  # The live channels that can change it.
    end: float | None = None  # [s] when it has nothing more to ask, if ever
    goal: tuple[Array, Array] | None = None  # The equilibrium (x, u) that it ends in, if any.
    obstacles: Array = np.empty((0, 0))  # Balls to keep out of: rows of centre and radius [m].
    terrain: Ground | None = None  # That under `world`, which controllers are told of.
    fixed: tuple[Fixed, ...] = ()  # The fixed objects under `world`.
    corridor: Corridor | None = None  # The track to keep to.

    def __init__(self, settings: Any, model: Model, ground: float) -> None:
        self.settings, self.model, self.ground = settings, model, ground
        self.warnings: list[str] = []

    def at(self, t: float) -> Any:
        """Return what is wanted at the run's time t [s], as a dict by name or as a plain array.

        | robot | names, in the order of a plain array |
        |---|---|
        | flying | `position` (3); optionally `heading` and `velocity` |
        | in the plane | `position` (2); optionally `heading` and its other state blocks |
        | URDF | `joint_position`; optionally `joint_velocity` |
        | quadruped | `position` (2), `heading`, `linear`, `angular`, `height`, `roll`, `pitch` |
        | any other | any of its state blocks |

        It is called 200 times for each second, in the order of time and ahead of the run.
        """
        raise NotImplementedError("a controller reads its reference with self.wanted(t)")

    def reset(self) -> None:
        """Set up the reference's memory. This runs before the call for time zero."""

    def join(self, name: str, team: Sequence[str]) -> None:
        """Take this robot's name, and those of all. A single robot's name is empty."""

    def begin(self, x0: Array, placed: bool) -> Array:
        """Plan from the state x0 and return it, or a better start unless x0 was `placed`."""
        return x0

    def restarted(self, x: Array) -> Reference:
        """Return the same task, planned anew for a robot that is measured to be in state x.

        A controller calls this each time that it takes over an external plant. Time is then zero.
        """
        task = copy.copy(self)
        task.x0 = x
        task.take_over(x)
        task.reset()
        return task

    def take_over(self, x: Array) -> None:
        """Plan anew from a measured state. `restarted` calls this on its copy."""
        self.begin(x, placed=True)

    def lie_on(self, ground: Ground) -> None:
        """Take the true ground, after a reset. Only the copy that scores the run is told."""

    def prepare(self) -> None:
        """Load whatever a live input would otherwise stall on."""

    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        """Take a live input, or count it in `health` as dropped."""

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        """Return the states and inputs wanted at t, t + dt, … t + steps dt, as new arrays.

        The robot is in state x, with parameters p. A coordinate that is left open is NaN.
        """
        raise NotImplementedError(f"{type(self).__name__} gives no states to follow")

    def foresee(self, t: float, x: Array, p: Array, dt: float, steps: int) -> dict[str, Array]:
        """Return `horizon` as "x" and "u", with any other series, for `Controller.wanted`."""
        return dict(zip("xu", self.horizon(t, x, p, dt, steps), strict=True))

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

    def check(self, duration: float | None) -> None:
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
