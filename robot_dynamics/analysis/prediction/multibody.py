"""A URDF robot's motion under recorded commands, with the plant's motors, friction and contact."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.actuators.motor import KD, KI, KP
from robot_dynamics.analysis.dataset.dataset import MOTION_THRESHOLD, Dataset
from robot_dynamics.analysis.dataset.quantities import Trajectory
from robot_dynamics.analysis.dataset.windows import SAME_TIME, Windows, measured_states
from robot_dynamics.core.errors import RunError
from robot_dynamics.core.signals import Array
from robot_dynamics.models.model import Multibody
from robot_dynamics.plant.physics import Physics
from robot_dynamics.recording.readers.series import Progress
from robot_dynamics.scenario.stack import Robot
from robot_dynamics.world.disturbances import CALM

LEAD = 0.1  # [s] before a start, from which the motors' state is estimated
_LEAD_STEPS = 50
_LIMIT_MARGIN = 0.02  # of a limit's range, by which the plant's own joints may pass it


def require_state(model: Multibody, dataset: Dataset) -> None:
    """Refuse a recording from which the robot's pose cannot be found."""
    recording = dataset.recording
    if model.joint_names:
        recording.require("joint_states", "position")
    if len(model.tree.bodies) > 1:
        raise recording.fault("odometry describes one floating body, but this URDF has several.")
    base = {q.block.name for q in dataset.quantities if q.link == "" and not q.bias_std}
    if model.free_body and not {"position", "orientation"} <= base:
        raise recording.fault(
            "a floating robot needs its base's pose, on odom or odometry/filtered. Say where it is"
            f" with --map. {recording.contents}"
        )


def beyond_limits(model: Multibody, dataset: Dataset) -> Iterator[str]:
    """Yield a note on each kind of limit that binds the model, and that the robot went past."""
    stops, speeds = model.robot.position_limits, model.robot.velocity_limits
    limits = {"joint_states.position": stops, "joint_states.velocity": np.array((-speeds, speeds))}
    for q in (q for q in dataset.quantities if q.name in limits):
        values, (lower, upper) = q.values[:, q.axes], (side[q.axes] for side in limits[q.name])
        slack = MOTION_THRESHOLD * q.noise + _LIMIT_MARGIN * (upper - lower)
        past = ((values < lower - slack) | (values > upper + slack)).mean(axis=0) > 0.01
        if past.any():
            yield (
                f"{q.name} goes past the URDF's <limit> at {', '.join(np.array(q.labels)[past])}."
                " The model stays within it, which adds to the prediction errors."
            )


def rollout(robot: Robot, model: Multibody, windows: Windows, progress: Progress) -> Trajectory:
    """Run the robot from its measured state at each window's start."""
    dataset, port = windows.dataset, model.ports[0]
    # The rate, the ground and the safe input are the surroundings. The rest is unknown to a model.
    settings = robot.scenario.plant.model_copy(
        update={"parameters": {}, "process_noise": {}, "initial_std": {}}
    )
    starts = measured_states(model, dataset.state_sources, windows.starts)
    physics = Physics(model, settings, starts[0])
    physics.reset()
    physics.stepper.disturb(CALM)
    drives, fresh = physics.world.drives, physics.world.drives.copy()
    times = dataset.command_times + model.parameters.command_delay
    integrals, torques = _motor_states(model, windows, times, fresh)

    def apply(row: int) -> None:
        if dataset.timeouts[row]:
            physics.apply_safe_input(port, dataset.commands[row, 0])
        else:
            physics.apply(port, dataset.commands[row])

    xs = np.full((*windows.times.shape, model.nx), np.nan)
    impulses = np.full((*windows.times.shape, len(drives)), np.nan)
    for w, nodes in enumerate(windows.times.tolist()):
        progress("replaying", w / len(xs))
        drives[:], now = fresh, nodes[0]
        physics.state[:] = np.append(starts[w], physics.objects.start)
        earlier, row = np.searchsorted(times, (now - LEAD, now - SAME_TIME))
        for past in range(max(earlier - 2, 0), row):  # Each may name only some of the motors.
            apply(past)
        drives[:, motor.INTEGRAL], drives[:, motor.TORQUE] = integrals[w], torques[w]
        try:
            for k, node in enumerate(nodes):
                while now < node - SAME_TIME:
                    while row < len(times) and times[row] < now + SAME_TIME:
                        apply(row)
                        row += 1
                    until = min(node, times[row]) if row < len(times) else node
                    physics.stepper.advance(physics.state, until - now, physics.u)
                    now = until
                xs[w, k], impulses[w, k] = physics.x, drives[:, motor.DELIVERED]
        except RunError:
            continue  # What is left of this window stays NaN, and counts as diverged.
    return Trajectory(model, windows.times, xs, np.zeros((*xs.shape[:2], model.nu)), impulses)


def _motor_states(
    model: Multibody, windows: Windows, times: Array, drives: Array
) -> tuple[Array, Array]:
    """Return each PID's integral at each start, and each motor's torque.

    The integral is the part of the recent effort that the command and the other gains leave
    unexplained. Efforts that were not measured are taken from the model, if its base is fixed.
    """
    dataset, count = windows.dataset, len(windows.starts)
    integrals, torques = np.zeros((2, count, len(drives)))
    if not model.nu:
        return integrals, torques
    dt = LEAD / _LEAD_STEPS
    past = (windows.starts[:, None] - dt * (np.arange(_LEAD_STEPS)[::-1] + 0.5)).ravel()
    xs = measured_states(model, dataset.state_sources, past)
    q, v = (model.space.split(xs)[name] for name in ("joint_position", "joint_velocity"))
    efforts = np.zeros_like(q)
    if not model.free_body:
        a = np.reshape(np.gradient(v.reshape(count, _LEAD_STEPS, -1), dt, axis=1), v.shape)
        efforts = model.efforts(q, v, a) + model.dry_friction(v)
    for measured in (q for q in dataset.quantities if q.block.name == "effort"):
        values = measured.values.take(np.searchsorted(measured.time, past), axis=0, mode="clip")
        efforts = np.where(np.isfinite(values), values, efforts)

    driven = model.driven
    commands = dataset.commands[(np.searchsorted(times, past) - 1).clip(0)]
    forward, position, velocity = np.moveaxis(commands, 1, 0)
    error, placed = np.nan_to_num(position - q[:, driven]), np.isfinite(position)
    active = placed | np.isfinite(velocity)
    kp, kd, ki = (drives[driven, gain] for gain in (KP, KD, KI))
    push = active * kd * (np.nan_to_num(velocity) - v[:, driven])
    growth = np.where(placed, ki * error, push * ki / np.maximum(kp, 1e-300))

    def by_window(values: Any) -> Any:
        return values.reshape(count, _LEAD_STEPS, -1)

    grown = dt * by_window(growth).cumsum(axis=1)
    left = by_window(efforts[:, driven] - np.nan_to_num(forward) - kp * error - push)
    usable = by_window(active & (np.abs(efforts[:, driven]) < 0.95 * model.input_limits[1]))
    total = (usable * (left + grown[:, -1:] - grown)).sum(axis=1)
    integrals[:, driven] = (ki > 0.0) * total / np.maximum(usable.sum(axis=1), 1)
    return integrals, by_window(efforts)[:, -1]
