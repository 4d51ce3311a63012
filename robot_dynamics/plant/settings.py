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
    """A steady wind plus gusts. The gusts on each axis are a first-order Gauss-Markov process."""

    velocity: Vector3 = setting(
        (0.0, 0.0, 0.0), "velocity of the steady wind, in the world frame", "m/s", live=True
    )
    gust_std: float = setting(
        0.0, "standard deviation of the gust velocity on each axis", "m/s", ge=0, le=100
    )
    gust_time: float = setting(1.0, "correlation time of the gusts", "s", gt=0)

    @model_validator(mode="before")
    @classmethod
    def _list_is_the_velocity(cls, data: Any) -> Any:
        return {"velocity": data} if isinstance(data, list | tuple) else data


class PlantSettings(WorldSettings):
    """The simulated robot and its surroundings, or an external plant.

    The estimator and the controller are not told how these keys change the robot or the world.
    """

    type: Literal["simulated", "external"] = setting(
        "simulated",
        "simulated, or external to control hardware or another simulator such as Gazebo",
    )
    remap: dict[str, str] = setting(
        {}, "for an external plant: a mapping from this package's topic names to yours"
    )
    torques: tuple[str, ...] | bool = setting(
        False,
        "for an external plant: also publish each motor's total torque on cmd_torques; list all"
        " motors in your driver's order, or give true for the model's order",
    )
    rate: int = setting(1000, "rate of the physics steps; must divide 1e9", "Hz", ge=50, le=20_000)
    truth_rate: float = setting(
        50.0,
        "rate at which the ground truth and the reference are published and logged",
        "Hz",
        ge=0.1,
    )
    parameters: dict[str, Any] = setting(
        {},
        "model parameters that have a different value in the simulated robot, such as {mass: 0.6}",
    )
    wind: Wind = setting(
        Wind(), "wind, as a velocity [x, y, z] or a block of wind settings; default: none"
    )
    process_noise: ProcessNoise | None = setting(
        None,
        "process noise of the simulated robot, in the format of model.process_noise; default:"
        " model.process_noise",
    )
    initial_std: dict[str, Any] = setting(
        {},
        "standard deviation of a random offset of the true starting state from `initial`, by"
        " state block",
    )
    sleep: bool = setting(True, "whether objects at rest are left out of the step until they wake")
    command_timeout: float | None = setting(
        None,
        "time without a command after which the safe input is applied; default: 0.25 s, or 0.06 s"
        " for a quadruped, but at least 2.4 periods of the scenario's controller",
        "s",
        live=True,
        gt=0,
        le=1e6,
    )
    safe_input: tuple[float, ...] | None = setting(
        None, "input that is applied when commands time out; default: zero, or braking for a car"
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
    """One entry of `events`: a disturbance or a change of the simulated plant at a given time."""

    at: NonNegative = setting(REQUIRED, "time of the event", "s", le=1e9)
    push: Vector3 | None = setting(None, "linear impulse, in the world frame", "N·s")
    twist: Vector3 | None = setting(None, "angular impulse, in the body frame", "N·m·s")
    link: str | None = setting(
        None,
        "the URDF robot's link, or the object, on which push and twist act; default: the robot's"
        " body, or an arm's tool link",
    )
    duration: float = setting(
        PUSH_DURATION, "time over which push and twist are spread", "s", gt=0, le=1e9
    )
    wind: Vector3 | None = setting(None, "new velocity of the steady wind", "m/s")
    parameters: dict[str, Any] = setting({}, "new values of the simulated robot's model parameters")
    shift: dict[str, Any] = setting(
        {}, "offset that is added to the true state at once, by state block"
    )

    @model_validator(mode="after")
    def _does_something(self) -> Event:
        if not (self.push or self.twist or self.wind or self.parameters or self.shift):
            raise ValueError("this event does nothing. Add push, twist, wind, parameters or shift.")
        return self

    def checked(self, model: Model, space: StateSpace, moving: Sequence[Entity]) -> Model:
        """Check it for a model, the world's states and moving objects. Return the next model."""
        if self.parameters:
            with within("parameters"):
                model = model.with_parameters(self.parameters)
        own = list(model.multibody.tree.links) if model.multibody else []
        links = [*own, *(link for entity in moving for link in entity.description.links)]
        for key in _SURROUNDINGS:
            if getattr(self, key) and (key == "wind" or self.link not in links):
                require_felt(model, key)
        if self.link and not links:
            raise InputError("only a URDF robot or a loose object has links. Remove this.", "link")
        if self.link and self.link not in links:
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
