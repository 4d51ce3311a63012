"""The Actuator base classes, and what they report of their effort."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from robot_dynamics.core import settings
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.poses import along
from robot_dynamics.core.settings import REQUIRED, Vector3, setting
from robot_dynamics.core.signals import Array, Mask

SATURATED = 0.99  # of a limit, which an actuator with lag only approaches


class Load(NamedTuple):
    """How hard actuators work. Each array has a row a time, and a column for each that it suits."""

    power: Array  # [W]
    effort: Array  # as a share of the limit
    saturated: Mask

    @classmethod
    def of_inputs(cls, u: Array, limits: Array) -> Load:
        """Return the load of inputs, shape (n, nu), against their limits. It has no power."""
        low, high = limits
        u = np.clip(u, low, high)
        share = np.maximum(
            u / np.where(high > 0, high, np.inf), u / np.where(low < 0, low, -np.inf)
        )[:, np.isfinite(limits).any(axis=0)]
        return cls(u[:, :0], share, share >= SATURATED)

    @classmethod
    def joined(cls, loads: Sequence[Load]) -> Load:
        """Return several loads side by side, in column-major arrays, whose rows NumPy sums fast."""
        return cls(*(np.asfortranarray(np.hstack(each)) for each in zip(*loads, strict=True)))


class Mount(NamedTuple):
    """A frame that is fixed to a link."""

    link: str | None  # None stands for the base.
    pose: Array  # (4, 4), in the link's frame


class FrameSettings(settings.Settings):
    """Where an actuator is mounted."""

    link: str | None = setting(None, "link on which the actuator is mounted; default: the base")
    position: Vector3 = setting((0.0, 0.0, 0.0), "mounting position, in the link's frame", "m")
    axis: Vector3 = setting(
        (0.0, 0.0, 1.0), "direction of the actuator's z axis, in the link's frame"
    )


class Actuator:
    """A source of force and torque on a frame. To write your own, declare it:

        class Thruster(rd.Actuator):
            inputs = {"force [N]": (0, 5)}

            class Settings(rd.Actuator.Settings):
                efficiency: float = 0.9

            def wrench(x, u, p, frame):
                return 0, 0, p.efficiency * u[0], 0, 0, 0

    Its states and inputs are appended to the model's, so filters and controllers have them too.
    """

    Settings: ClassVar[type[settings.Settings]] = FrameSettings
    """The keys of its block: `link`, `position` and `axis`. Subclass it to add your own."""
    wrench: ClassVar[Any] = None
    """Write `wrench(x, u, p, frame)`, without `self`. It is compiled with Numba.

    x and u are the actuator's own states and inputs, and p has its numeric settings by name.
    `frame` has the `position` [m] and the 3×3 `rotation` of its frame in the world, and its
    `velocity` [m/s], `angular_velocity` [rad/s] and `airspeed` [m/s] in its own axes. Return the
    force [N] and the torque [N·m] in the frame's axes, and then the derivative of each state.
    """
    inputs: Mapping[str, tuple[float, float] | None] | Sequence[str] = ()
    """The names of its inputs, or a dict from each name to its lowest and highest value."""
    states: Sequence[str] = ()
    """The names of its own states, with optional units, such as `("force [N]",)`."""
    notice = ""  # What a run warns of, if `fit` finds that it is mounted oddly.

    def __init__(self, name: str, settings: Any) -> None:
        self.name, self.settings = name, settings

    @classmethod
    def fit(cls, actuators: Sequence[Any], poses: Sequence[Array], mass: float) -> None:
        """Fill in the settings that depend on the robot, for all its actuators of this class.

        `poses` holds their frames in the base's frame, and `mass` [kg] is the whole robot's.
        """

    def mounts(self) -> list[Mount]:
        """Return the frames that it acts on. A cable or a muscle has several.

        With several, each field of `frame` has a row for each, and `wrench` returns six numbers
        for each.
        """
        axis = np.array(self.settings.axis)
        if not (length := np.linalg.norm(axis)):
            raise InputError("a zero vector has no direction; up is [0, 0, 1].", "axis")
        T_LA = along(axis / length)
        T_LA[:3, 3] = self.settings.position
        return [Mount(self.settings.link, T_LA)]

    def parameters(self) -> dict[str, Any]:
        """Return what its kernel reads as `p`: the settings that are numbers, or lists of them."""
        return {k: v for k, v in self.settings if np.asarray(v).dtype.kind in "biuf"}

    def trim(self) -> tuple[Array, Array] | None:
        """Return its states and inputs while it carries the robot, unless they are all zero."""
        return None

    def load(self, x: Array, u: Array, limits: Array) -> Load:
        """Return its load at each row of its states and inputs, given the inputs' limits."""
        return Load.of_inputs(u, limits)


class JointSettings(settings.Settings):
    """Which joint an actuator drives."""

    joint: str = setting(REQUIRED, "name of the joint that the actuator drives")


class JointActuator(Actuator):
    """A source of torque in a joint. It declares `torque(x, u, p, joint)` in place of `wrench`.

    `joint` has a `position` and a `velocity`. The kernel returns the torque [N·m], or a sliding
    joint's force [N], followed by the derivative of each of its states.
    """

    Settings: ClassVar[type[settings.Settings]] = JointSettings
    torque: ClassVar[Any] = None

    def mounts(self) -> list[Mount]:
        return []


class Mounted(NamedTuple):
    """An actuator on a model, and where the model's x and u keep its states and inputs."""

    actuator: Actuator
    states: slice
    inputs: slice
