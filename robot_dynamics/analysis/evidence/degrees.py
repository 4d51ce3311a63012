"""Telling when a recording's angles are in degrees."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.analysis.evidence.gathering import MOVING, evidence
from robot_dynamics.analysis.evidence.quantities import Quantity
from robot_dynamics.analysis.evidence.segments import Segments
from robot_dynamics.analysis.evidence.smoothing import smoothed
from robot_dynamics.analysis.evidence.windows import Windows
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.space import ROTATION
from robot_dynamics.models.model import Multibody
from robot_dynamics.recording.readers.series import Recording
from robot_dynamics.scenario.stack import Robot

_DEGREE = math.pi / 180.0
_PROBES = 40


def require_radians(robot: Robot, recording: Recording, measured: Sequence[Quantity]) -> None:
    """Refuse angles that make sense as degrees, and do not as radians."""
    model, named = robot.model, {q.name: q for q in measured}
    if {"joint_states.position", "joint_states.velocity"} <= set(named):
        _compare_rates(recording, named["joint_states.position"], named["joint_states.velocity"])
    for q in measured:
        if q.coordinates is None or not _angular(q, "rad").any():
            continue
        peaks = _angular(q, "rad") * np.nan_to_num(np.fmax.reduce(np.abs(q.values)))
        if peaks.max() > math.tau and (
            _beyond_stops(model.multibody, q) if model.multibody else _fits_better(robot, recording)
        ):
            raise _fault(recording, q, f"{q.block.names[peaks.argmax()]} reaches {peaks.max():.4g}")


def _compare_rates(recording: Recording, angles: Quantity, speeds: Quantity) -> None:
    """One in degrees and the other in radians differ by a factor of 57."""
    straight = replace(angles, block=replace(angles.block, angles=()))
    times = np.linspace(angles.time[0], angles.time[-1], 500)
    rates, measured = smoothed(straight, times)[1], smoothed(speeds, times)[0]
    for axis, noise in zip(speeds.axes, speeds.noise, strict=True):
        fast = np.abs(measured[:, axis]) > MOVING * noise
        if fast.sum() >= 10 and axis in angles.axes:
            ratio = np.median(rates[fast, axis] / measured[fast, axis])
            if ratio > 0.0 and 40.0 < max(ratio, 1.0 / ratio) < 80.0:
                why = f"{angles.block.axes[axis]} moves at {ratio:.3g} times its velocity"
                raise _fault(recording, angles if ratio > 1.0 else speeds, why)


def _beyond_stops(model: Multibody, q: Quantity) -> bool:
    lower, upper = model.robot.position_limits
    return bool(
        np.any((q.values < lower - math.pi) | (q.values > upper + math.pi), axis=1).mean() > 0.05
    )


def _fits_better(robot: Robot, recording: Recording) -> bool:
    """A wheel or a car does turn many times, so the model has to decide."""
    try:
        model, gathered = robot.model, evidence(robot, recording)
    except InputError:  # A filter may do without the commands that the model would need.
        return False

    def misfit(*units: str) -> float:
        scaled = [
            replace(q, values=q.values * np.where(_angular(q, *units), _DEGREE, 1.0))
            if q.coordinates is not None and _angular(q, *units).any()
            else q
            for q in gathered.quantities
        ]
        tried = replace(gathered, quantities=scaled)
        length = max(min(0.25 * model.horizon, 0.5 * gathered.longest), gathered.shortest)
        if not len(starts := gathered.starts(length, length, _PROBES)):
            return 1.0
        segments = Segments(Windows(tried, starts, length), model)
        segments.settle(model)
        return float(np.prod(np.maximum(segments.misfits(model), 1.0)))

    return min(misfit("rad"), misfit("rad", "rad/s")) < 0.7 * misfit()


def _angular(q: Quantity, *units: str) -> Any:
    """Tell which axes are in one of these units. A block may mix them with metres."""
    block = q.block
    if block.kind == ROTATION:
        return np.zeros(block.size, dtype=bool)
    mixed = [axis in block.angles and "rad" in units for axis in block.axes]
    return np.logical_or(mixed, block.unit in units)


def _fault(recording: Recording, q: Quantity, why: str) -> Exception:
    return recording.fault(
        f"{q.name} is likely in degrees: {why}. Convert it to radians, or give its unit with --map."
    )
