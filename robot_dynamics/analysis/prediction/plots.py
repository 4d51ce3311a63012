"""Plot prediction errors against the horizon, and measurements against predictions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter

from robot_dynamics.analysis.dataset.windows import SAME_TIME, Samples
from robot_dynamics.analysis.prediction.errors import Prediction, rms
from robot_dynamics.core.geometry.space import ROTATION
from robot_dynamics.core.signals import Array
from robot_dynamics.results.plots.legends import legend
from robot_dynamics.results.plots.panels import COLORS, REFERENCE, Panels

_POINTS = 12  # on a curve of errors
_WINDOWS = 16  # that are drawn
_DOTS = 3000


def draw(predictions: Mapping[str, Prediction], horizon: float) -> Panels:
    """Return a row for each quantity. The time series drawn is the last prediction's."""
    page, shown = Panels(), list(predictions.values())[-1]
    for index, samples in enumerate(shown.windows.samples):
        q = samples.quantity
        axes = page.panel(q.name, q.unit)
        _time_series(axes, samples, shown.errors[index], shown.windows.starts, horizon)

        axes = page.panel("RMS error", q.unit, "horizon [s]", name=f"{q.name} RMS error")
        axes.set(xscale="log", yscale="log", autoscale_on=False)
        levels = [rms(q.noise) or 1.0]
        horizons = np.geomspace(min(max(q.period, horizon / 100), horizon / 2), horizon, _POINTS)
        colors = (COLORS[0], COLORS[2])[-len(predictions) :]
        for (label, prediction), color in zip(predictions.items(), colors, strict=True):
            errors = np.array([rms(prediction.at(index, h)) or np.nan for h in horizons])
            found = np.isfinite(errors)
            axes.plot(horizons[found], errors[found], ".-", color=color, label=label, linewidth=1.0)
            levels += errors[found].tolist()
        axes.axhline(levels[0], label="noise", linewidth=0.8, **REFERENCE)
        axes.set(xlim=(0.9 * horizons[0], 1.1 * horizon), ylim=(min(levels) / 2, 3 * max(levels)))
        for axis in (axes.xaxis, axes.yaxis):
            few = np.divide(*axis.get_view_interval()) > 1e-3
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if few else (1,)))
            axis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
        legend(axes)
    return page


def _time_series(axes: Any, samples: Samples, errors: Array, starts: Array, horizon: float) -> None:
    """Draw the measurements as dots, and predictions from starts that do not overlap as lines."""
    q, apart = samples.quantity, [0]
    for w, start in enumerate(starts):
        if start >= starts[apart[-1]] + horizon - SAME_TIME:
            apart.append(w)
    apart = apart[:_WINDOWS]
    times, measured = starts[apart, None] + samples.ages[apart], samples.values[apart]
    errors = np.where(np.isfinite(errors[apart]), errors[apart], np.nan)
    if q.block.kind == ROTATION:  # As rotation vectors.
        turns = -errors.reshape(-1, len(q.axes)) @ np.eye(3)[q.axes]
        back = q.space.plus(measured.reshape(-1, 4), turns).reshape(measured.shape)
        measured, predicted = (q.minus(v, q.space.origin()) for v in (measured, back))
    else:
        measured = measured[..., q.axes]
        predicted = measured - errors
    thin = times.size // _DOTS + 1
    for k, label in enumerate(q.labels):
        color = COLORS[k % len(COLORS)]
        dots = times.ravel()[::thin], measured[..., k].ravel()[::thin]
        axes.plot(*dots, ".", color=color, markersize=2.0, alpha=0.3, markeredgewidth=0)
        lines = axes.plot(times.T, predicted[..., k].T, color=color, linewidth=0.9)
        lines[0].set_label(label)
    axes.set_xlabel("time [s]; dots are measured, lines predicted")
    if np.isfinite(measured).any():  # A run that strays far would flatten all else.
        low, high = np.nanmin(measured), np.nanmax(measured)
        (bottom, top), room = axes.get_ylim(), high - low + 1e-9
        axes.set_ylim(max(bottom, low - room), min(top, high + room))
    if 1 < len(q.labels) <= 4 and len("".join(q.labels)) < 24:
        legend(axes)
