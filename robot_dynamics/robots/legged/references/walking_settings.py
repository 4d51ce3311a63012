"""What a scenario can ask of a walking robot."""

from __future__ import annotations

from pydantic import model_validator

from robot_dynamics.core.settings import REQUIRED, Settings, setting
from robot_dynamics.planning.gaits import Gait
from robot_dynamics.references.twist import CmdVelSettings

_MAX_ANGLE = 0.4  # [rad]


class WalkingSettings(CmdVelSettings):
    """Walk at the velocity on `cmd_vel`, and stand while there is none."""

    gait: str = setting(
        "trot",
        "name of the gait: stand, walk, trot, flying_trot, pace, bound, pronk, gallop, or one"
        " that `gaits` defines",
    )
    gaits: dict[str, Gait] = setting({}, "definitions of your own gaits, by name")
    step_in_place: bool = setting(
        False, "whether to keep stepping when the commanded velocity is zero"
    )
    height: float | None = setting(
        None, "target height of the body; default: the standing height", "m", gt=0
    )
    height_amplitude: float = setting(
        0.0, "amplitude of a sine wave that is added to the target height", "m", ge=0
    )
    height_period: float = setting(
        2.0, "period of the sine wave that is added to the target height", "s", ge=0.5
    )
    roll: float = setting(
        0.0, "target roll angle of the body", "rad", ge=-_MAX_ANGLE, le=_MAX_ANGLE
    )
    pitch: float = setting(
        0.0, "target pitch angle of the body", "rad", ge=-_MAX_ANGLE, le=_MAX_ANGLE
    )


class VelocitySettings(WalkingSettings):
    """Walk at a constant velocity, until a message on `cmd_vel` takes over."""

    linear: tuple[float, float] = setting((0.0, 0.0), "velocity, as [forward, left]", "m/s")
    angular: float = setting(0.0, "yaw rate", "rad/s")


class Command(Settings):
    """One entry of `reference.commands`. A key that is left out keeps its previous value."""

    at: float = setting(REQUIRED, "time at which the command takes effect", "s", ge=0)
    linear: tuple[float, float] | None = setting(None, "velocity, as [forward, left]", "m/s")
    angular: float | None = setting(None, "yaw rate", "rad/s")
    gait: str | None = setting(None, "name of the gait")
    height: float | None = setting(None, "target height of the body", "m", gt=0)
    roll: float | None = setting(
        None, "target roll angle of the body", "rad", ge=-_MAX_ANGLE, le=_MAX_ANGLE
    )
    pitch: float | None = setting(
        None, "target pitch angle of the body", "rad", ge=-_MAX_ANGLE, le=_MAX_ANGLE
    )

    @model_validator(mode="after")
    def _changes_something(self) -> Command:
        if self.model_fields_set == {"at"}:
            raise ValueError("this command changes nothing. Add linear, angular, gait or height.")
        return self


class ScheduleSettings(WalkingSettings):
    """Follow a list of timed commands, until a message on `cmd_vel` takes over."""

    commands: tuple[Command, ...] = setting(
        REQUIRED, "list of timed changes of velocity, gait or posture"
    )
