"""Prediction errors: a model is run open loop from many times in a recording."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.analysis.dataset.dataset import Dataset
from robot_dynamics.analysis.dataset.segments import Segments
from robot_dynamics.analysis.dataset.windows import SAME_TIME, Windows
from robot_dynamics.analysis.prediction import multibody
from robot_dynamics.core.geometry.space import DIVERGED
from robot_dynamics.core.signals import Array
from robot_dynamics.models.model import Model
from robot_dynamics.recording.readers.series import Progress, silent
from robot_dynamics.scenario.stack import Robot

_STARTS, _URDF_STARTS = 300, 80
_MAX_SAMPLES = 400_000  # in all windows together
_FRACTIONS = (1 / 30, 1 / 10, 1 / 3, 1.0)  # The default horizons, of the model's own.


@dataclass
class Prediction:
    """`errors` has measured ⊖ predicted for each of `windows.samples`; inf if a run diverged."""

    windows: Windows
    errors: list[Array]

    @property
    def diverged(self) -> int:
        """The number of starts from which the model did not stay finite."""
        return int(np.any([np.isinf(e).any(axis=(1, 2)) for e in self.errors], axis=0).sum())

    def at(self, index: int, horizon: float) -> Array:
        """Return one quantity's errors, shape (n, axes), in the last fifth of a horizon [s]."""
        samples = self.windows.samples[index]
        band = min(max(0.2 * horizon, samples.quantity.period), 0.5 * horizon)
        late = (samples.ages > horizon - band + SAME_TIME) & (samples.ages < horizon + SAME_TIME)
        return self.errors[index][late]  # type: ignore[no-any-return]


def rms(values: Array) -> float | None:
    """Return the root mean square of the finite values."""
    values = values[np.isfinite(values)]
    return float(np.sqrt(np.mean(values**2))) if values.size else None


def lead_time(model: Model, dataset: Dataset) -> float:
    """Return the time [s] before a start from which the initial state is estimated."""
    if model.multibody:
        return multibody.LEAD
    slowest = min(10.0 * max(q.period for q in dataset.quantities), model.horizon)
    wanted = max(min(0.25 * model.horizon, 200 * dataset.fastest.period), slowest)
    measured = {q.block.name for q in dataset.quantities}
    pose = {"position"} if "orientation" in measured else {"position", "heading", "orientation"}
    if pose & set(model.space.blocks) - measured:  # It shows only as the robot moves.
        wanted = model.horizon
    return max(min(wanted, 0.3 * dataset.longest), dataset.shortest)


def default_horizons(model: Model, dataset: Dataset) -> list[float]:
    """Return round times [s] up to that which the model's controllers look ahead."""
    period = dataset.fastest.period
    room = 0.6 * (dataset.longest - lead_time(model, dataset))
    longest = min(max(1.3 * model.horizon, 10.0 * period), max(room, 2.0 * period))
    rounds = [m * 10.0**e for e in range(-6, 7) for m in (1, 2, 5)]
    found = {max([r for r in rounds if r <= share * longest], default=0.0) for share in _FRACTIONS}
    return sorted(float(f"{h:g}") for h in found if h >= 0.99 * period) or [2.0 * period]


def predict(
    robot: Robot, model: Model, dataset: Dataset, horizon: float, progress: Progress = silent
) -> Prediction | None:
    """Run a model for `horizon` [s] from each start. None if no stretch is long enough for one."""
    lead, length = lead_time(model, dataset), horizon + 10 * SAME_TIME
    rate = sum({id(q.time): 1.0 / q.period for q in dataset.quantities}.values())
    most = math.ceil(_MAX_SAMPLES / (rate * (lead + length)))
    most = min(most, _URDF_STARTS if model.multibody else _STARTS)
    # A stride of no round length meets slow sensors at all of their phases.
    starts = dataset.starts(length, min(horizon, lead) / math.tau, most, lead)
    if not len(starts):
        return None
    windows = Windows(dataset, starts, length)
    with np.errstate(all="ignore"):
        if model.multibody:
            motion = multibody.rollout(robot, model.multibody, windows, progress)
        else:
            progress("replaying", 0.0)
            before = Segments(Windows(dataset, starts - lead, lead), model)
            before.fit_initial_states(model)
            reached = before.windows.rollout(model, before.states(before.offsets)).states[:, -1]
            motion = windows.rollout(model, reached)
        errors = []
        for samples in windows.samples:
            found = samples.residuals(motion)
            found[~(np.abs(found) < DIVERGED)] = np.inf
            errors.append(np.where(samples.known, found, np.nan))
    progress("replaying", 1.0)
    return Prediction(windows, errors)


def summary(predictions: Sequence[Prediction], horizons: Sequence[float]) -> dict[str, Any]:
    """Return by quantity its unit, its noise, and its RMS error at each horizon, also by axis."""
    found: dict[str, Any] = {}
    entries = [(p, i, s.quantity) for p in predictions for i, s in enumerate(p.windows.samples)]
    for name in dict.fromkeys(q.name for _, _, q in entries):
        each = [entry for entry in entries if entry[2].name == name]
        first = each[0][2]
        each = [entry for entry in each if entry[2].labels == first.labels]
        errors = [np.concatenate([p.at(i, h) for p, i, _ in each]) for h in horizons]
        found[name] = {
            "unit": first.unit,
            "noise": rms(first.noise),
            "rms": [rms(e) for e in errors],
            "axes": {a: [rms(e[:, k]) for e in errors] for k, a in enumerate(first.labels) if a},
        }
    return found
