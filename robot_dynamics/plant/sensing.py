"""The `sensors` block of a scenario, and the sensors that it gives a model."""

from __future__ import annotations

import re
from typing import Any

from pydantic import ConfigDict, ValidationInfo, field_validator

from robot_dynamics.core import registry
from robot_dynamics.core.errors import InputError, choices, describe_failure, within
from robot_dynamics.core.settings import Settings, setting, show, validate
from robot_dynamics.core.subclasses import settings_for
from robot_dynamics.core.user_code import is_users
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.coordinates import CoordinateSettings
from robot_dynamics.sensors.imu import ImuSettings
from robot_dynamics.sensors.joints import JointSettings
from robot_dynamics.sensors.odometry import OdometrySettings
from robot_dynamics.sensors.sensor import Sensor
from robot_dynamics.sensors.wheels import WheelSettings

_IMPLIED_TYPES = {"beacons": "ranges", "measures": "state", "link": "imu"}  # by a key of the block
_OURS = re.compile(  # The topics of other parts.
    r"(ground_truth|reference|desired|twin)(/|$)|cmd(_|$)|(?!measurements/).*/(filtered|covariance)$"
    r"|(clock|tf|tf_static|push|goal_pose|initialpose|predicted_path|markers|diagnostics)$"
)


class Sensors(Settings):
    """The sensors, by name. A model's default sensors are on unless they are set to null.

    Naming another sensor turns it on. A name that is not a sensor type needs a `type` key.
    """

    model_config = ConfigDict(extra="allow")

    odom: OdometrySettings | None = setting(OdometrySettings(), "odometry with white noise")
    wheels: WheelSettings | None = setting(
        WheelSettings(), "wheel odometry that drifts, which replaces odom"
    )
    joint_states: JointSettings | None = setting(JointSettings(), "joint encoders, or rotor speeds")
    state: CoordinateSettings | None = setting(
        CoordinateSettings(),
        "direct measurement of the state; on by default if the model has no other sensor",
    )
    imu: ImuSettings | None = setting(ImuSettings(), "gyro and accelerometer")

    @field_validator("*", mode="before")
    @classmethod
    def _without_own_type(cls, block: Any, info: ValidationInfo) -> Any:
        if isinstance(block, dict) and block.get("type") == info.field_name:
            return {key: value for key, value in block.items() if key != "type"}
        return block


def declared_sensors(model: Model) -> dict[str, dict[str, Any]]:
    """Return the blocks of the sensors that a robot's file declares."""
    return model.multibody.tree.description.sensors if model.multibody else {}


def sensors_for(
    given: Sensors, model: Model, notices: list[str] | None = None
) -> dict[str, Sensor]:
    """Return the sensors that are on, by their keys.

    With a list for `notices`, those of the robot's file are among them, unless they are unusable.
    """
    extra, declared = given.model_extra or {}, declared_sensors(model)
    own = {n: _merged(declared.get(n), block) for n, block in extra.items() if block is not None}
    if notices is not None:
        taken = {*extra, *Sensors.model_fields}
        own |= {name: _merged(block, {}) for name, block in declared.items() if name not in taken}
    named = {name for name in given.model_fields_set if getattr(given, name) is not None}
    on = named | (set(model.sensors) - given.model_fields_set)
    if "wheels" in on:
        if "odom" in named:
            raise InputError("wheels publish on odom too. Keep one of the two.", "sensors", "odom")
        on.discard("odom")
    if not model.joint_names and "joint_states" in model.sensors:
        on.discard("joint_states")

    # The IMU comes last: it triggers the estimator, which should by then have the others.
    sensors: dict[str, Sensor] = {}
    taken = set(Sensors.model_fields)  # The usual sensors' topics are theirs alone.
    for name in (*own, *(name for name in Sensors.model_fields if name in on)):
        if name == "state" and name not in named and _has_any(named, sensors):
            continue
        try:
            with within("sensors", name):
                if name in own:
                    sensor = _further_sensor(name, own[name], model)
                    _find_topic(
                        sensor, taken, isinstance(extra.get(name), dict) and "topic" in extra[name]
                    )
                else:
                    kind = registry.lookup("sensor", name, Sensor)
                    sensor = kind(name, _on_top_of(declared.get(name), getattr(given, name)), model)
                    sensor.topic = sensor.topic or sensor.spare_topic()
        except InputError as error:
            if notices is None or name in extra or name not in own:
                raise
            notices.append(_left_out(name, error, model))
            continue
        sensor.declared, sensors[name] = name in own and name not in extra, sensor
        taken |= {sensor.topic, *sensor.companions()}
    return sensors


def _left_out(name: str, error: InputError, model: Model) -> str:
    assert model.multibody
    description = model.multibody.tree.description
    place = description.sensor_places.get(name, description.path)
    return f"{place}: the sensor '{name}' is left out: {error}"


def _merged(declared: dict[str, Any] | None, block: Any) -> Any:
    """Return a scenario's block on top of the file's, unless it asks for another type."""
    if not (declared and isinstance(block, dict)):
        return block
    if block.get("type", declared["type"]) != declared["type"]:
        return block
    if declared["type"] not in registry.allowed("sensor"):
        return declared | block
    known = registry.lookup("sensor", declared["type"], Sensor).Settings.model_fields
    return {key: value for key, value in declared.items() if key in (*known, "type")} | block


def _on_top_of(declared: dict[str, Any] | None, given: Settings) -> Settings:
    """Return a usual sensor's settings, with the file's values where the scenario has none."""
    if not declared:
        return given
    stated = {key: getattr(given, key) for key in given.model_fields_set}
    return validate(type(given), {k: v for k, v in declared.items() if k != "type"} | stated)


def _find_topic(sensor: Sensor, taken: set[str], asked: bool) -> None:
    """Give a sensor its spare topic if its own is in use, unless that one was `asked` for."""

    def in_use() -> list[str]:
        return [t for t in (sensor.topic, *sensor.companions()) if t in taken or _OURS.match(t)]

    if not asked and (not sensor.topic or in_use()):
        sensor.topic = sensor.spare_topic()
    for topic in in_use():
        raise InputError(f"the topic {topic} is in use. Give another 'topic'.", *["topic"] * asked)


def _has_any(named: set[str], built: dict[str, Sensor]) -> bool:
    """Tell whether the scenario names a sensor that a filter can use."""
    return any(name not in built or not built[name].reads_world for name in named)


def _further_sensor(name: str, block: Any, model: Model) -> Sensor:
    types = registry.allowed("sensor")
    keys = dict(block) if isinstance(block, dict) else {}
    # A key that only one type has says more than the name, as in `lidar: {measures: [position]}`.
    by_name = name in types and keys.keys().isdisjoint(("beacons", "measures"))
    implied = [name] * by_name + [t for key, t in _IMPLIED_TYPES.items() if key in keys]
    if implied and not isinstance(block, dict):
        raise InputError(f"got {show(block)}; give a block of keys, or {{}} for the defaults.")
    if not (implied or "type" in keys):
        raise InputError(
            f"unknown sensor. {choices(name, types)} For a further one, give its 'type'."
        )
    if not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name):
        raise InputError("this is no topic's name. Use letters, digits and single underscores.")
    wanted = keys.pop("type") if "type" in keys else implied[0]
    kind = registry.lookup("sensor", wanted, Sensor)
    try:
        sensor = kind(name, settings_for(kind, Sensor, keys), model)
        if is_users(kind):
            # Try a user's code now, so that a mistake in it counts as bad input.
            sensor.example(0)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot use {kind.__name__}: {describe_failure(error)}") from error
    for output in sorted({"time", "new"} & sensor.logged.blocks.keys()) if is_users(kind) else ():
        problem = f"{kind.__name__}.outputs has '{output}', which is a field of every sample."
        raise InputError(f"{problem} Rename that output.")
    return sensor
