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
    """One entry of `obstacles`: a sphere that the controllers `mpc` and `barrier` avoid.

    The simulated robot does not collide with it, but entering it fails the run.
    """

    center: tuple[Coordinate, ...] = setting(
        REQUIRED, "position of the centre, with as many coordinates as the model's position", "m"
    )
    radius: float = setting(
        REQUIRED,
        "radius of the sphere; add the robot's own radius, because every robot except an arm is"
        " treated as a point",
        "m",
        gt=0,
        le=1e6,
    )


class TruthSettings(Settings):
    """No filter runs. The plant sends its true state to the controller instead of an estimate."""

    rate: float = setting(
        250.0, "rate at which the true state is sent; must divide the physics rate", "Hz", ge=1
    )


class RosSettings(Settings):
    """Settings for runs on ROS. Offline runs ignore them."""

    respawn: tuple[str, ...] | bool = setting(
        False,
        "names of the nodes to restart if they die, or true for the estimator and all controllers",
    )
    timeout: float = setting(
        60.0, "longest time to wait for another node before the run fails", "s", gt=0, le=1e6
    )
    world_frame: str = setting(
        "odom",
        "name of the fixed frame in which poses are given; the robot's namespace is added as a"
        " prefix",
    )
    body_frame: str | None = setting(
        None,
        "name of the robot's body frame; the robot's namespace is added as a prefix; default:"
        " base_link, or a URDF's base link",
    )
    map_frame: str | None = setting(
        None,
        "name of a map frame; if set, the ground truth is given in this frame, and the transform"
        " to world_frame is published on /tf",
    )
    publish_tf: bool = setting(
        True, "whether to publish the estimated pose, and a URDF robot's link frames, on /tf"
    )
    publish_clock: bool = setting(True, "whether the plant publishes /clock")


class Scenario(Settings):
    """The top-level keys of a scenario. Only `model` is required."""

    version: int = setting(VERSION, "version of the scenario format")
    description: str = setting("", "one line of text that is shown in listings and in the report")
    model: dict[str, Any] = setting(
        REQUIRED, "the robot's type and parameters, as the estimator and the controller know them"
    )
    world: WorldSettings = setting(WorldSettings(), "the ground, and the objects on it")
    plant: PlantSettings = setting(
        PlantSettings(),
        "how the simulated robot and its surroundings differ from model and world, or an external"
        " plant",
    )
    initial: dict[str, Any] = setting(
        {}, "starting state, by state block; default: at rest on the ground"
    )
    sensors: Sensors = setting(
        Sensors(),
        "the sensors by name, with their rates and noise; default: the model's usual sensors",
    )
    estimator: dict[str, Any] = setting(
        {},
        "the state estimator, whose type is ekf, particle, truth, external or your own class;"
        " default: ekf",
    )
    controller: dict[str, Any] | list[dict[str, Any]] = setting(
        {},
        "the controller, or a list of controllers in a chain; the type none runs no controller,"
        " and external leaves control to your own node or program; default: the model's usual"
        " controller",
    )
    reference: dict[str, Any] = setting(
        {}, "the task that the controller follows; default: stay in place"
    )
    twin: TwinSettings | None = setting(
        None,
        "true, or a block of settings, to run a digital twin that detects changes in the robot;"
        " default: off",
    )
    obstacles: tuple[Obstacle, ...] = setting(
        (), "list of spheres that the robot must avoid", max_length=1000
    )
    robots: dict[str, dict[str, Any]] = setting(
        {},
        "run several copies of the robot, each in its own namespace; give a count, a list of"
        " names, or a mapping from each name to the keys that differ for that robot",
    )
    events: tuple[Event, ...] = setting(
        (), "list of disturbances and changes of the plant at given times"
    )
    duration: float | None = setting(
        DEFAULT_DURATION,
        "length of the run; null runs until it is stopped; if left out, the run ends 2 s after"
        " the end of a path, and is extended to include every event",
        "s",
        gt=0,
        le=MAX_DURATION,
    )
    seed: int = setting(0, "seed of all random noise", ge=0)
    score_after: float = setting(
        0.0, "time at which scoring starts; most metrics ignore the run before this time", "s", ge=0
    )
    expect: dict[str, Bounds | None] = setting(
        {},
        "bounds that metrics must meet for the run to pass, such as {position_rmse: {max: 0.03}}",
    )
    allow: tuple[Literal["fall", "crash", "off_track", "lost_reference"], ...] = setting(
        (), "list of failures that do not fail this run: fall, crash, off_track or lost_reference"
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
