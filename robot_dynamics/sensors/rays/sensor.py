"""What the sensors that cast rays share: settings, limits, noise and a frame of their own."""

from __future__ import annotations

import functools
import math
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import AfterValidator

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.geometry.space import Block, StateSpace
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.parts.part import Mount
from robot_dynamics.core.settings import setting
from robot_dynamics.models.frames import IDENTITY, VELOCITY, Frame
from robot_dynamics.multibody.reading.gazebo_sensors import FRAME, WORLD_FRAMES
from robot_dynamics.sensors.sensor import Draw, Sensor, TopicSettings, rounded_rate
from robot_dynamics.sensors.states import States
from robot_dynamics.world.rays.scene import Rays

MAX_RAYS, MAX_RAYS_A_SECOND = 1_000_000, 50_000_000
_SAME_POSE = 2e-3  # [m] and [rad]. Files write π/2 as 1.57.


def _frame(name: str) -> str:
    if not FRAME.fullmatch(name):
        raise ValueError(f"'{name}' is no frame's name. Give one such as laser_frame.")
    if name in WORLD_FRAMES:
        raise ValueError(
            f"'{name}' is a frame of the world. Name the sensor's, such as laser_frame."
        )
    return name


@kernel
def _limit(values: Array, low: float, high: float, to_infinity: bool) -> None:
    """Replace each finite value beyond the limits with the limit, or else with an infinity."""
    below, above = (-math.inf, math.inf) if to_infinity else (low, high)
    for n in range(len(values)):
        row = values[n]
        for i in range(len(row)):
            if abs(row[i]) < math.inf:
                row[i] = below if row[i] < low else above if row[i] > high else row[i]


def ray_rate(default: float) -> Any:
    """Declare a ray sensor's `rate`."""
    return rounded_rate(default, 0.1, 1e4)


def ray_std(default: float) -> Any:
    """Declare a ray sensor's `std`."""
    return setting(default, "standard deviation of each value's white noise", "m", ge=0, le=1e3)


def ray_count(default: int, meaning: str) -> Any:
    """Declare a number of rays."""
    return setting(default, meaning, ge=1, le=MAX_RAYS)


class RaySettings(TopicSettings):
    """A sensor that casts rays."""

    frame_id: Annotated[str, AfterValidator(_frame)] | None = setting(
        None, "tf frame of its messages; default: a link with the same pose, or a frame of its own"
    )
    log_megabytes: float = setting(
        100.0, "most memory for its samples in the log, which thins them to fit", "MB", ge=0, le=1e5
    )


class RaySensor(Sensor):
    """A sensor with one value [m] for each ray. A subclass calls `define` from `configure`."""

    reads_world = True
    field: ClassVar[str]  # The name of its values.
    frame_suffix: ClassVar[str] = "frame"
    shape: tuple[int, ...]
    limits: tuple[float, float]  # Of a valid value.
    rays: Rays

    def define(self, shape: tuple[int, ...], key: str, limits: tuple[float, float]) -> None:
        """Mount it, and check its size. `key` is the setting to blame for too many rays."""
        s, count = self.settings, math.prod(shape)
        for what, asked, most in (
            ("rays in a sample", count, MAX_RAYS),
            ("rays a second", count * s.rate, MAX_RAYS_A_SECOND),
        ):
            if asked > most:
                problem = f"{asked:,.0f} {what} are above the limit of {most:,}. Ask for fewer."
                raise InputError(problem, key)
        if limits[0] >= limits[1]:
            problem = f"{limits[1]:g} m is not above range_min, {limits[0]:g} m. Raise it."
            raise InputError(problem, "range_max")
        self.shape, self.topic = shape, s.topic or self.topic
        self.limits = float(limits[0]), float(limits[1])
        self.link, self.frame = s.link or "", self.mounted()
        if not (self.frame.dimensions or self.frame.turns):
            raise InputError("this model has no position to cast rays from. Remove this sensor.")
        self.std = np.full(count, s.std)
        if s.bias_std or s.bias_drift:
            self.bias_std, self.bias_drift = (np.full(count, v) for v in (s.bias_std, s.bias_drift))
        self._name_frame()

    def mounted(self) -> Frame:
        """Return the frame that its rays and its messages are in."""
        return self.model.frame(
            self.settings.link, self.settings.position, self.settings.orientation
        )

    @functools.cached_property
    def space(self) -> StateSpace:  # type: ignore[override]
        return StateSpace([Block(self.field, "m", tuple(map(str, range(len(self.std)))))])

    def distances(self, states: States) -> Array:
        """Return how far each of its `rays` travels [m], shape (n, rays)."""
        return states.cast_rays(self.frame, self.rays)

    def within_limits(self, values: Array) -> Array:
        """Mark what is too near with -inf, and what is too far with +inf, by REP 117."""
        _limit(values, *self.limits, True)
        return values

    def exact(self, states: States) -> Array:
        return np.ascontiguousarray(self.measure(states), np.float64)

    def add_errors(self, values: Array, noise: Draw, memory: Array, dt: float) -> Array:
        """Noise leaves an infinite value as it is, and takes no other beyond the limits."""
        values = super().add_errors(values, noise, memory, dt)
        _limit(values, *self.limits, False)
        return values

    def bounded(self, values: Array) -> Array:
        return np.asarray(np.clip(values, *self.limits))

    def fields(self, rows: Array) -> dict[str, Array]:
        return {self.field: rows.reshape(*rows.shape[:-1], *self.shape)}

    @property
    def log_limit(self) -> int:
        size = sum(values.nbytes for values in self.fields(np.zeros(len(self.std))).values())
        return int(1e6 * self.settings.log_megabytes / size)

    def ray_poses(self, odometries: Array) -> Array:
        """Return the poses of the frame that its rays are in, from those of `frame`, (n, 7)."""
        return odometries[:, :VELOCITY]

    def points(self, values: Array) -> Array:
        """Return where each ray ended in that frame, shape (rays, 3); NaN if it met nothing."""
        raise NotImplementedError

    @property
    def noise_fields(self) -> dict[str, tuple[str, int, Any]]:
        return {}

    def _name_frame(self) -> None:
        """Take a link for its messages' frame if one suits, and else ask for a new frame on tf."""
        frame, multibody = self.frame, self.model.multibody
        links = multibody.tree.links if multibody else {self.model.base: None}
        wanted = self.settings.frame_id
        twins = [link for link in (frame.name, *links) if self._coincides(link)]
        if wanted in links and wanted not in twins:
            problem = f"the link '{wanted}' has another pose than the sensor. Give a new name."
            raise InputError(problem, "frame_id")
        if wanted in twins or (twins and not wanted):
            self.link = wanted or twins[0]
            self.link *= bool(self.settings.link) or self.link != self.model.base
            return
        name = wanted or f"{self.name}_{self.frame_suffix}"
        while name in links:
            name += "_sensor"
        self.tf_frame = Mount(name, frame.offset)

    def _coincides(self, link: str) -> bool:
        """Tell whether a link is fixed to the sensor, and has its pose."""
        frame, multibody = self.frame, self.model.multibody
        T_LS = pose_of(frame.offset[:3], frame.offset[3:])
        if not multibody:
            return tuple(frame.offset) == IDENTITY
        own, other = multibody.tree.mounted(frame.name, T_LS), multibody.tree.link(link)
        return bool(np.abs(own - other).max() < _SAME_POSE)


def finite_or_nan(values: Array) -> Array:
    """Return values with NaN in place of the infinite ones."""
    return np.where(np.isinf(values), np.nan, values)
