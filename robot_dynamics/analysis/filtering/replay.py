"""`replay --ekf`: the filter's NIS on a recording, and its error against any ground truth."""

from __future__ import annotations

import csv
import io
from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from robot_dynamics.analysis.filtering.feed import Feed
from robot_dynamics.analysis.filtering.innovations import Innovations
from robot_dynamics.analysis.findings import Findings, Table
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE, STATE_ESTIMATE, TRUE_STATE, Outputs
from robot_dynamics.core.signals import SECOND, Array
from robot_dynamics.estimation.ekf import Ekf
from robot_dynamics.estimation.kalman.verdicts import Gate
from robot_dynamics.models.free_body import BODY_BLOCKS
from robot_dynamics.recording.readers.series import TRUE_ODOMETRY, Progress, Recording, silent
from robot_dynamics.results.plots.legends import legend
from robot_dynamics.results.plots.panels import REFERENCE, TRUTH, Panels, curves
from robot_dynamics.results.resampling import interpolate_states, rms
from robot_dynamics.scenario.stack import Robot

Span = tuple[float, float]  # The times [s] between which an estimate is scored.
_MAX_ROWS, _MAX_POINTS = 200_000, 4000  # of the estimate that are kept, and of a curve
_NIS_RANGE = 0.5, 2.0  # of a consistent filter's mean NIS a dimension


@dataclass
class FilterRun:
    """What one run of the filter over a whole recording gave."""

    ekf: Ekf
    innovations: dict[str, Innovations]
    space: StateSpace
    time: Array  # (n,) [s]
    states: Array  # (n, space.size)

    def consistency(self) -> dict[str, dict[str, float]]:
        """Return, by sensor, its samples, those rejected, and the mean NIS a dimension."""
        found, gate = {}, Gate(self.ekf.settings.gate, 0)
        for name, own in self.innovations.items():
            nis, sizes = own.nis(), np.array(own.sizes)
            limits = np.array([np.inf, *map(gate.limit, range(1, sizes.max() + 1))])[sizes]
            out = ~(nis < (limits if self.ekf.process.terms[name].gated else np.inf))
            capped = np.fmin(nis, limits)  # So that a few outliers do not decide.
            found[name] = {
                "samples": len(sizes) + own.spikes,
                "rejected": int((out & ~np.array(own.exempt, dtype=bool)).sum()) + own.spikes,
                "nis": float((capped if out.any() else nis).sum() / sizes.sum()),
            }
        return found

    def without_innovations(self) -> list[str]:
        """Return the sensors whose update is no single measurement, as in leg odometry."""
        process = self.ekf.process
        own = (name for name, term in process.terms.items() if term in process.updates)
        return [name for name in own if name not in self.innovations]

    def errors(self, recording: Recording, span: Span) -> dict[str, tuple[Array, Array]]:
        """Return, by block, times [s] and the estimate's error then; nothing without a truth."""
        times, truth = _truth(recording, self.space)
        within = (times >= max(span[0], self.time[0])) & (times <= min(span[1], self.time[-1]))
        if not within.any():
            return {}
        times, truth, space = times[within], truth[within], self.space
        errors = space.minus(interpolate_states(space, times, self.time, self.states), truth)
        found = {}
        for name, where in space.tangent_slices.items():
            if (known := np.isfinite(errors[:, where]).all(axis=1)).any():
                found[name] = times[known], errors[known, where]
        return found

    def scores(self, recording: Recording, span: Span) -> dict[str, float]:
        """Return the RMSE of each block, named as a run's metrics are."""
        errors = self.errors(recording, span)
        return {f"estimate_{name}_rmse": rms(values) for name, (_, values) in errors.items()}


def filtered(feed: Feed, block: dict[str, Any], progress: Progress) -> FilterRun:
    """Run the filter of an `estimator` block over the whole recording."""
    ekf, model = feed.filter(block), feed.model
    space = StateSpace(BODY_BLOCKS) if model.free_body else model.space
    # It updates once at each time at which one of its clocks has a sample.
    updates = len(np.unique(np.concatenate([feed.series[name].time for name in ekf.clocks])))
    every, count, rows = 1 + updates // _MAX_ROWS, 0, array("d")

    def keep(outputs: Outputs) -> None:
        nonlocal count
        if count % 1000 == 0:
            progress("filtering", count / updates)
        if count % every == 0:
            signal: Any = dict(outputs)[ODOMETRY_ESTIMATE if model.free_body else STATE_ESTIMATE]
            if model.free_body and signal.known:
                rows.extend((signal.stamp / SECOND, *signal.pose, *signal.twist))
            elif not model.free_body and len(signal.position):
                rows.extend((signal.stamp / SECOND, *signal.position))
        count += 1

    innovations = feed.run(ekf, feed.events(), keep)
    table = np.array(rows).reshape(-1, 1 + space.size)
    table = table[np.isfinite(table).all(axis=1)]
    if len(table) < 2:
        causes = "".join(f" {notice.capitalize()}." for notice in ekf.health.notices[:2])
        raise feed.recording.fault(f"the filter never had an estimate.{causes}")
    if model.free_body:
        table[:, 8:11] = Rotation.from_quat(table[:, 4:8]).apply(table[:, 8:11])
    return FilterRun(ekf, innovations, space, table[:, 0], table[:, 1:])


def replay_filter(
    robot: Robot, recording: Recording, span: Span = (0.0, np.inf), progress: Progress = silent
) -> Findings:
    """Feed a recording's sensors to the scenario's EKF."""
    feed = Feed(robot, recording)
    done = filtered(feed, feed.block, progress)
    sensors, scores = done.consistency(), done.scores(recording, span)
    findings = Findings(f"The EKF on {recording.path.name}", page=Panels())
    findings.data = {"sensors": sensors, "metrics": scores}
    findings.data["restarts"] = done.ekf.health.counts["restarts"]
    rows = [
        (n, f"{s['samples']:,}", f"{s['rejected']:,}", f"{s['nis']:.2f}")
        for n, s in sensors.items()
    ]
    headings = ("sensor", "samples", "rejected", "mean NIS a dimension; 1 is ideal")
    findings.tables += [Table("Innovations", headings, rows)] if rows else []
    if unscored := done.without_innovations():
        absent = [c.name for c in done.ekf.process.inputs if c.name not in feed.series]
        findings.notes.append(
            f"The filter's update by {' and '.join(unscored)} has no innovations, so it has no NIS."
            + "".join(f" It ran without {name}." for name in absent)
        )
    if scores:
        values = [(name, with_unit(name, value, done.space)) for name, value in scores.items()]
        findings.tables.append(Table("Against the ground truth", ("metric", "value"), values))
    elif done.scores(recording, (0.0, np.inf)):
        findings.notes.append(
            f"Scoring starts at {span[0]:g} s, and finds no truth. The estimate lasts from"
            f" {done.time[0]:.3g} to {done.time[-1]:.3g} s: choose times with --score."
        )
    else:
        findings.notes.append("The recording has no ground truth, so the estimate is not scored.")
    for name, own in sensors.items():
        if not _NIS_RANGE[0] < own["nis"] < _NIS_RANGE[1]:
            way = "small" if own["nis"] > 1 else "large"
            findings.notes.append(
                f"The mean NIS of {name} is {own['nis']:.2g}, so the filter assumes too {way} a"
                " noise. 'identify --noise' fits that noise."
            )
    findings.notes += feed.notes
    findings.notes += [f"The recording has no {name}." for name in feed.missing]
    findings.notes += [f"ekf: {notice}." for notice in done.ekf.health.notices]
    findings.files["estimate.csv"] = _as_csv(done)
    plot(findings.page, done, recording, span)
    return findings


def with_unit(metric: str, value: float, space: StateSpace) -> str:
    block = space.blocks[metric.removeprefix("estimate_").removesuffix("_rmse")]
    return f"{value:.3g} {block.unit or 'rad' * (block.name == 'orientation')}".strip()


def plot(page: Any, done: FilterRun, recording: Recording, span: Span) -> None:
    """Add each sensor's innovations, the estimate, and its error where there is a truth."""
    for name, own in done.innovations.items():
        time, nis = np.array(own.stamps) / SECOND, own.nis() / np.array(own.sizes)
        axes = page.panel(f"{name}: innovations", "NIS a dimension")
        axes.plot(*_thinned(time, nis), ".", markersize=2, color="#a9bfd3", label="each")
        count = max(1, len(nis) // 40)
        means = (values[: len(nis) // count * count].reshape(-1, count) for values in (time, nis))
        axes.plot(*(values.mean(axis=1) for values in means), label="mean", **TRUTH)
        axes.axhline(1.0, linewidth=1, label="ideal", **REFERENCE)
        axes.set_yscale("log")
        legend(axes)
    errors = done.errors(recording, span)
    for name in list(errors or done.space.blocks)[:4]:
        block, title = done.space.blocks[name], name.replace("_", " ").capitalize()
        values = done.states[:, done.space.slices[name]]
        axes = page.panel(
            f"{title}: estimate", block.unit or "quaternion" * (name == "orientation")
        )
        curves(axes, *_thinned(done.time, values), block.axes)
        if errors:
            axes = page.panel(f"{title}: error", f"estimate − truth [{block.unit or 'rad'}]")
            curves(axes, *_thinned(*errors[name]), block.axes[: block.tangent_size])


def _thinned(time: Array, values: Array) -> tuple[Array, Array]:
    every = 1 + len(time) // _MAX_POINTS
    return time[::every], values[::every]


def _truth(recording: Recording, space: StateSpace) -> tuple[Array, Array]:
    """Return the recording's true states in the estimate's space; NaN for what it lacks."""
    series = recording.series.get(TRUE_STATE)
    if series and "position" in series.fields:
        return series.time, series.fields["position"][:, : space.size].copy()
    if not (series := recording.series.get(TRUE_ODOMETRY)):
        return np.empty(0), np.empty((0, space.size))
    fields, states = dict(series.fields), np.full((len(series.time), space.size), np.nan)
    velocity = np.full((len(states), 3), np.nan)
    if "orientation" in fields:
        known = np.linalg.norm(fields["orientation"], axis=1) > 0
        R_WB = Rotation.from_quat(fields["orientation"][known])
        fields["heading"] = np.full((len(states), 1), np.nan)
        fields["heading"][known, 0] = R_WB.as_euler("xyz")[:, 2]
        if "velocity" in fields:
            velocity[known] = R_WB.apply(fields["velocity"][known])
    if "orientation" in space.blocks:  # A vehicle on the ground keeps it in the body frame.
        fields["velocity"] = fields.get("world_velocity", velocity)
    for name, values in space.split(states).items():
        if name in fields and values.shape[1] <= fields[name].shape[1]:
            values[:] = fields[name][:, : values.shape[1]]
    return series.time, states


def _as_csv(done: FilterRun) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["time", *done.space.names])
    writer.writerows([f"{v:.9g}" for v in row] for row in np.column_stack((done.time, done.states)))
    return text.getvalue()
