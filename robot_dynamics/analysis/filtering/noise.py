"""`identify --noise`: the Q and R under which a recording's innovations are likeliest.

Each noise is scaled by a factor, whose logarithm Fisher scoring finds. No truth is needed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robot_dynamics.analysis.dataset.spikes import spiky_rows, without_rows
from robot_dynamics.analysis.filtering.feed import Feed
from robot_dynamics.analysis.filtering.replay import FilterRun, Span, filtered, plot, with_unit
from robot_dynamics.analysis.findings import Findings, Table
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.yaml_file import dump_yaml
from robot_dynamics.core.settings import plain
from robot_dynamics.core.signals import SECOND, UNKNOWN_VARIANCE, Array, Imu, JointState
from robot_dynamics.estimation.samples.assumed import sensor_key
from robot_dynamics.recording.readers.series import INPUT, Progress, Recording, silent
from robot_dynamics.results.plots.panels import Panels
from robot_dynamics.scenario.source import SAVED, Source
from robot_dynamics.scenario.stack import Robot
from robot_dynamics.sensors.joints import assumed_velocity_std

MOST_SAMPLES = 6000  # of the fastest sensor, from each recording
_MIN_INNOVATIONS = 30  # innovations
_PRIOR_STD = 2.5  # of each logarithm about its start.
_UNDETERMINED = 0.7  # A logarithm's standard error, from which its value is mostly that start.
_ROBUST_SIGMAS = 4.0  # σ, beyond which an innovation's cost grows only as its logarithm
_MAX_RATIO = 20.0  # times the usual innovation, from which a sample is left out
_SPIKE_HORIZON = 0.3  # [s] after a spike, in which the other sensors show whether it was real
_MIN_EVIDENCE = 3.0  # by which a spike must lower their misfit to stay
_DIFFERENCE, _MAX_STEP, _ROUNDS = 0.02, 2.0, 15


@dataclass(frozen=True)
class Noise:
    """A key of the `estimator` block, and its first value: a number, or one for each axis."""

    key: tuple[str, ...]
    start: Array
    part: str = ""  # The block that it is for, if one key covers several.
    axes: Any = ...  # Those of `start` that belong to it.

    @property
    def name(self) -> str:
        return ".".join(filter(None, (*self.key, self.part)))

    def value(self, logarithm: float) -> Any:
        values = np.clip(self.start[self.axes] * np.exp(logarithm), 1e-9, 1e6).tolist()
        rounded = [float(f"{value:.5g}") for value in values]
        return rounded[0] if len(set(rounded)) == 1 else rounded


def identify_noise(
    source: Source,
    robot: Robot,
    fitted: Sequence[Recording],
    held_out: Sequence[Recording],
    span: Span = (0.0, np.inf),
    progress: Progress = silent,
) -> Findings:
    """Fit to some recordings, and show the filter before and after on the others, or on those."""
    if len(held_out) > 1:
        raise InputError("--noise shows the filter on one recording. Give --validate once.")
    feeds = [_without_spikes(robot, recording) for recording in fitted]
    for feed in feeds:
        if set(feed.series) != set(feeds[0].series):
            problem = f"its sensors are not those of {fitted[0].path}"
            raise feed.recording.fault(f"{problem}. Fit it alone.")
    noises, first = _noises(feeds[0]), [filtered(feed, feed.block, progress) for feed in feeds]
    for name in first[0].without_innovations():
        problem = f"the noise cannot be fitted, since {name} has no innovations, as in leg odometry"
        raise InputError(f"{problem}. 'replay --ekf' scores the filter.")
    windows = [_Window(feed, done) for feed, done in zip(feeds, first, strict=True)]
    logarithms, errors = _likeliest(noises, windows, progress)

    findings = Findings(f"Noise of {', '.join(r.path.name for r in fitted)}", page=Panels())
    rows, findings.data["noise"], determined = [], {}, errors < _UNDETERMINED
    for noise, logarithm, error, known in zip(noises, logarithms, errors, determined, strict=True):
        name, value = noise.name, noise.value(logarithm)
        about = {"value": value, "relative_error": float(error), "determined": bool(known)}
        findings.data["noise"][name] = about
        shown = f"±{100 * error:.2g}%" if known else "not determined"
        rows.append((name, _shown(noise.value(0.0)), _shown(value), shown))
    headings = ("key under estimator", "before", "fitted", "standard error")
    findings.tables.append(Table("Noise", headings, rows))
    if not determined.all():
        findings.notes.append("A noise that is not determined has too little effect in this data.")
    findings.notes += dict.fromkeys(note for feed in feeds for note in feed.notes)
    findings.notes += [window.note for window in windows if window.note]

    feed = Feed(robot, held_out[0]) if held_out else feeds[0]
    before = filtered(feed, feed.block, progress) if held_out else first[0]
    after = filtered(feed, _block(feed, noises, logarithms), progress)
    _compare(findings, before, after, feed.recording, span)
    block = _block(feeds[0], noises, logarithms)
    findings.files[SAVED] = dump_yaml(plain(source.data) | {"estimator": {"type": "ekf", **block}})
    return findings


def _without_spikes(robot: Robot, recording: Recording) -> Feed:
    """Return the feed without the spikes, which say nothing of a sensor's usual noise.

    A pulse in a command or on an IMU may be real. It stays if the other sensors agree with it.
    """
    feed = Feed(robot, recording)
    recording = replace(recording, series=recording.series | feed.series)
    spiky = {name: spiky_rows(series) for name, series in feed.series.items()}
    driving = [n for n, s in feed.series.items() if n == INPUT or s.topic.signal is Imu]
    uncounted = replace(recording, counts=Counter())
    for name in (name for name in driving if spiky[name].any()):
        times, others = feed.series[name].time[spiky[name]], {**spiky}
        del others[name]
        kept, dropped = (
            _misfits(Feed(robot, without_rows(uncounted, rows)), name, times)
            for rows in (others, spiky)
        )
        spiky[name][spiky[name]] = ~(kept < dropped - _MIN_EVIDENCE)
    return Feed(robot, without_rows(recording, spiky)) if any(map(np.any, spiky.values())) else feed


def _misfits(feed: Feed, spiky: str, times: Array) -> Array:
    """Return how badly the filter predicts the other sensors just after each of these times [s]."""
    found = feed.run(feed.filter(feed.block), feed.events())
    total = np.zeros(len(times))
    for own in (own for name, own in found.items() if name != spiky):
        first, last = np.searchsorted(
            np.array(own.stamps) / SECOND, (times, times + _SPIKE_HORIZON)
        )
        costs = np.log1p(np.nan_to_num(own.nis(), nan=1e30, posinf=1e30))
        sums = np.append(0.0, np.cumsum(costs))
        total += sums[last] - sums[first]
    return total


class _Window:
    """The part of a recording in which the robot moves most."""

    def __init__(self, feed: Feed, done: FilterRun) -> None:
        self.feed, self.note, self.initial = feed, "", {}
        time = feed.series[feed.ekf.trigger.name].time
        start, end = time[0], time[-1]
        if len(time) > MOST_SAMPLES:
            steps = np.abs(done.space.minus(done.states[1:], done.states[:-1]))
            way = np.cumsum(np.minimum(steps / (steps.mean(axis=0) + 1e-12), 10.0).sum(axis=1))
            along = np.interp(time, done.time[1:], way)
            i = int(np.argmax(along[MOST_SAMPLES:] - along[:-MOST_SAMPLES]))
            start, end = time[i], time[i + MOST_SAMPLES]
            self.note = (
                f"It was fitted from {start:.1f} to {end:.1f} s, where the robot moves most."
            )
            if feed.model.free_body and "odom" not in feed.series:  # Nothing gives a first heading.
                row = min(int(np.searchsorted(done.time, start)), len(done.time) - 1)
                self.initial = {"initial": {"orientation": done.states[row, 3:7].tolist()}}
        self._events = list(feed.events(start, end))

    def innovations(self, noises: Sequence[Noise], logarithms: Array) -> Array:
        """Return three rows: residuals, their standard deviations, and 0 for each outlier."""
        # A gate would hide from the fit just what shows a noise to be too small.
        block = _block(self.feed, noises, logarithms) | self.initial | {"gate": 50.0}
        found = self.feed.run(self.feed.filter(block), iter(self._events)).values()
        parts: list[Any] = [np.empty((3, 0))]
        for own in found:
            sizes = np.sqrt(own.nis() / own.sizes)
            inliers = sizes < _MAX_RATIO * max(1.0, float(np.median(sizes)))
            parts.append((own.residuals, own.stds, np.repeat(inliers, own.sizes)))
        return np.hstack(parts)


def _likeliest(
    noises: Sequence[Noise], windows: Sequence[_Window], progress: Progress
) -> tuple[Array, Array]:
    """Return the logarithm of each factor, and its standard error."""

    def innovations(at: Array) -> Array:
        return np.hstack([window.innovations(noises, at) for window in windows])

    def cost(found: Array, at: Array) -> float:
        squares, most = (found[0] / found[1]) ** 2, _ROBUST_SIGMAS**2
        robust = np.minimum(squares, most) + most * np.log(np.maximum(squares / most, 1.0))
        return float(
            here[2] @ (np.log(found[1]) + 0.5 * robust) + 0.5 * np.sum((at / _PRIOR_STD) ** 2)
        )

    at = np.zeros(len(noises))
    here = innovations(at)
    if here.shape[1] < _MIN_INNOVATIONS or not np.isfinite(here).all():
        problem = "is too short" if here.shape[1] < _MIN_INNOVATIONS else "makes the filter diverge"
        raise windows[0].feed.recording.fault(f"it {problem}. See what 'replay --ekf' says of it.")
    for done in range(_ROUNDS):
        by_mean, by_std = np.zeros((2, len(at), here.shape[1]))
        for i, offset in enumerate(_DIFFERENCE * np.eye(len(at))):
            progress("fitting the noise", 1 - 0.6 ** (done + i / len(at)))
            if (there := innovations(at + offset)).shape == here.shape:
                by_mean[i] = np.nan_to_num((there[0] - here[0]) / here[1] / _DIFFERENCE)
                by_std[i] = np.nan_to_num(np.log(there[1] / here[1]) / _DIFFERENCE)
        e, by_mean, by_std = here[0] / here[1], by_mean * here[2], by_std * here[2]
        weights = _ROBUST_SIGMAS**2 / np.maximum(e**2, _ROBUST_SIGMAS**2)
        slope = by_std @ (1 - weights * e**2) + by_mean @ (weights * e) + at / _PRIOR_STD**2
        information = (by_mean * weights) @ by_mean.T + 2 * by_std @ by_std.T
        covariance = np.linalg.inv(information + np.eye(len(at)) / _PRIOR_STD**2)
        step = -covariance @ slope
        if -step @ slope < 0.5:  # It is within a standard error of the best.
            break
        for share in 0.4 ** np.arange(6):
            trial = np.clip(share * step, -_MAX_STEP, _MAX_STEP)
            there = innovations(at + trial)
            if there.shape == here.shape and cost(there, at + trial) < cost(here, at):
                at, here = at + trial, there
                break
        else:
            break
    return at, np.sqrt(covariance.diagonal())


def _noises(feed: Feed) -> list[Noise]:
    """Return every noise that this filter has, as the scenario and the messages give it."""
    settings, process, model = feed.ekf.settings, feed.ekf.process, feed.model
    found: dict[tuple[str, ...], Any] = {
        ("process_noise", name): walk for name, walk in process.walks().items()
    }
    signals = dict(feed.events(0.0, _first_of_all(feed)))
    for channel in (c for c in feed.sensors if c in feed.ekf.inputs and c.name != "joint_states"):
        signal = feed.ekf.as_assumed(channel.name, signals[channel.name])
        for key, (name, row, _) in channel.sensor.noise_fields.items():
            given = getattr(signal, name)
            variances = given if channel.signal is JointState else given.diagonal()[row : row + 3]
            if len(told := variances[variances < UNKNOWN_VARIANCE]):
                alike = np.where(
                    (variances > 2e-8) & (variances < UNKNOWN_VARIANCE), variances, told.max()
                )
                found["sensor_noise", sensor_key(channel), key] = np.sqrt(np.maximum(alike, 1e-8))
    if "joint_states" in process.terms:
        if "joint_position" in model.space.blocks:
            found["joint_position_std",] = max(settings.joint_position_std, 1e-4)
        found["joint_velocity_std",] = max(
            assumed_velocity_std(model, settings.joint_velocity_std), 1e-4
        )
    found |= {(key,): np.maximum(stds, 1e-6) for key, stds in process.input_stds.items()}
    whole = (Noise(key, np.atleast_1d(start)) for key, start in found.items())
    return [part for noise in whole for part in _by_block(noise, feed)]


def _by_block(noise: Noise, feed: Feed) -> list[Noise]:
    """One sensor's heading and speed have different units, and so a factor each."""
    if noise.key[-1] != "std":
        return [noise]
    channel = next(c for c in feed.sensors if sensor_key(c) == noise.key[1])
    series = feed.series[channel.name]
    known = np.isfinite(series.fields["position"]).any(axis=0)
    parts = [
        replace(noise, part=name, axes=axes)
        for name, block in feed.model.space.blocks.items()
        if (axes := known & np.isin(series.topic.names, block.names)).any()
    ]
    return parts if len(parts) > 1 else [noise]


def _first_of_all(feed: Feed) -> float:
    """Return the time [s] by which every sensor has sent a sample."""
    return max(float(series.time[0]) for series in feed.series.values())


def _block(feed: Feed, noises: Sequence[Noise], logarithms: Array) -> dict[str, Any]:
    block = plain(feed.block)
    shared: dict[tuple[str, ...], Array] = {}
    for noise, logarithm in zip(noises, logarithms, strict=True):
        target = block
        for step in noise.key[:-1]:
            target = target.setdefault(step, {})
        value = noise.value(logarithm)
        if noise.part:
            values = shared.setdefault(noise.key, noise.start.copy())
            values[noise.axes] = value
            value = values.tolist()
        target[noise.key[-1]] = value
    return block


def _compare(
    findings: Findings, before: FilterRun, after: FilterRun, recording: Recording, span: Span
) -> None:
    sensors = before.consistency(), after.consistency()
    scores = before.scores(recording, span), after.scores(recording, span)
    for when, own, metrics in zip(("before", "after"), sensors, scores, strict=True):
        findings.data[when] = {"sensors": own, "metrics": metrics}
    rows: list[tuple[str, ...]] = []
    for name in (name for name in sensors[0] if name in sensors[1]):
        rows.append((f"{name}: mean NIS; 1 is ideal", *(f"{s[name]['nis']:.2f}" for s in sensors)))
        rows.append((f"{name}: rejected", *(f"{s[name]['rejected']:,}" for s in sensors)))
    for name in (name for name in scores[0] if name in scores[1]):
        rows.append((name, *(with_unit(name, score[name], after.space) for score in scores)))
    caption = f"The filter on {recording.path.name}"
    findings.tables.append(Table(caption, ("", "before", "after"), rows))
    plot(findings.page, after, recording, span)


def _shown(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else f"{min(value):.3g} to {max(value):.3g}"
