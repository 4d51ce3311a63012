"""How well a robot's model predicts recorded efforts, before and after a fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from robot_dynamics.analysis.regression.bandwidth import SETTLING, Bandwidth, predict
from robot_dynamics.analysis.regression.instrumental_variables import EffortErrors
from robot_dynamics.analysis.regression.joint_log import MAX_DURATION, Window
from robot_dynamics.analysis.regression.regressor import Regressor
from robot_dynamics.core.signals import Array
from robot_dynamics.results.plots.legends import legend
from robot_dynamics.results.plots.panels import COLORS, TRUTH, Panels

_MAX_SAMPLES = 200_000  # that are scored, evenly spaced
_SHOWN_TIME, _SHOWN_SAMPLES, _SHOWN_JOINTS = 15.0, 4000, 24  # [s], and how many


@dataclass
class Score:
    """RMS errors by joint, against unfiltered efforts [N·m or N]."""

    effort: Array  # Its root mean square.
    before: Array
    after: Array
    time: Array  # Of the window with most motion, for `curves`: measured, before and after.
    curves: Array


def score(
    regressor: Regressor,
    windows: Sequence[Window],
    bandwidth: Bandwidth,
    theta: Array,
    errors: EffortErrors,
    progress: Callable[[float], None] = lambda share: None,
) -> Score:
    """Score the URDF and theta. Both get the delay, and the offsets of a fitted log."""
    pieces = [piece for window in windows for piece in window.pieces(MAX_DURATION)]
    step = math.ceil(sum(len(piece.rows) for piece in pieces) / _MAX_SAMPLES)
    thetas, sums, count = np.array((regressor.nominal, theta)), np.zeros((3, regressor.tree.nv)), 0
    most = -1.0
    for index, piece in enumerate(pieces):
        edge = min(SETTLING / bandwidth.cutoff / piece.duration, 0.4)
        inner = piece.cut(edge, 1.0 - edge)[0]
        time, measured = inner.time[::step], inner.efforts()[:, ::step]
        predicted = predict(regressor, piece, time - errors.delay, bandwidth, thetas)
        predicted += [[errors.offsets.get((piece.log, j), 0.0)] for j in range(len(measured))]
        sums += (np.array((measured, *(predicted - measured))) ** 2).sum(axis=2)
        count += len(time)
        if (activity := predicted[1].var(axis=1).sum() * inner.duration) > most:
            most, shown = activity, (time, np.array((measured, *predicted)))
        progress((index + 1) / len(pieces))
    effort, before, after = np.sqrt(sums / count)
    return Score(effort, before, after, *shown)


def with_best_harmonics(
    regressor: Regressor,
    fitted: Sequence[Window],
    bandwidth: Bandwidth,
    theta: Array,
    errors: EffortErrors,
) -> Bandwidth:
    """Keep the predicted efforts' harmonics above the cut-off if that lowers the error."""

    def error(tried: Bandwidth) -> float:
        found = score(regressor, fitted, tried, theta, errors)
        return float(np.log(found.after + 1e-300).sum())

    return min(bandwidth, replace(bandwidth, harmonics=True), key=error)


def plot(found: Score, joints: Sequence[str], units: Sequence[str]) -> Panels:
    """Return a page with each joint's measured and predicted effort."""
    count = int(np.searchsorted(found.time, found.time[0] + _SHOWN_TIME))
    shown, page = slice(0, count, math.ceil(count / _SHOWN_SAMPLES)), Panels()
    styles = {
        "measured": ("#aaaaaa", 0.7),
        "before": (COLORS[0], 0.9),
        "after": (TRUTH["color"], 1.1),
    }
    for j, joint in enumerate(joints[:_SHOWN_JOINTS]):
        axes = page.panel(joint, f"held-out effort [{units[j]}]")
        for curve, (label, (color, width)) in zip(found.curves, styles.items(), strict=True):
            axes.plot(found.time[shown], curve[j, shown], color=color, linewidth=width, label=label)
        legend(axes)
    return page
