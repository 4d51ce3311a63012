"""The gaps between a recording and a model that runs on from many starts in it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.analysis.evidence.gathering import Evidence
from robot_dynamics.analysis.evidence.segments import Segments
from robot_dynamics.analysis.evidence.windows import SAME_TIME, Samples, Windows
from robot_dynamics.analysis.prediction import multibody
from robot_dynamics.core.geometry.space import DIVERGED
from robot_dynamics.core.signals import Array
from robot_dynamics.models.model import Model
from robot_dynamics.recording.readers.series import Progress, silent
from robot_dynamics.scenario.stack import Robot

_STARTS, _URDF_STARTS = 300, 80
_MOST_SAMPLES = 400_000  # in all windows together
_SHARES = (1 / 30, 1 / 10, 1 / 3, 1.0)  # The default horizons, of the model's own.


@dataclass
class Prediction:
    """`gaps` has measured ⊖ predicted for each of `windows.samples`; infinity if a run diverged."""

    windows: Windows
    gaps: list[Array]

    @property
    def diverged(self) -> int:
        """The number of starts from which the model did not stay finite."""
        return int(np.any([np.isinf(gaps).any(axis=(1, 2)) for gaps in self.gaps], axis=0).sum())

    def at(self, index: int, horizon: float) -> Array:
        """Return one quantity's gaps, shape (n, axes), in the last fifth of a horizon [s]."""
        samples = self.windows.samples[index]
        band = min(max(0.2 * horizon, samples.quantity.period), 0.5 * horizon)
        late = (samples.ages > horizon - band + SAME_TIME) & (samples.ages < horizon + SAME_TIME)
        return self.gaps[index][late]  # type: ignore[no-any-return]


def rms(values: Array) -> float | None:
    """Return the root mean square of those that are finite."""
    values = values[np.isfinite(values)]
    return float(np.sqrt(np.mean(values**2))) if values.size else None


def lead_of(model: Model, evidence: Evidence) -> float:
    """Return the time [s] before a start from which the state there is estimated."""
    if model.multibody:
        return multibody.LEAD
    slowest = min(10.0 * max(q.period for q in evidence.quantities), model.horizon)
    wanted = max(min(0.25 * model.horizon, 200 * evidence.pacer.period), slowest)
    unmeasured = set(model.space.blocks) - {q.block.name for q in evidence.quantities}
    if "orientation" in {q.block.name for q in evidence.quantities}:
        unmeasured.discard("heading")
    if unmeasured & {"position", "heading", "orientation"}:  # They show only as the robot moves.
        wanted = model.horizon
    return max(min(wanted, 0.3 * evidence.longest), evidence.shortest)


def usual_horizons(model: Model, evidence: Evidence) -> list[float]:
    """Return round times [s] up to that which the model's controllers look ahead."""
    period = evidence.pacer.period
    room = 0.6 * (evidence.longest - lead_of(model, evidence))
    longest = min(max(1.3 * model.horizon, 10.0 * period), max(room, 2.0 * period))
    rounds = [m * 10.0**e for e in range(-6, 7) for m in (1, 2, 5)]
    found = {max([r for r in rounds if r <= share * longest], default=0.0) for share in _SHARES}
    return sorted(float(f"{h:g}") for h in found if h >= 0.99 * period) or [2.0 * period]


def predict(
    robot: Robot, model: Model, evidence: Evidence, horizon: float, progress: Progress = silent
) -> Prediction | None:
    """Run a model for `horizon` [s] from each start. None if no stretch is long enough for one."""
    lead, length = lead_of(model, evidence), horizon + 10 * SAME_TIME
    rate = sum({id(q.time): 1.0 / q.period for q in evidence.quantities}.values())
    most = math.ceil(_MOST_SAMPLES / (rate * (lead + length)))
    most = min(most, _URDF_STARTS if model.multibody else _STARTS)
    # A stride of no round length meets slow sensors at all of their phases.
    starts = evidence.starts(length, min(horizon, lead) / math.tau, most, lead)
    if not len(starts):
        return None
    windows = Windows(evidence, starts, length)
    with np.errstate(all="ignore"):
        if model.multibody:
            motion = multibody.roll(robot, model.multibody, windows, progress)
        else:
            progress("replaying", 0.0)
            before = Segments(Windows(evidence, starts - lead, lead), model)
            before.settle(model)
            reached = before.windows.roll(model, before.states(before.offsets)).states[:, -1]
            motion = windows.roll(model, reached)
        gaps = [_marked(samples, samples.gaps(motion)) for samples in windows.samples]
    progress("replaying", 1.0)
    return Prediction(windows, gaps)


def summary(predictions: Sequence[Prediction], horizons: Sequence[float]) -> dict[str, Any]:
    """Return by quantity its unit, its noise, and its RMS gap at each horizon, also by axis."""
    found: dict[str, Any] = {}
    for name in dict.fromkeys(s.quantity.name for p in predictions for s in p.windows.samples):
        each = [
            (p, i, s.quantity)
            for p in predictions
            for i, s in enumerate(p.windows.samples)
            if s.quantity.name == name
        ]
        first = each[0][2]
        each = [entry for entry in each if entry[2].labels == first.labels]
        gaps = [np.concatenate([p.at(i, h) for p, i, _ in each]) for h in horizons]
        found[name] = {
            "unit": first.unit,
            "noise": rms(first.noise),
            "rms": [rms(g) for g in gaps],
            "axes": {a: [rms(g[:, k]) for g in gaps] for k, a in enumerate(first.labels) if a},
        }
    return found


def _marked(samples: Samples, gaps: Array) -> Array:
    return np.where(samples.known, np.where(np.abs(gaps) < DIVERGED, gaps, np.inf), np.nan)
