"""Noise that a filter assumes of a sensor, in place of what its messages claim."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.settings import Settings, show
from robot_dynamics.core.signals import UNKNOWN_VARIANCE, Array, Imu, JointState, Odometry
from robot_dynamics.sensors.imu import BiasSettings
from robot_dynamics.sensors.wheels import WheelErrors

# By kind of message and key: the covariance that it sets, and the first of its three rows there.
KEYS: dict[type, dict[str, tuple[str, int]]] = {
    Odometry: {
        "position_std": ("pose_covariance", 0),
        "orientation_std": ("pose_covariance", 3),
        "velocity_std": ("twist_covariance", 0),
        "angular_velocity_std": ("twist_covariance", 3),
    },
    Imu: {
        "gyro_std": ("angular_velocity_covariance", 0),
        "accelerometer_std": ("linear_acceleration_covariance", 0),
    },
    JointState: {"std": ("effort", 0)},
}
# By channel: the keys of a sensor that no message carries, each with the estimator's key for it.
_DECLARED = {
    "imu": {key: key for key in BiasSettings.model_fields},
    "odom": {key: key for key in WheelErrors.model_fields},
    "joint_states": {key: f"joint_{key}" for key in ("position_std", "velocity_std", "effort_std")},
}
S = TypeVar("S", bound=Settings)


def with_declared_noise(settings: S, sensors: Sequence[Channel]) -> S:
    """Return an estimator's settings, with the noise given under `sensors` where they give none."""
    found = {}
    for channel in sensors:
        for theirs, ours in _DECLARED.get(channel.name, {}).items():
            unset = ours not in settings.model_fields_set or getattr(settings, ours) is None
            given = theirs in channel.sensor.settings.model_fields_set
            if given and unset and ours in type(settings).model_fields:
                found[ours] = getattr(channel.sensor.settings, theirs)
    return settings.model_copy(update=found)


def sensor_key(channel: Channel) -> str:
    """Return the name that a sensor has under `sensors`."""
    return channel.name.removeprefix("measurements/")


def assumptions(
    given: Mapping[str, Mapping[str, Any]], sensors: Sequence[Channel]
) -> dict[str, Callable[[Any], Any]]:
    """Return, by channel, the function that gives a signal the assumed noise."""
    known = {sensor_key(c): c for c in sensors if c.name != "joint_states"}
    found = {}
    for name, stds in given.items():
        if name not in known:
            joints = " Joints have joint_position_std." * (name == "joint_states")
            raise InputError(f"no such sensor is on. {choices(name, known)}{joints}", name)
        with within(name):
            found[known[name].name] = _assumption(known[name].signal, stds)
    return found


def _assumption(kind: type, stds: Mapping[str, Any]) -> Callable[[Any], Any]:
    variances = {}
    for key, std in stds.items():
        if key not in KEYS[kind]:
            raise InputError(f"unknown key. {choices(key, KEYS[kind])}", key)
        items = std if isinstance(std, list) else [std]
        sized = len(items) in (1, 3) or (kind is JointState and items)
        if not (sized and all(type(item) in (int, float) and 0 < item <= 1e6 for item in items)):
            raise InputError(f"got {show(std)}; give a number above 0, or one for each axis.", key)
        variances[KEYS[kind][key]] = np.square(items, dtype=np.float64)

    def of_coordinates(signal: JointState) -> JointState:
        return replace(signal, effort=np.resize(variances["effort", 0], len(signal.name)))

    @functools.lru_cache(maxsize=8)
    def replaced(name: str, claim: bytes) -> Array:
        """An axis that the message says nothing about stays so."""
        C = np.frombuffer(claim).reshape(-1, 6 if kind is Odometry else 3).copy()
        for first in (first for own, first in variances if own == name):
            rows, claimed = range(first, first + 3), C.diagonal()[first : first + 3].copy()
            C[rows, :] = C[:, rows] = 0.0
            C[rows, rows] = np.where(claimed >= UNKNOWN_VARIANCE, claimed, variances[name, first])
        return C

    def of_body(signal: Any) -> Any:
        signal = copy.copy(signal)
        for name in {name for name, _ in variances}:
            setattr(signal, name, replaced(name, getattr(signal, name).tobytes()))
        return signal

    return of_coordinates if kind is JointState and variances else of_body
