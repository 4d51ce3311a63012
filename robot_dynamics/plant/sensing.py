"""The `sensors` block of a scenario, and the sensors that it gives a model."""

from __future__ import annotations

import re
from typing import Any

from pydantic import ConfigDict

from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.settings import Settings, setting, validate
from robot_dynamics.models.model import Model
from robot_dynamics.models.urdf.model import Urdf
from robot_dynamics.sensors.body import BodyImuSensor, BodyOdometrySensor
from robot_dynamics.sensors.coordinates import CoordinateSensor, CoordinateSettings
from robot_dynamics.sensors.imu import ImuSensor, ImuSettings
from robot_dynamics.sensors.joints import JointSensor, JointSettings, MotorSensor
from robot_dynamics.sensors.link_imu import LinkImuSensor
from robot_dynamics.sensors.odometry import OdometrySensor, OdometrySettings
from robot_dynamics.sensors.ranges import RangeSensor, RangeSettings
from robot_dynamics.sensors.sensor import Sensor
from robot_dynamics.sensors.wheels import WheelSensor, WheelSettings


class Sensors(Settings):
    """A model's usual sensors are on unless set to null; naming another turns it on.

    Any other key is a sensor of your own, with `measures` or `beacons`, or an IMU with `link`.
    """

    model_config = ConfigDict(extra="allow")

    odom: OdometrySettings | None = setting(OdometrySettings(), "noisy odometry")
    wheels: WheelSettings | None = setting(WheelSettings(), "odometry that drifts, in its place")
    joint_states: JointSettings | None = setting(JointSettings(), "joints or rotors")
    state: CoordinateSettings | None = setting(
        CoordinateSettings(), "the whole state; usual for a model that is given no other sensor"
    )
    imu: ImuSettings | None = setting(ImuSettings(), "gyro and accelerometer")


def sensors_for(given: Sensors, model: Model, seed: int, dt: float) -> dict[str, Sensor]:
    """Return the sensors that are on, by their keys. `dt` [s] is one physics tick."""
    own = {name: block for name, block in (given.model_extra or {}).items() if block is not None}
    named = {name for name in given.model_fields_set if getattr(given, name) is not None}
    on = named | (set(model.sensors) - given.model_fields_set)
    if "state" not in named and named:
        on.discard("state")
    if "wheels" in on:
        if "odom" in named:
            raise InputError("wheels publish on odom too. Keep one of the two.", "sensors", "odom")
        on.discard("odom")
    if not model.joint_names and "joint_states" in model.sensors:
        on.discard("joint_states")

    # The IMU comes last: it triggers the estimator, which should by then have the others.
    sensors = {}
    for name in (*own, *(name for name in Sensors.model_fields if name in on)):
        with within("sensors", name):
            if name in own:
                kind, settings = _own(name, own[name], model)
            else:
                kind, settings = _usual(name, model), getattr(given, name)
            sensors[name] = kind(name, settings, model, seed, dt)
    return sensors


def _usual(name: str, model: Model) -> type[Sensor]:
    if name == "joint_states":
        if not model.joint_names:
            raise InputError("this model has no joints. Remove this sensor.")
        return MotorSensor if isinstance(model, Urdf) else JointSensor
    if name == "imu" and isinstance(model, Urdf):
        return LinkImuSensor
    if name in ("odom", "imu") and not model.body:
        raise InputError("this model has no position, heading or orientation. Remove this sensor.")
    if name == "odom":
        return OdometrySensor if model.free_body else BodyOdometrySensor
    if name == "imu":
        return ImuSensor if model.free_body else BodyImuSensor
    return WheelSensor if name == "wheels" else CoordinateSensor


def _own(name: str, block: Any, model: Model) -> tuple[type[Sensor], Settings]:
    if not (isinstance(block, dict) and {"measures", "beacons", "link"} & set(block)):
        raise InputError(
            f"unknown sensor. {choices(name, Sensors.model_fields)} For your own, give 'measures',"
            " 'beacons' or 'link'."
        )
    if not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name):
        raise InputError("this is no topic's name. Use letters, digits and single underscores.")
    if "link" in block:
        return LinkImuSensor if isinstance(model, Urdf) else ImuSensor, validate(ImuSettings, block)
    if "beacons" in block:
        return RangeSensor, validate(RangeSettings, block)
    return CoordinateSensor, validate(CoordinateSettings, block)
