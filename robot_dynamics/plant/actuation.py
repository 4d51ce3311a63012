"""What a run asks of the true robot's actuators: energy, peak effort and time in saturation."""

from __future__ import annotations

import numpy as np

from robot_dynamics.actuators.actuator import Load
from robot_dynamics.core.signals import Array
from robot_dynamics.plant.physics import Physics

METRICS = ("energy_used", "effort_peak", "saturation_time")


def loads(
    physics: Physics, time: Array, x: Array, u: Array, efforts: Array | None
) -> tuple[Array, Array, Array]:
    """Return the power [W], the largest share of a limit, and 1 if any actuator is saturated.

    Each has a value for each time [s], or NaN if it makes no sense. `efforts` are those of a URDF's
    joints. Work that an actuator absorbs is not won back, nor passed on to another.
    """
    power, share, saturated = np.full((3, len(time)), np.nan)
    for model, rows in physics.spans(time):
        truth = model.space.split(x[rows])
        if efforts is not None:
            truth["joint_effort"] = efforts[rows]
        parts = [model.load(truth, u[rows, : model.own_inputs])]
        for actuator, states, inputs in model.actuators:
            parts.append(
                actuator.load(x[rows, states], u[rows, inputs], model.input_limits[:, inputs])
            )
        load = Load.joined(parts)
        if load.power.size:
            power[rows] = np.maximum(load.power, 0.0).sum(axis=1)
        if load.effort.size:
            share[rows] = load.effort.max(axis=1)
        if load.saturated.size:
            saturated[rows] = load.saturated.any(axis=1)
    return power, share, saturated
