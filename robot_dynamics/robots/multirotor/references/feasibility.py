"""Whether a quadrotor can fly a path."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.robots.multirotor import rotors
from robot_dynamics.robots.multirotor.quadrotor import AIRBORNE, Quadrotor


def _thrust(model: Quadrotor, force: Array, velocity: Array) -> tuple[Array, Array]:
    """Return the thrust [N] and tilt [rad] that give each force [N] at a velocity in still air.

    With the rotors' speeds summing to W, the drag is -W (k_xy v + (k_z - k_xy) (v·z) z), where z is
    the body's axis. So z lies along force + W k_xy v. W depends on the thrust, hence the iteration.
    """
    vehicle, thrust = model.parameters, np.linalg.norm(force, axis=1)
    (k_xy, k_z), along = vehicle.rotor_drag, force
    for _ in range(8 if vehicle.rotors else 0):
        speeds = 2.0 * np.sqrt(np.clip(thrust, 0.0, model.max_thrust) / vehicle.thrust_coefficient)
        along = force + k_xy * speeds[:, None] * velocity
        size = np.maximum(np.linalg.norm(along, axis=1), 1e-12)
        thrust = size + (k_z - k_xy) * speeds * np.sum(velocity * along, axis=1) / size
    return thrust, np.arctan2(np.hypot(along[:, 0], along[:, 1]), along[:, 2])


def problems(
    model: Quadrotor, ground: float, times: Array, values: Array, max_tilt: float = math.pi
) -> list[str]:
    """Name each thing that is beyond the vehicle, with the time [s] at which it first is.

    `values` holds the path's position and four derivatives at `times`, shape (n, 5, 3).
    `max_tilt` [rad] is the controller's limit.
    """
    vehicle = model.parameters
    force = vehicle.mass * (values[:, 2] + (0.0, 0.0, vehicle.gravity))
    thrust, tilt = _thrust(model, force, values[:, 1])
    most = model.max_thrust if vehicle.rotors else math.inf
    # Near level, the thrust vector turns with an angular acceleration of m · snap / thrust.
    snap = np.linalg.norm(values[:, 4, :2], axis=1)
    turning = vehicle.mass * snap / np.maximum(thrust, 0.5 * model.weight)
    too_much = f"needs more thrust than the vehicle's {most:.3g} N (up to {thrust.max():.3g} N)"
    too_steep = (
        f"needs a tilt beyond controller.max_tilt, {max_tilt:.3g} rad (up to {tilt.max():.3g})"
    )
    tests = {
        too_much: thrust > most,
        too_steep: tilt > max_tilt,
        "needs thrust downwards, which rotors cannot give,": force[:, 2] < 0.0,
        "tilts faster than the rotors can turn the vehicle": (
            min(vehicle.inertia[:2]) * turning > 0.5 * most * rotors.hub_offset(model.p)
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
