"""The `plant` and `events` blocks of a scenario."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import model_validator

from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.settings import REQUIRED, NonNegative, Settings, Vector3, setting, show
from robot_dynamics.models.model import Model
from robot_dynamics.models.process_noise import ProcessNoise
from robot_dynamics.multibody.entities import Entity
from robot_dynamics.world.settings import WorldSettings
from robot_dynamics.world.terrain import Ground

PUSH_DURATION = 0.1  # [s]
# What acts on a model from outside: the scenario's key, and the parameter that takes it.
_SURROUNDINGS = {"push": "external_force", "twist": "external_torque", "wind": "wind"}


class Wind(Settings):
    """A steady wind, plus gusts: on each axis a first-order Gauss-Markov process."""

    velocity: Vector3 = setting(
        (0.0, 0.0, 0.0), "steady wind, in the world frame", "m/s", live=True
    )
    gust_std: float = setting(0.0, "strength of gusts", "m/s", ge=0, le=100)
    gust_time: float = setting(1.0, "correlation time of gusts", "s", gt=0)

    @model_validator(mode="before")
    @classmethod
    def _list_is_the_velocity(cls, data: Any) -> Any:
        return {"velocity": data} if isinstance(data, list | tuple) else data


class PlantSettings(WorldSettings):
    """The truth, which no estimator or controller sees."""

    type: Literal["simulated", "external"] = setting(
        "simulated", "external starts no plant, for Gazebo or hardware"
    )
    remap: dict[str, str] = setting({}, "external: by our topic's name, the one to use")
    torques: tuple[str, ...] | bool = setting(
        False,
        "external: also send each motor's whole effort on cmd_torques; all motors in your order,"
        " or true",
    )
    rate: int = setting(1000, "physics steps a second; must divide 1e9", "Hz", ge=50, le=20_000)
    truth_rate: float = setting(50.0, "rate of ground truth, reference and log", "Hz", ge=0.1)
    parameters: dict[str, Any] = setting({}, "model parameters whose true value differs")
    wind: Wind = setting(Wind(), "a velocity [x, y, z], or a block")
    process_noise: ProcessNoise | None = setting(None, "as model.process_noise; default: that")
    initial_std: dict[str, Any] = setting(
        {}, "by state block, how far the true start scatters about `initial`, with the seed"
    )
    command_timeout: float | None = setting(
        None,
        "silence after which the safe input applies; default: 0.25 s, or 0.06 s for a"
        " quadruped, or 2.4 of our controller's periods if that is more",
        "s",
        live=True,
        gt=0,
        le=1e6,
    )
    safe_input: tuple[float, ...] | None = setting(
        None, "input without a fresh command; default: zero, or braking for a car"
    )

    def in_world(self, world: WorldSettings) -> PlantSettings:
        """Return these settings, with the ground and objects of `world` where they have none."""
        stated = {
            key: getattr(world, key) for key in world.model_fields_set - self.model_fields_set
        }
        if world.objects:
            stated["objects"] = world.objects | self.objects
        return self.model_copy(update=stated)

    def ground_for(self, model: Model) -> Ground | None:
        """Return the ground. An arm may reach below its base, so it has none unless it is given."""
        fixed = model.multibody and not model.free_body
        return None if fixed and "ground" not in self.model_fields_set else self.ground

    @property
    def ground_height(self) -> float:
        return self.ground.height if self.ground else -math.inf


class Event(Settings):
    """Something that happens to the plant."""

    at: NonNegative = setting(REQUIRED, "when", "s", le=1e9)
    push: Vector3 | None = setting(None, "impulse, in the world frame", "N·s")
    twist: Vector3 | None = setting(None, "angular impulse, in the body frame", "N·m·s")
    link: str | None = setting(None, "URDF: the link or object they act on; default: base or tool")
    duration: float = setting(PUSH_DURATION, "time over which those act", "s", gt=0, le=1e9)
    wind: Vector3 | None = setting(None, "the steady wind from now on", "m/s")
    parameters: dict[str, Any] = setting({}, "true model parameters from now on")
    shift: dict[str, Any] = setting({}, "by state block, a sudden change that is added to it")

    @model_validator(mode="after")
    def _does_something(self) -> Event:
        if not (self.push or self.twist or self.wind or self.parameters or self.shift):
            raise ValueError("this event does nothing. Add push, twist, wind, parameters or shift.")
        return self

    def checked(self, model: Model, space: StateSpace, loose: Sequence[Entity]) -> Model:
        """Check it for a model, the world's states and its loose objects. Return the next model."""
        if self.parameters:
            with within("parameters"):
                model = model.with_parameters(self.parameters)
        for key in _SURROUNDINGS:
            if getattr(self, key):
                require_felt(model, key)
        if self.link and not model.multibody:
            raise InputError("only a URDF robot has links. Remove this.", "link")
        if self.link and model.multibody:
            links = [*model.multibody.tree.links, *(n for o in loose for n in o.description.links)]
            if self.link not in links:
                problem = f"there is no link {show(self.link)}. {choices(self.link, links)}"
                raise InputError(problem, "link")
        with within("shift"):
            space.per_axis(self.shift, lowest=-1e6)
        return model


def require_felt(model: Model, key: str) -> None:
    """Raise an InputError unless a model feels a push, a twist or a wind, as the key says."""
    if _SURROUNDINGS[key] not in model.surroundings:
        fix = "To disturb it, use an event such as {at: 5, shift: {BLOCK: 0.5}}."
        raise InputError(f"this model feels no {key}. {fix}", key)
