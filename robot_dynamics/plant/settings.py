"""The `plant` and `events` blocks of a scenario."""

from __future__ import annotations

import math
from typing import Any, Literal

from pydantic import model_validator

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.settings import REQUIRED, NonNegative, Settings, Vector3, setting
from robot_dynamics.models.model import Model
from robot_dynamics.models.process_noise import ProcessNoise
from robot_dynamics.world.terrain import Ground

PUSH_DURATION = 0.1  # [s]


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


class PlantSettings(Settings):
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
    ground: Ground | None = setting(
        Ground(), "its height or a block; null for none, as a fixed-base URDF has by default"
    )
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

    def ground_for(self, model: Model) -> Ground | None:
        """Return the ground. An arm may reach below its base, so it has none unless it is given."""
        jointed, ground = model.jointed, self.ground
        if ground and (ground.slope or ground.boxes) and not jointed:
            problem = "only a URDF robot meets slopes and boxes. Give a height alone."
            raise InputError(problem, "plant", "ground")
        unasked = jointed and not model.free_body and "ground" not in self.model_fields_set
        return None if unasked else ground

    @property
    def ground_height(self) -> float:
        return self.ground.height if self.ground else -math.inf


class Event(Settings):
    """Something that happens to the plant."""

    at: NonNegative = setting(REQUIRED, "when", "s", le=1e9)
    push: Vector3 | None = setting(None, "impulse, in the world frame", "N·s")
    twist: Vector3 | None = setting(None, "angular impulse, in the body frame", "N·m·s")
    link: str | None = setting(None, "URDF: where those act; default: the base, or an arm's tool")
    duration: float = setting(PUSH_DURATION, "time over which those act", "s", gt=0, le=1e9)
    wind: Vector3 | None = setting(None, "the steady wind from now on", "m/s")
    parameters: dict[str, Any] = setting({}, "true model parameters from now on")
    shift: dict[str, Any] = setting({}, "by state block, a sudden change that is added to it")

    @model_validator(mode="after")
    def _does_something(self) -> Event:
        if not (self.push or self.twist or self.wind or self.parameters or self.shift):
            raise ValueError("this event does nothing. Add push, twist, wind, parameters or shift.")
        return self
