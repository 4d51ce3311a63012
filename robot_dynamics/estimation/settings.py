"""The `estimator` block of a scenario."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from robot_dynamics.core.settings import NonNegative, Settings, Vector3, setting
from robot_dynamics.sensors.imu import BiasSettings
from robot_dynamics.sensors.joints import POSITION_STD
from robot_dynamics.sensors.wheels import WheelErrors

ODOMETRY_FIELDS = ("position", "orientation", "velocity", "angular_velocity")
IMU_FIELDS = ("angular_velocity", "linear_acceleration", "orientation")
# By topic: the keys of a sensor that no message carries, each with the estimator's key for it.
SENSOR_KEYS = {
    "imu": {key: key for key in BiasSettings.model_fields},
    "odom": {key: key for key in WheelErrors.model_fields},
    "joint_states": {key: f"joint_{key}" for key in ("position_std", "velocity_std", "effort_std")},
}


class Unknown(Settings):
    """How unsure the filter is of a parameter. It starts from the value under `model`."""

    std: float | None = setting(None, "at the start; default: 30% of that value", gt=0, le=1e6)
    walk: float | None = setting(
        None, "its random walk; default: 1% of that value", "unit/√s", ge=0, le=1e6
    )


class FilterSettings(BiasSettings):
    """What both filters have."""

    process_noise: dict[str, Any] = setting(
        {}, "by state block, a random walk in its unit/√s that replaces the default"
    )
    initial: dict[str, Any] = setting(
        {}, "by state block, the guess for what the first measurement leaves open; default: zero"
    )
    initial_std: dict[str, Any] = setting({}, "by state block, how far off that guess may be")
    sensor_noise: dict[str, dict[str, Any]] = setting(
        {}, "by sensor, keys such as position_std or gyro_std that replace its messages' covariance"
    )
    joint_position_std: float = setting(
        POSITION_STD, "assumed joint noise; default: as the sensor's", "rad or m", ge=0
    )
    joint_velocity_std: float | None = setting(
        None, "assumed joint speed noise; default: as the sensor's", "rad/s or m/s", ge=0
    )
    gate: float = setting(
        5.0, "reject a measurement as unlikely as this many σ", live=True, gt=0, le=1e6
    )
    recovery_time: float = setting(
        0.25, "restart from a sensor after rejecting it for this long", "s", live=True, gt=0, le=1e6
    )
    history: float = setting(
        1.0, "how late a measurement may be, on top of its known delay", "s", gt=0, le=10
    )


class NoModelSettings(Settings):
    """What the EKF is told of a robot that has no model."""

    odom_fields: tuple[str, ...] = setting(
        ODOMETRY_FIELDS, "model none: what to use of odom; a field, or an axis such as velocity.x"
    )
    imu_fields: tuple[str, ...] = setting(
        IMU_FIELDS[:2],
        "model none: what to use of imu, in the body's axes; it also has orientation",
    )
    imu_position: Vector3 | None = setting(
        None, "model none: in the body's frame; default: from tf, or else zero", "m"
    )
    imu_orientation: tuple[Annotated[float, Field(ge=-7, le=7)], ...] | None = setting(
        None,
        "model none: in the body's frame, as [roll, pitch, yaw] or a quaternion [x, y, z, w];"
        " default: from tf, or else with planar from gravity",
        "rad",
        min_length=3,
        max_length=4,
    )
    planar: bool = setting(False, "model none: the robot is on wheels, on level ground")


class EkfSettings(NoModelSettings, WheelErrors, FilterSettings):
    """Measurement noise is read from the messages. Bias and error keys default to the sensors'."""

    model: Literal["inertial", "vehicle"] | None = setting(
        None,
        "'vehicle' predicts from the commands; default: from a body's IMU, or an arm's efforts",
    )
    joint_effort_std: NonNegative | tuple[NonNegative, ...] | None = setting(
        None, "URDF arms: assumed effort noise, or a list; default: as the sensor's", "N·m or N"
    )
    parameters: dict[str, Unknown] = setting(
        {}, "model parameters to estimate: a list of names, or a block for each"
    )

    @field_validator("parameters", mode="before")
    @classmethod
    def _names_are_enough(cls, given: Any) -> Any:
        names = [given] if isinstance(given, str) else given
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            return {name: {} for name in names}
        return {k: v or {} for k, v in given.items()} if isinstance(given, dict) else given


class ParticleSettings(FilterSettings):
    """The start is taken to be anywhere within 2 `initial_std` of `initial`."""

    particles: int = setting(5000, "how many", ge=100, le=200_000)
    seed: int = setting(0, "of its own random numbers", ge=0)
