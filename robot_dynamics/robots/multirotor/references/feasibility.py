"""Whether a multirotor can fly a path."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.models.free_body import AIRBORNE
from robot_dynamics.robots.multirotor.airframe import Airframe


def _thrust(airframe: Airframe, force: Array, velocity: Array) -> tuple[Array, Array]:
    """Return the thrust [N] and tilt [rad] that give each force [N] at a velocity in still air.

    At a thrust F the drag is -√F (k_xy v + (k_z - k_xy) (v·z) z), where z is the body's axis. So z
    lies along force + √F k_xy v, and F follows by iteration.
    """
    (k_xy, k_z), thrust, along = airframe.drag, np.linalg.norm(force, axis=1), force
    for _ in range(8 if airframe.rotors else 0):
        root = np.sqrt(np.clip(thrust, 0.0, airframe.max_thrust))
        along = force + k_xy * root[:, None] * velocity
        size = np.maximum(np.linalg.norm(along, axis=1), 1e-12)
        thrust = size + (k_z - k_xy) * root * np.sum(velocity * along, axis=1) / size
    return thrust, np.arctan2(np.hypot(along[:, 0], along[:, 1]), along[:, 2])


def problems(
    airframe: Airframe, ground: float, times: Array, values: Array, max_tilt: float = math.pi
) -> list[str]:
    """Name each thing that is beyond the vehicle, with the time [s] at which it first is.

    `values` holds the path's position and four derivatives at `times`, shape (n, 5, 3).
    `max_tilt` [rad] is the controller's limit.
    """
    force = airframe.mass * (values[:, 2] + (0.0, 0.0, airframe.gravity))
    (thrust, tilt), most = _thrust(airframe, force, values[:, 1]), airframe.max_thrust
    # Near level, the thrust vector turns with an angular acceleration of m · snap / thrust.
    snap = np.linalg.norm(values[:, 4, :2], axis=1)
    turning = airframe.mass * snap / np.maximum(thrust, 0.5 * airframe.weight + 1e-12)
    too_much = f"needs more thrust than the vehicle's {most:.3g} N (up to {thrust.max():.3g} N)"
    too_steep = (
        f"needs a tilt beyond controller.max_tilt, {max_tilt:.3g} rad (up to {tilt.max():.3g})"
    )
    tests = {
        too_much: thrust > most,
        too_steep: tilt > max_tilt,
        "needs thrust downwards, which rotors cannot give,": (force[:, 2] < 0.0)
        & airframe.on_rotors,
        "tilts faster than the rotors can turn the vehicle": (
            turning > 0.5 * most * np.max(airframe.levers[:2] / airframe.inertia[:2])
        ),
        "goes below the ground": values[:, 0, 2] < ground - 0.01,
        "moves along the ground, where the vehicle cannot slide,": (
            (values[:, 0, 2] < ground + 0.1 * AIRBORNE)
            & (np.linalg.norm(values[:, 1, :2], axis=1) > 0.2)
        ),
    }
    return [
        f"the reference {what} from t = {times[found.argmax()]:.2f} s"
        for what, found in tests.items()
        if found.any()
    ]
