"""The Dataset: a recording's commands and measurements, and the times that both cover."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from robot_dynamics.analysis.dataset.quantities import Quantity, odometry, quantities
from robot_dynamics.analysis.dataset.smoothing import smoothed
from robot_dynamics.analysis.dataset.spikes import spiky_rows, without_rows
from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE, TIMEOUT_PERIODS
from robot_dynamics.core.signals import Array, JointState, Mask
from robot_dynamics.models.free_body import AIRBORNE
from robot_dynamics.models.model import Model
from robot_dynamics.recording.readers.series import INPUT, STATE, Recording, Series, Topic
from robot_dynamics.scenario.stack import Robot

MOTION_THRESHOLD = 8.0  # A quantity moves if it changes by this many times its noise.
_NO_MOTION = "no motion: nothing that it measured changes by more than its noise"
STILL = f"The recording holds {_NO_MOTION}. So this holds only at rest."
_DROPOUT_PERIODS = 10.0  # without a command or a measurement, after which the recorder has paused
_MIN_WINDOW_SAMPLES = 12


@dataclass
class Dataset:
    """What a fit or a replay needs of one recording. `load_dataset` builds it."""

    recording: Recording
    quantities: list[Quantity]
    command_times: Array  # (n,) [s] when each was sent, or when the watchdog acted
    commands: Array  # (n, nu); for URDF motors (n, 3, nu): effort, position and velocity
    timeouts: Any  # (n,) which of them are the watchdog's
    spans: Array  # (k, 2) [s] the intervals that a model can be run over
    state_sources: list[Quantity]  # For a URDF robot's initial state; later ones are preferred.
    notes: list[str] = field(default_factory=list)

    @cached_property
    def fastest(self) -> Quantity:
        """The fastest quantity that has no bias. Windows start on its samples."""
        return _fastest(self.quantities)

    @property
    def shortest(self) -> float:
        """The shortest window [s] that holds enough samples to fit a state to."""
        return _MIN_WINDOW_SAMPLES * self.fastest.period

    @property
    def duration(self) -> float:
        return float(np.diff(self.spans).sum())

    @property
    def longest(self) -> float:
        """The length [s] of the longest span."""
        return float(np.diff(self.spans).max(initial=0.0))

    def starts(self, length: float, stride: float, most: int, lead: float = 0.0) -> Array:
        """Return at most `most` times [s] with `lead` [s] of a span before and `length` after.

        They are spread over the recording, more thinly where nothing moves.
        """
        runs = [np.arange(a + lead, b - length + 1e-9, stride) for a, b in self.spans]
        wanted, time = np.concatenate([[], *runs]), self.fastest.time
        found = time[np.minimum(np.searchsorted(time, wanted - 1e-9), len(time) - 1)]
        found = np.unique(found[np.abs(found - wanted) <= 0.5 * (length + lead)])
        if len(found) <= most:
            return found
        moving = np.zeros(len(found), dtype=bool)
        for q in self.quantities:
            ends = np.searchsorted(q.time, (found, found + length)).clip(max=len(q.time) - 1)
            moving |= (np.abs(q.minus(*q.values[ends])) > MOTION_THRESHOLD * q.noise).any(axis=1)
        weights = np.cumsum(0.05 + moving)
        marks = (np.arange(most) + 0.5) / most * weights[-1]
        return found[np.unique(np.searchsorted(weights, marks))]

    def parts(self, chosen: Mask) -> Dataset:
        """Cut the usable time into len(chosen) equal parts, and keep the chosen ones."""
        spans, elapsed = self.spans, np.append(0.0, np.cumsum(np.diff(self.spans)))[:-1, None]
        parts = true_runs(chosen)[:, None] * self.duration / len(chosen)
        pieces = np.clip(spans[:, :1] + parts - elapsed, spans[:, :1], spans[:, 1:]).reshape(-1, 2)
        return replace(self, spans=pieces[pieces[:, 1] > pieces[:, 0]])


def load_dataset(robot: Robot, recording: Recording) -> Dataset:
    """Return a recording's dataset without spikes, or raise an InputError for what it lacks."""
    model, sensors = robot.model, {channel.name for channel in robot.plant.predictable}
    sensors = (sensors | {"joint_states", "odom", "imu", STATE}) & set(recording.series)
    recording = without_rows(
        recording, {n: spiky_rows(recording.series[n]) for n in sorted(sensors)}
    )
    found = quantities(model, robot.plant.predictable, recording)
    notes: list[str] = []
    times, commands = _commands(robot, recording, notes)
    _require_measurements(model, recording, found)

    fastest = _fastest(found)
    settings = robot.plant.settings
    safe = model.safe_input() if settings.safe_input is None else np.array(settings.safe_input)
    if uncommanded := not len(times):
        times, commands = fastest.time[:1].copy(), _as_commands(model, safe[None])
        notes += ["The scenario has no controller, so the safe input applies."] * bool(model.nu)
    first, last = max(times[0], fastest.time[0]), fastest.time[-1]
    period = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
    # Commands that pause while the sensors go on did stop. If all pauses, the recorder did.
    pauses = np.diff(times, append=max(last, times[-1]))
    received = np.diff(np.searchsorted(fastest.time, times), append=len(fastest.time))
    lost = (pauses > _DROPOUT_PERIODS * max(period, fastest.period)) & (
        received < 0.5 * pauses / fastest.period
    )
    spans = _without(np.array([(first, last)]), times[lost], (times + pauses)[lost])

    timeout = max(settings.command_timeout or model.command_timeout, TIMEOUT_PERIODS * period)
    timeout = np.inf if uncommanded else timeout
    stale, timeouts = np.flatnonzero(pauses > timeout), np.zeros(len(times), dtype=bool)
    if len(stale):
        times = np.insert(times, stale + 1, times[stale] + timeout)
        commands = np.insert(commands, stale + 1, _as_commands(model, safe[None]), axis=0)
        timeouts = np.insert(timeouts, stale + 1, True)
    state_sources = list(found)
    if model.multibody and model.body and (estimate := recording.series.get(ODOMETRY_ESTIMATE)):
        state_sources += [q for q in odometry(model, estimate) if len(q.axes)]
    dataset = Dataset(recording, found, times, commands, timeouts, spans, state_sources, notes)
    if count := int(np.sum(~lost[stale])):
        notes += [f"Commands stop {count} times for over {timeout:g} s; the safe input applies."]
    if robot.family.flies:
        _exclude_ground_contact(dataset, robot)
    return dataset


def moves(measured: Sequence[Quantity]) -> bool:
    """Tell whether any quantity changes by more than its noise."""
    ranges = (np.ptp(np.nanquantile(q.excerpt, (0.002, 0.998), axis=0), axis=0) for q in measured)
    return any(
        (span > MOTION_THRESHOLD * q.noise).any() for span, q in zip(ranges, measured, strict=True)
    )


def require_motion(dataset: Dataset) -> None:
    if not moves(dataset.quantities):
        raise dataset.recording.fault(
            f"found {_NO_MOTION}. Record the robot while its inputs vary."
        )


def inputs(model: Model, recording: Recording, notes: list[str]) -> Series:
    """Return the model's input. Measured efforts stand in for commanded ones, with a note."""
    if INPUT in recording.series:
        series = recording.require(INPUT, INPUT).complete(INPUT)
    elif efforts := _measured_efforts(model, recording):
        series = efforts
        notes.append("The recording has no commands, so its measured efforts stand in.")
    else:
        listed = ", ".join(model.inputs.names[:4]) + ", …" * (model.nu > 4)
        raise recording.fault(
            f"found no inputs ({listed}). Say where they are, as in --map '{INPUT}=COLUMN,…' or"
            f" '{INPUT}=/TOPIC.linear.x,…', or set controller to none if there were none."
            f" {recording.contents}"
        )
    if not len(series.time):
        raise recording.fault("no sample holds all of the inputs. Log them together.")
    return series


def _fastest(measured: Sequence[Quantity]) -> Quantity:
    return min((q for q in measured if not q.bias_std), key=lambda q: q.period)


def _require_measurements(model: Model, recording: Recording, found: Sequence[Quantity]) -> None:
    most = max((len(series.time) for series in recording.series.values()), default=0)
    if not found and 0 < most < 4:
        raise recording.fault(f"it is too short: it has {most} samples. Record for longer.")
    if all(q.bias_std for q in found):
        topic = "odom" if model.body else "joint_states" if model.joint_names else STATE
        lack = "only an IMU or other sensors with a bias" if found else "no measurements"
        fix = f"Say where the state is: --map '{topic}.position=NAME*'."
        raise recording.fault(f"found {lack}. {fix} {recording.contents}")


def _commands(robot: Robot, recording: Recording, notes: list[str]) -> tuple[Array, Array]:
    model = robot.model
    if not model.nu:
        return np.empty(0), np.empty(0)
    raw = recording.series.get(model.ports[0].name) if model.multibody else None
    if raw and raw.fields:
        absent = np.full((len(raw.time), model.nu), np.nan)
        names = ("effort", "position", "velocity")
        targets = np.stack([raw.fields.get(name, absent) for name in names], axis=1)
        named = np.isfinite(targets).any(axis=1)
        targets[:, 0] = np.where(named, np.nan_to_num(targets[:, 0]), np.nan)
        if named.any():
            return raw.time, targets
    if INPUT not in recording.series and model.ports[0].name not in robot.channels:
        return np.empty(0), np.empty(0)  # The scenario says `controller: none`.
    series = inputs(model, recording, notes)
    return np.ascontiguousarray(series.time), _as_commands(model, series.fields[INPUT])


def _measured_efforts(model: Model, recording: Recording) -> Series | None:
    joints, motors = recording.series.get("joint_states"), model.inputs.blocks.get("effort")
    if not (joints and "effort" in joints.fields and motors and motors.size == model.nu):
        return None
    efforts = joints.fields["effort"][:, [joints.topic.names.index(name) for name in motors.axes]]
    topic = Topic(INPUT, JointState, model.inputs.names)
    found = Series(topic, joints.time, {INPUT: efforts}).complete(INPUT)
    return found if found.fields[INPUT].any() else None  # Drivers that measure none send zeros.


def _as_commands(model: Model, inputs: Array) -> Array:
    if model.multibody:
        return np.pad(inputs[:, None], ((0, 0), (0, 2), (0, 0)), constant_values=np.nan)
    return np.ascontiguousarray(inputs)


def _exclude_ground_contact(dataset: Dataset, robot: Robot) -> None:
    """Remove the times at the lowest height, if that is the ground's or the thrust is low there."""
    placed = [q for q in dataset.quantities if q.block.name == "position" and 2 in q.axes]
    if not placed or dataset.duration <= 0.0:
        return
    step = max(0.05, dataset.duration / 20_000)
    times = np.arange(dataset.spans[0, 0], dataset.spans[-1, 1], step)
    heights = smoothed(placed[0], times)[0][:, 2]
    thrusts = dataset.commands[np.searchsorted(dataset.command_times, times, "right") - 1, 0]
    lowest = np.nanquantile(heights, 0.02)
    down = heights < lowest + AIRBORNE
    idle = np.median(thrusts[down]) < 0.3 * robot.model.typical_input()[0]
    if not (idle or abs(lowest - robot.scenario.plant.ground_height) < AIRBORNE):
        return
    edges = true_runs(down)
    before = dataset.duration
    dataset.spans = _without(
        dataset.spans, times[edges[:, 0]] - step, times[edges[:, 1] - 1] + step
    )
    if dataset.duration <= 0.0:
        raise dataset.recording.fault(
            "found no motion in the air: the vehicle stays on the ground. If it does fly at that"
            " height, set plant.ground to null."
        )
    dataset.notes.append(f"{before - dataset.duration:.1f} s on the ground are left out.")


def true_runs(mask: Mask) -> Any:
    """Return the start and the stop of each run of True, shape (n, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _without(spans: Array, starts: Array, ends: Array) -> Array:
    """Return the spans without some intervals, which are in order."""
    found: list[tuple[float, float]] = []
    for first, last in spans:
        inside = (ends > first) & (starts < last)
        found += zip((first, *ends[inside]), (*starts[inside], last), strict=True)
    return np.array([(a, b) for a, b in found if b > a]).reshape(-1, 2)
