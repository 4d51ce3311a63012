"""The top level of a scenario. Each typed block is checked by the class that its `type` names."""

from __future__ import annotations

import math
import re
from typing import Any, Literal

from pydantic import field_validator, model_validator

from robot_dynamics.core.errors import InputError, Key, choices
from robot_dynamics.core.settings import REQUIRED, Coordinate, Settings, setting, show
from robot_dynamics.estimation.twin_settings import TwinSettings
from robot_dynamics.plant.sensing import Sensors
from robot_dynamics.plant.settings import Event, PlantSettings
from robot_dynamics.scenario.nested import map_values
from robot_dynamics.world.settings import WorldSettings

VERSION = 1
DEFAULT_DURATION = 20.0  # [s]
MAX_DURATION = 36_000.0  # [s]
MAX_ROBOTS = 200
SMALLEST, LARGEST = 1e-30, 1e15  # Products and quotients of several such numbers stay finite.
_UNBOUNDED = {"seed", "id", "xacro_args", "expect"}  # Keys whose numbers are never multiplied.
_OWN_BLOCKS = (
    "model",
    "plant",
    "initial",
    "sensors",
    "estimator",
    "controller",
    "reference",
    "events",
    "allow",
)


def robot_names(given: int | list[Any]) -> list[str]:
    """Return the names that a count or a list of robots stands for."""
    if isinstance(given, int):
        return [f"robot{i + 1}" for i in range(min(given, MAX_ROBOTS + 1))]
    return [str(name) for name in given]


def _in_range(key: Key, value: Any) -> Any:
    """Return a tiny number as zero, and refuse a huge one."""
    if not (isinstance(value, int | float) and _UNBOUNDED.isdisjoint(key)):
        return value
    if LARGEST < abs(value) < math.inf:
        raise InputError(f"got {show(value)}, which is beyond {LARGEST:g}. Check its unit.", *key)
    return 0.0 if 0 < abs(value) < SMALLEST else value


class Bounds(Settings):
    """The range that a metric must lie in."""

    min: float | None = setting(None, "lowest value that passes")
    max: float | None = setting(None, "highest value that passes")

    @model_validator(mode="after")
    def _can_be_met(self) -> Bounds:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min {self.min:g} is above max {self.max:g}. Swap them.")
        return self


class Obstacle(Settings):
    """A ball that `mpc` and the `barrier` filter keep clear of. Nothing collides with it."""

    center: tuple[Coordinate, ...] = setting(REQUIRED, "with the axes of the model's position", "m")
    radius: float = setting(
        REQUIRED, "including the robot's own, unless it is an arm", "m", gt=0, le=1e6
    )


class TruthSettings(Settings):
    """The plant sends its true state in place of an estimate."""

    rate: float = setting(250.0, "must divide the physics rate", "Hz", ge=1)


class RosSettings(Settings):
    """Offline runs ignore these."""

    respawn: tuple[str, ...] | bool = setting(
        False, "nodes to start again if they die; true for the estimator and controllers"
    )
    timeout: float = setting(60.0, "longest wait for another node", "s", gt=0, le=1e6)
    world_frame: str = setting("odom", "frame of poses, after the namespace")
    body_frame: str | None = setting(
        None, "frame of the body, after the namespace; default: base_link, or a URDF's base"
    )
    map_frame: str | None = setting(
        None, "if given, the truth is in this frame, and its transform to world_frame is on /tf"
    )
    publish_tf: bool = setting(True, "whether the estimate's sender publishes it on /tf")
    publish_clock: bool = setting(True, "whether the plant publishes /clock")


class Scenario(Settings):
    """Only `model` is required."""

    version: int = setting(VERSION, "format of this file")
    description: str = setting("", "a line for listings and the report")
    model: dict[str, Any] = setting(REQUIRED, "what every part believes the robot to be")
    world: WorldSettings = setting(WorldSettings(), "the ground and the objects on it")
    plant: PlantSettings = setting(PlantSettings(), "where the truth differs, and the surroundings")
    initial: dict[str, Any] = setting(
        {}, "the start, by state block; default: at rest on the ground"
    )
    sensors: Sensors = setting(Sensors(), "rates and noise")
    estimator: dict[str, Any] = setting({}, "type: ekf (default), particle, truth or external")
    controller: dict[str, Any] | list[dict[str, Any]] = setting(
        {}, "type: the model's own (default), none or external; or a list of several"
    )
    reference: dict[str, Any] = setting({}, "the task; default: stay in place")
    twin: TwinSettings | None = setting(
        None, "true, or a block, for a node that tells when the robot has changed"
    )
    obstacles: tuple[Obstacle, ...] = setting((), "balls to keep clear of", max_length=1000)
    robots: dict[str, dict[str, Any]] = setting(
        {}, "repeat all this in namespaces: a count, names, or by name what differs for each"
    )
    events: tuple[Event, ...] = setting((), "pushes and changes at given times")
    duration: float | None = setting(
        DEFAULT_DURATION,
        "length of the run; null until stopped; if left out, 2 s past a path or a later event",
        "s",
        gt=0,
        le=MAX_DURATION,
    )
    seed: int = setting(0, "seed of all noise", ge=0)
    score_after: float = setting(0.0, "most metrics leave out the time before this", "s", ge=0)
    expect: dict[str, Bounds | None] = setting({}, "bounds on metrics, such as {max: 0.03}")
    allow: tuple[Literal["fall", "crash", "off_track", "lost_reference"], ...] = setting(
        (), "what does not fail this run, such as [fall] for a robot that is meant to"
    )
    ros: RosSettings = setting(RosSettings(), "settings for runs on ROS")

    @model_validator(mode="before")
    @classmethod
    def _empty_block_is_left_out(cls, data: Any) -> Any:
        return {
            key: value
            for key, value in map_values(data, _in_range).items()
            if value is not None or key in ("duration", "model") or key not in cls.model_fields
        }

    @model_validator(mode="before")
    @classmethod
    def _blocks_are_in_their_places(cls, data: Any) -> Any:
        for key, block in (("actuators", "model"), ("objects", "world")):
            if key in data:
                raise InputError(f"unknown key here. Move it under '{block}'.", key)
        return data

    @field_validator("robots", mode="before")
    @classmethod
    def _robots_by_name(cls, given: Any) -> Any:
        count = (
            given if isinstance(given, int) else len(given) if isinstance(given, list | dict) else 1
        )
        if not 0 < count <= MAX_ROBOTS and given != {}:
            raise ValueError(f"got {count} robots; give 1 to {MAX_ROBOTS}.")
        if isinstance(given, int | list) and not isinstance(given, bool):
            given = dict.fromkeys(robot_names(given))
            if len(given) < count:
                raise ValueError("a name is given twice. Name each robot once.")
        if not isinstance(given, dict):
            return given
        for name, changes in given.items():
            if not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9]){0,99}", str(name)):
                raise InputError("this is no namespace. Use up to 100 letters, digits or _.", name)
            for key in changes if isinstance(changes, dict) else ():
                if key not in _OWN_BLOCKS:
                    raise InputError(
                        f"robots cannot differ in this. {choices(key, _OWN_BLOCKS)}", name, key
                    )
        return {name: {} if changes is None else changes for name, changes in given.items()}

    @field_validator("twin", mode="before")
    @classmethod
    def _twin_on_or_off(cls, given: Any) -> Any:
        return ({} if given else None) if isinstance(given, bool) else given

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version != VERSION:
            raise ValueError(
                f"got {version}, but this release reads version {VERSION}. Upgrade it."
            )
        return version
