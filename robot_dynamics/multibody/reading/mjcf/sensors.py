"""The sensors of a compiled MJCF model, as blocks of a scenario's `sensors`."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from robot_dynamics.multibody.reading.mjcf.bodies import Bodies, unique
from robot_dynamics.multibody.reading.mjcf.compiled import Compiled

# Our type for each of MuJoCo's, and the key that takes its noise.
_TYPES = {
    "gyro": ("imu", "gyro_std"),
    "accelerometer": ("imu", "accelerometer_std"),
    "force": ("force_torque", ""),
    "torque": ("force_torque", ""),
    "touch": ("contact", ""),
    "rangefinder": ("lidar", "std"),
}
_ONE_BEAM_ALONG_Z = {"beams": 1, "angle_min": 0.0, "orientation": [0.0, -math.pi / 2, 0.0]}


def sensors_of(compiled: Compiled, bodies: Bodies, robot: set[int]) -> dict[str, dict[str, Any]]:
    """Return the sensors on the robot's sites for which we have a type. A site has one of each."""
    model, blocks = compiled.model, dict[tuple[str, int], dict[str, Any]]()
    for index, site in enumerate(model.sensor_objid.tolist()):
        kind, key = _TYPES.get(compiled.kind("mjtSensor", model.sensor_type[index]), ("", ""))
        on_site = kind and compiled.kind("mjtObj", model.sensor_objtype[index]) == "site"
        if on_site and model.body_rootid[model.site_bodyid[site]] in robot:
            block = blocks.setdefault((kind, site), _block(compiled, bodies, kind, site))
            if key and model.sensor_noise[index] > 0:
                block[key] = float(model.sensor_noise[index])
    found: dict[str, dict[str, Any]] = {}
    for (kind, site), block in blocks.items():
        body = model.site_bodyid[site]
        moving = model.body_weldid[body]
        on_base = moving and bodies.of_joint[model.body_jntadr[moving]].kind == "floating"
        words = _words(compiled.name("site", site), kind) or _words(bodies.of_body[body].name, kind)
        if kind == "imu" and on_base and kind not in found:
            found[kind] = block
        else:
            found[unique("_".join((kind, *words)), {kind, *found})] = block
    return {} if compiled.disabled("sensor") else found


def _block(compiled: Compiled, bodies: Bodies, kind: str, site: int) -> dict[str, Any]:
    model, block = compiled.model, {"type": kind, "link": bodies.sites[site].name}
    if kind == "imu":
        return block
    if kind == "lidar":  # A rangefinder's site usually lies inside its own body.
        return block | _ONE_BEAM_ALONG_Z | {"range_min": 0.0, "sees_robot": False}
    on_body = {
        "link": bodies.of_body[model.site_bodyid[site]].name,
        "position": model.site_pos[site].tolist(),
        "orientation": np.roll(model.site_quat[site], -1).tolist(),
    }
    return block | on_body | ({"direction": "parent_to_child"} if kind == "force_torque" else {})


def _words(name: str, kind: str) -> list[str]:
    """Return the parts of a name that a topic's name can hold, and that add to a sensor's type."""
    return [word for word in re.findall(r"[A-Za-z0-9]+", name) if word != kind]
