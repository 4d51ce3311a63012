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
    """The uncertainty of a model parameter that the filter estimates.

    The estimate starts at the parameter's value under `model`, which is its nominal value.
    """

    std: float | None = setting(
        None, "initial standard deviation; default: 30% of the nominal value", gt=0, le=1e6
    )
    walk: float | None = setting(
        None,
        "random walk that the filter assumes for the parameter; default: 1% of the nominal value",
        "unit/√s",
        ge=0,
        le=1e6,
    )


class FilterSettings(BiasSettings):
    """The settings that the EKF and the particle filter share."""

    process_noise: dict[str, Any] = setting(
        {},
        "process noise that the filter assumes, by state block, as a random walk in the block's"
        " unit/√s; it replaces the default for that block",
    )
    initial: dict[str, Any] = setting(
        {},
        "initial guess, by state block, for the states that the first measurement does not"
        " determine; default: zero",
    )
    initial_std: dict[str, Any] = setting(
        {}, "standard deviation of the initial guess, by state block"
    )
    sensor_noise: dict[str, dict[str, Any]] = setting(
        {},
        "measurement noise to assume instead of the covariance in a sensor's messages, by sensor"
        " name, such as {imu: {gyro_std: 0.2}}",
    )
    joint_position_std: float = setting(
        POSITION_STD,
        "standard deviation that the filter assumes for measured joint positions; default: the"
        " sensor's setting",
        "rad or m",
        ge=0,
    )
    joint_velocity_std: float | None = setting(
        None,
        "standard deviation that the filter assumes for measured joint velocities; default: the"
        " sensor's setting",
        "rad/s or m/s",
        ge=0,
    )
    gate: float = setting(
        5.0,
        "outlier threshold; a measurement is rejected if its innovation is as unlikely as this"
        " many standard deviations",
        live=True,
        gt=0,
        le=1e6,
    )
    recovery_time: float = setting(
        0.25,
        "time for which a sensor's measurements are rejected before the filter restarts from that"
        " sensor",
        "s",
        live=True,
        gt=0,
        le=1e6,
    )
    history: float = setting(
        1.0,
        "how late a measurement may arrive, beyond its sensor's known delay, and still be used",
        "s",
        gt=0,
        le=10,
    )


class NoModelSettings(Settings):
    """The EKF's settings for a robot that has no model."""

    odom_fields: tuple[str, ...] = setting(
        ODOMETRY_FIELDS,
        "for model none: the odometry fields to fuse, or single axes such as velocity.x",
    )
    imu_fields: tuple[str, ...] = setting(
        IMU_FIELDS[:2],
        "for model none: the IMU fields to fuse, which may include orientation, or single axes of"
        " the body frame",
    )
    imu_position: Vector3 | None = setting(
        None,
        "for model none: position of the IMU in the body frame; default: from tf, or else zero",
        "m",
    )
    imu_orientation: tuple[Annotated[float, Field(ge=-7, le=7)], ...] | None = setting(
        None,
        "for model none: orientation of the IMU in the body frame, as [roll, pitch, yaw] or a"
        " quaternion [x, y, z, w]; default: from tf, or else from gravity if planar is set",
        "rad",
        min_length=3,
        max_length=4,
    )
    planar: bool = setting(
        False,
        "for model none: whether the robot drives on level ground, so that its height and tilt"
        " are constant",
    )


class EkfSettings(NoModelSettings, WheelErrors, FilterSettings):
    """An error-state extended Kalman filter.

    It reads the measurement noise from each message. The keys for IMU biases and wheel errors say
    what the filter assumes, and default to the values under `sensors`.
    """

    model: Literal["inertial", "vehicle"] | None = setting(
        None,
        "process model: inertial predicts from the IMU, and vehicle from the commands; default:"
        " chosen from the robot and its sensors, such as the IMU for a free body and the measured"
        " efforts for a URDF arm",
    )
    joint_effort_std: NonNegative | tuple[NonNegative, ...] | None = setting(
        None,
        "for URDF arms: standard deviation that the filter assumes for measured efforts, as one"
        " number or a list; default: the sensor's setting",
        "N·m or N",
    )
    parameters: dict[str, Unknown] = setting(
        {},
        "model parameters to estimate, as a list of names, or a mapping from each name to its std"
        " and walk",
    )

    @field_validator("parameters", mode="before")
    @classmethod
    def _names_are_enough(cls, given: Any) -> Any:
        names = [given] if isinstance(given, str) else given
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            return {name: {} for name in names}
        return {k: v or {} for k, v in given.items()} if isinstance(given, dict) else given


class ParticleSettings(FilterSettings):
    """A particle filter.

    The particles start uniformly distributed within twice `initial_std` of `initial`.
    """

    particles: int = setting(5000, "number of particles", ge=100, le=200_000)
    seed: int = setting(0, "seed of the filter's own random numbers", ge=0)
