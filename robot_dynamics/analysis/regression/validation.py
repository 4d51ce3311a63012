"""How well a robot's model predicts recorded efforts, before and after a fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from robot_dynamics.analysis.regression.bandwidth import SETTLING, Bandwidth, predict
from robot_dynamics.analysis.regression.instruments import Flaws
from robot_dynamics.analysis.regression.joint_log import LONGEST, Window
from robot_dynamics.analysis.regression.regressor import Regressor
from robot_dynamics.core.signals import Array
from robot_dynamics.view.plots.panels import COLORS, TRUTH, Panels, legend

_SCORED = 200_000  # samples at most, spread evenly
_SHOWN_TIME, _SHOWN_SAMPLES, _SHOWN_JOINTS = 15.0, 4000, 24  # [s], and how many


@dataclass
class Score:
    """Each array is by joint, against unfiltered efforts [N·m or N]."""

    effort: Array  # Its root mean square.
    before: Array
    after: Array
    time: Array  # The liveliest window's, for its `curves`: measured, before and after.
    curves: Array


def score(
    regressor: Regressor,
    windows: Sequence[Window],
    bandwidth: Bandwidth,
    theta: Array,
    flaws: Flaws,
    progress: Callable[[float], None],
) -> Score:
    """Both models get the same delay, and a log's offsets if a part of it was fitted."""
    pieces = [piece for window in windows for piece in window.pieces(LONGEST)]
    step = math.ceil(sum(len(piece.rows) for piece in pieces) / _SCORED)
    thetas, sums, count = np.array((regressor.nominal, theta)), np.zeros((3, regressor.tree.nv)), 0
    liveliest = -1.0
    for index, piece in enumerate(pieces):
        edge = min(SETTLING / bandwidth.cutoff / piece.duration, 0.4)
        inner = piece.cut(edge, 1.0 - edge)[0]
        time, measured = inner.time[::step], inner.efforts()[:, ::step]
        predicted = predict(regressor, piece, time - flaws.delay, bandwidth, thetas)
        predicted += [[flaws.offsets.get((piece.log, j), 0.0)] for j in range(len(measured))]
        sums += (np.array((measured, *(predicted - measured))) ** 2).sum(axis=2)
        count += len(time)
        if (life := predicted[1].var(axis=1).sum() * inner.duration) > liveliest:
            liveliest, shown = life, (time, np.array((measured, *predicted)))
        progress((index + 1) / len(pieces))
    effort, before, after = np.sqrt(sums / count)
    return Score(effort, before, after, *shown)


def with_best_harmonics(
    regressor: Regressor,
    fitted: Sequence[Window],
    bandwidth: Bandwidth,
    theta: Array,
    flaws: Flaws,
) -> Bandwidth:
    """Above the cut-off, a wide swing's efforts are signal and a noisy encoder's are not."""

    def misfit(tried: Bandwidth) -> float:
        found = score(regressor, fitted, tried, theta, flaws, lambda share: None)
        return float(np.log(found.after + 1e-300).sum())

    return min(bandwidth, replace(bandwidth, harmonics=True), key=misfit)


def plot(found: Score, joints: Sequence[str], units: Sequence[str], subject: str) -> Panels:
    """Return a page with each joint's measured and predicted effort."""
    count = int(np.searchsorted(found.time, found.time[0] + _SHOWN_TIME))
    shown, page = slice(0, count, math.ceil(count / _SHOWN_SAMPLES)), Panels()
    styles = {
        "measured": ("#aaaaaa", 0.7),
        "before": (COLORS[0], 0.9),
        "after": (TRUTH["color"], 1.1),
    }
    for j, joint in enumerate(joints[:_SHOWN_JOINTS]):
        axes = page.panel(joint, f"{subject} effort [{units[j]}]")
        for curve, (label, (color, width)) in zip(found.curves, styles.items(), strict=True):
            axes.plot(found.time[shown], curve[j, shown], color=color, linewidth=width, label=label)
        legend(axes)
    return page
