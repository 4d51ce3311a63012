"""Whether a quadrotor can fly a path."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.jit import Array
from robot_dynamics.models import rotors
from robot_dynamics.models.quadrotor import AIRBORNE, Quadrotor


def problems(model: Quadrotor, ground: float, times: Array, values: Array) -> list[str]:
    """Name each thing that is beyond the vehicle, with the time [s] at which it first is.

    `values` holds the path's position and four derivatives at `times`, shape (n, 5, 3).
    """
    vehicle = model.parameters
    force = vehicle.mass * (values[:, 2] + (0.0, 0.0, vehicle.gravity))
    thrust = np.linalg.norm(force, axis=1)
    most = model.max_thrust if vehicle.rotors else math.inf
    # Near level, the thrust vector turns with an angular acceleration of m · snap / thrust.
    snap = np.linalg.norm(values[:, 4, :2], axis=1)
    turning = vehicle.mass * snap / np.maximum(thrust, 0.5 * model.weight)
    too_much = f"needs more thrust than the vehicle's {most:.3g} N (up to {thrust.max():.3g} N)"
    tests = {
        too_much: thrust > most,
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
