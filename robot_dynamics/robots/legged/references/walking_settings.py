"""What a scenario can ask of a walking robot."""

from __future__ import annotations

from pydantic import model_validator

from robot_dynamics.core.settings import REQUIRED, Settings, setting
from robot_dynamics.planning.gaits import Gait
from robot_dynamics.references.twist import CmdVelSettings

_MAX_ANGLE = 0.4  # [rad]


class WalkingSettings(CmdVelSettings):
    """Stand until `cmd_vel` says otherwise."""

    gait: str = setting(
        "trot", "stand, walk, trot, flying_trot, pace, bound, pronk, gallop, or one of `gaits`"
    )
    gaits: dict[str, Gait] = setting({}, "your own gaits, by name")
    step_in_place: bool = setting(False, "keep stepping when there is nowhere to go")
    height: float | None = setting(None, "of the body; default: the standing height", "m", gt=0)
    height_amplitude: float = setting(0.0, "of a sine added to the height", "m", ge=0)
    height_period: float = setting(2.0, "of that sine", "s", ge=0.5)
    roll: float = setting(0.0, "of the body", "rad", ge=-_MAX_ANGLE, le=_MAX_ANGLE)
    pitch: float = setting(0.0, "of the body", "rad", ge=-_MAX_ANGLE, le=_MAX_ANGLE)


class VelocitySettings(WalkingSettings):
    """A constant velocity, until `cmd_vel` takes over."""

    linear: tuple[float, float] = setting((0.0, 0.0), "forward and to the left", "m/s")
    angular: float = setting(0.0, "yaw rate", "rad/s")


class Command(Settings):
    """A change at a given time. What it leaves out stays as it was."""

    at: float = setting(REQUIRED, "when", "s", ge=0)
    linear: tuple[float, float] | None = setting(None, "forward and to the left", "m/s")
    angular: float | None = setting(None, "yaw rate", "rad/s")
    gait: str | None = setting(None, "name of a gait")
    height: float | None = setting(None, "of the body", "m", gt=0)
    roll: float | None = setting(None, "of the body", "rad", ge=-_MAX_ANGLE, le=_MAX_ANGLE)
    pitch: float | None = setting(None, "of the body", "rad", ge=-_MAX_ANGLE, le=_MAX_ANGLE)

    @model_validator(mode="after")
    def _changes_something(self) -> Command:
        if self.model_fields_set == {"at"}:
            raise ValueError("this command changes nothing. Add linear, angular, gait or height.")
        return self


class ScheduleSettings(WalkingSettings):
    """Commands at given times, until `cmd_vel` takes over."""

    commands: tuple[Command, ...] = setting(REQUIRED, "a list of commands")
