"""Noise that a filter assumes of a sensor, in place of what the scenario or its messages give."""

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
from robot_dynamics.core.signals import UNKNOWN_VARIANCE, Array
from robot_dynamics.estimation.settings import SENSOR_KEYS
from robot_dynamics.sensors.sensor import Sensor

S = TypeVar("S", bound=Settings)


def agree_on_noise(settings: S, sensors: Sequence[Channel]) -> tuple[S, list[Channel]]:
    """Return an estimator's settings and its sensors, with one value for each key that they share.

    That is the estimator's if it gives one, and else the sensor's.
    """
    declared, channels = {}, []
    for channel in sensors:
        assumed, own = {}, channel.sensor.settings
        for theirs, ours in SENSOR_KEYS.get(channel.name, {}).items():
            if ours in settings.model_fields_set and getattr(settings, ours) is not None:
                assumed[theirs] = getattr(settings, ours)
            elif theirs in own.model_fields_set and ours in type(settings).model_fields:
                declared[ours] = getattr(own, theirs)
        channels.append(
            replace(channel, sensor=channel.sensor.assuming(**assumed)) if assumed else channel
        )
    return settings.model_copy(update=declared), channels


def assumptions(
    given: Mapping[str, Mapping[str, Any]], sensors: Sequence[Channel]
) -> dict[str, Callable[[Any], Any]]:
    """Return, by channel, the function that gives a signal the noise of `sensor_noise`."""
    known = {sensor_key(channel): channel for channel in sensors if channel.sensor.noise_fields}
    found = {}
    for name, stds in given.items():
        if name not in known:
            joints = " Joints have joint_position_std." * (name == "joint_states")
            raise InputError(f"no such sensor is on. {choices(name, known)}{joints}", name)
        with within(name):
            found[known[name].name] = _assumption(known[name].sensor, stds)
    return found


def sensor_key(channel: Channel) -> str:
    """Return the name that a sensor has under `sensor_noise`. Wheels go by their topic."""
    return "odom" if channel.name == "odom" else str(channel.sensor.name)


def _assumption(sensor: Sensor, stds: Mapping[str, Any]) -> Callable[[Any], Any]:
    fields, example = sensor.noise_fields, sensor.example(0)
    variances: dict[str, dict[int, Array]] = {}  # By the message's field, and the first row there.
    for key, std in stds.items():
        if key not in fields:
            raise InputError(f"unknown key. {choices(key, fields)}", key)
        (name, first, _), items = fields[key], std if isinstance(std, list) else [std]
        sized = len(items) in (1, 3) or (getattr(example, name).ndim == 1 and items)
        if not (sized and all(type(item) in (int, float) and 0 < item <= 1e6 for item in items)):
            raise InputError(f"got {show(std)}; give a number above 0, or one for each axis.", key)
        variances.setdefault(name, {})[first] = np.square(items, dtype=np.float64)

    @functools.lru_cache(maxsize=8)
    def matrix(name: str, claim: bytes) -> Array:
        C = np.frombuffer(claim).reshape(getattr(example, name).shape).copy()
        for first, own in variances[name].items():  # An axis that is not measured stays so.
            rows, claimed = range(first, first + 3), C.diagonal()[first : first + 3].copy()
            C[rows, :] = C[:, rows] = 0.0
            C[rows, rows] = np.where(claimed >= UNKNOWN_VARIANCE, claimed, own)
        return C

    def assumed(signal: Any) -> Any:
        signal = copy.copy(signal)
        for name, own in variances.items():
            if (C := getattr(signal, name)).ndim == 2:
                setattr(signal, name, matrix(name, C.tobytes()))
            else:
                setattr(signal, name, np.resize(own[0], len(sensor.values(signal))))
        return signal

    return assumed
