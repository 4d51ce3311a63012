"""Detect a recording whose angles are in degrees."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.analysis.dataset.dataset import MOTION_THRESHOLD, load_dataset
from robot_dynamics.analysis.dataset.quantities import Quantity
from robot_dynamics.analysis.dataset.segments import Segments
from robot_dynamics.analysis.dataset.smoothing import smoothed
from robot_dynamics.analysis.dataset.windows import Windows
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.space import ROTATION
from robot_dynamics.models.model import Multibody
from robot_dynamics.recording.readers.series import Recording
from robot_dynamics.scenario.stack import Robot

_TRIAL_SEGMENTS = 40


def require_radians(robot: Robot, recording: Recording, measured: Sequence[Quantity]) -> None:
    """Refuse angles that make sense as degrees, and do not as radians."""
    tree = robot.model.multibody
    for q, why in rate_mismatches(measured):
        raise degrees_error(recording, q.name, why)
    for q in measured:
        peaks = _angular(q, "rad") * np.nan_to_num(np.fmax.reduce(np.abs(q.values)))
        if peaks.max() > math.tau and (
            _beyond_limits(tree, q) if tree else _fits_better(robot, recording)
        ):
            why = f"{q.block.names[peaks.argmax()]} reaches {peaks.max():.4g}"
            raise degrees_error(recording, q.name, why)


def rate_mismatches(measured: Sequence[Quantity]) -> Iterator[tuple[Quantity, str]]:
    """Yield the joints' position or velocity, and a reason, if only that one is in degrees."""
    named = {q.name: q for q in measured}
    angles, speeds = named.get("joint_states.position"), named.get("joint_states.velocity")
    if not (angles and speeds):
        return
    unwrapped = replace(angles, block=replace(angles.block, angles=()))
    times = np.linspace(angles.time[0], angles.time[-1], 500)
    rates, recorded = smoothed(unwrapped, times)[1], smoothed(speeds, times)[0]
    for axis, noise in zip(speeds.axes, speeds.noise, strict=True):
        fast = np.abs(recorded[:, axis]) > MOTION_THRESHOLD * noise
        if fast.sum() >= 10 and axis in angles.axes:
            ratio = np.median(rates[fast, axis] / recorded[fast, axis])
            if ratio > 0.0 and 40.0 < max(ratio, 1.0 / ratio) < 80.0:
                why = f"{angles.block.axes[axis]} moves at {ratio:.3g} times its velocity"
                yield angles if ratio > 1.0 else speeds, why


def _beyond_limits(model: Multibody, q: Quantity) -> bool:
    lower, upper = model.robot.position_limits
    beyond = (q.values < lower - math.pi) | (q.values > upper + math.pi)
    return bool(beyond.any(axis=1).mean() > 0.05)


def _fits_better(robot: Robot, recording: Recording) -> bool:
    """Tell whether the model fits better in degrees. A wheel or a car does turn many times."""
    try:
        model, dataset = robot.model, load_dataset(robot, recording)
    except InputError:  # A filter may do without the commands that the model would need.
        return False

    def error(*units: str) -> float:
        scaled = [
            replace(q, values=q.values * np.where(_angular(q, *units), math.radians(1), 1.0))
            for q in dataset.quantities
        ]
        tried = replace(dataset, quantities=scaled)
        length = max(min(0.25 * model.horizon, 0.5 * dataset.longest), dataset.shortest)
        if not len(starts := dataset.starts(length, length, _TRIAL_SEGMENTS)):
            return 1.0
        segments = Segments(Windows(tried, starts, length), model)
        segments.fit_initial_states(model)
        return float(np.prod(np.maximum(segments.relative_rms(model), 1.0)))

    return min(error("rad"), error("rad", "rad/s")) < 0.7 * error()


def _angular(q: Quantity, *units: str) -> Any:
    """Tell which axes of a state are in one of these units. A block may mix them with metres."""
    block = q.block
    if block.kind == ROTATION or not q.is_state:
        return np.zeros(block.size, dtype=bool)
    mixed = [axis in block.angles and "rad" in units for axis in block.axes]
    return np.logical_or(mixed, block.unit in units)


def degrees_error(recording: Recording, name: str, why: str) -> InputError:
    return recording.fault(
        f"{name} is likely in degrees: {why}. Convert it to radians, or give its unit with --map."
    )
