"""A recording as a model meets it: commands, measurements, and the times that both cover."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from robot_dynamics.analysis.evidence.quantities import Quantity, odometry, quantities
from robot_dynamics.analysis.evidence.smoothing import smoothed
from robot_dynamics.analysis.evidence.spikes import spiky_rows, without_rows
from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE, TIMEOUT_PERIODS
from robot_dynamics.core.signals import Array, JointState
from robot_dynamics.models.free_body import AIRBORNE
from robot_dynamics.models.model import Model
from robot_dynamics.recording.readers.series import INPUT, STATE, Recording, Series, Topic
from robot_dynamics.scenario.stack import Robot

MOVING = 8.0  # times its noise, by which a quantity changes if the robot moves
_NO_MOTION = "no motion: nothing that it measured changes by more than its noise"
STILL = f"The recording holds {_NO_MOTION}. So this holds only at rest."
_HOLE = 10.0  # usual steps without a command
_LEAST_SAMPLES = 12


@dataclass
class Evidence:
    recording: Recording
    quantities: list[Quantity]
    command_times: Array  # (n,) [s] when each was sent, or when the watchdog acted
    commands: Array  # (n, nu); for URDF motors (n, 3, nu): effort, position and velocity
    timeouts: Any  # (n,) which of them are the watchdog's
    spans: Array  # (k, 2) [s] the stretches that a model can be run over
    for_starts: list[Quantity]  # What a URDF robot starts from; the later ones are preferred.
    notes: list[str] = field(default_factory=list)

    @cached_property
    def pacer(self) -> Quantity:
        """The fastest of the sensors that have no bias, on whose samples windows start."""
        return _pacer(self.quantities)

    @property
    def shortest(self) -> float:
        """The shortest window [s] that holds enough samples to fit a state to."""
        return _LEAST_SAMPLES * self.pacer.period

    @property
    def duration(self) -> float:
        return float(np.diff(self.spans).sum())

    @property
    def longest(self) -> float:
        """The length [s] of the longest span."""
        return float(np.diff(self.spans).max(initial=0.0))

    def starts(self, length: float, stride: float, most: int, lead: float = 0.0) -> Array:
        """Return at most so many times [s] with a span's `lead` before them and `length` after.

        They are spread over the recording, more thinly where nothing moves.
        """
        runs = [np.arange(a + lead, b - length + 1e-9, stride) for a, b in self.spans]
        wanted, time = np.concatenate([[], *runs]), self.pacer.time
        found = time[np.minimum(np.searchsorted(time, wanted - 1e-9), len(time) - 1)]
        found = np.unique(found[np.abs(found - wanted) <= 0.5 * (length + lead)])
        if len(found) <= most:
            return found
        moving = np.zeros(len(found), dtype=bool)
        for q in self.quantities:
            ends = np.searchsorted(q.time, (found, found + length)).clip(max=len(q.time) - 1)
            moving |= (np.abs(q.minus(*q.values[ends])) > MOVING * q.noise).any(axis=1)
        weights = np.cumsum(0.05 + moving)
        marks = (np.arange(most) + 0.5) / most * weights[-1]
        return found[np.unique(np.searchsorted(weights, marks))]


def evidence(robot: Robot, recording: Recording) -> Evidence:
    """Gather it, or say what the recording lacks."""
    model, sensors = robot.model, {channel.name for channel in robot.plant.measurements}
    sensors = (sensors | {"joint_states", "odom", "imu", STATE}) & set(recording.series)
    recording = without_rows(
        recording, {n: spiky_rows(recording.series[n]) for n in sorted(sensors)}
    )
    found = quantities(model, robot.plant.measurements, recording)
    notes: list[str] = []
    times, commands = _commands(robot, recording, notes)
    _require_measurements(model, recording, found)

    pacer = _pacer(found)
    settings = robot.plant.settings
    safe = model.safe_input() if settings.safe_input is None else np.array(settings.safe_input)
    if uncommanded := not len(times):
        times, commands = pacer.time[:1].copy(), _as_commands(model, safe[None])
        notes += ["The scenario has no controller, so the safe input applies."] * bool(model.nu)
    first, last = max(times[0], pacer.time[0]), pacer.time[-1]
    period = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
    # Commands that pause while the sensors go on did stop. If all pauses, the recorder did.
    pauses = np.diff(times, append=max(last, times[-1]))
    heard = np.diff(np.searchsorted(pacer.time, times), append=len(pacer.time))
    lost = (pauses > _HOLE * max(period, pacer.period)) & (heard < 0.5 * pauses / pacer.period)
    spans = _without(np.array([(first, last)]), times[lost], (times + pauses)[lost])

    timeout = max(settings.command_timeout or model.command_timeout, TIMEOUT_PERIODS * period)
    timeout = np.inf if uncommanded else timeout
    stale, timeouts = np.flatnonzero(pauses > timeout), np.zeros(len(times), dtype=bool)
    if len(stale):
        times = np.insert(times, stale + 1, times[stale] + timeout)
        commands = np.insert(commands, stale + 1, _as_commands(model, safe[None]), axis=0)
        timeouts = np.insert(timeouts, stale + 1, True)
    estimate = recording.series.get(ODOMETRY_ESTIMATE) if model.multibody and model.body else None
    for_starts = (
        [*found, *(q for q in odometry(model, estimate) if len(q.axes))] if estimate else found
    )
    gathered = Evidence(recording, found, times, commands, timeouts, spans, for_starts, notes)
    if count := int(np.sum(~lost[stale])):
        note = f"Commands stop {count} times for over {timeout:g} s; the safe input applies there."
        gathered.notes.append(note)
    if robot.family.flies:
        _leave_out_the_ground(gathered, robot)
    return gathered


def moves(measured: Sequence[Quantity]) -> bool:
    """Tell whether anything stands out from its noise."""
    ranges = (np.ptp(np.nanquantile(q.excerpt, (0.002, 0.998), axis=0), axis=0) for q in measured)
    return any((span > MOVING * q.noise).any() for span, q in zip(ranges, measured, strict=True))


def require_motion(gathered: Evidence) -> None:
    if not moves(gathered.quantities):
        raise gathered.recording.fault(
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


def _pacer(measured: Sequence[Quantity]) -> Quantity:
    return min((q for q in measured if not q.bias), key=lambda q: q.period)


def _require_measurements(model: Model, recording: Recording, found: Sequence[Quantity]) -> None:
    most = max((len(series.time) for series in recording.series.values()), default=0)
    if not found and 0 < most < 4:
        raise recording.fault(f"it is too short: it has {most} samples. Record for longer.")
    if all(q.bias for q in found):
        topic = "odom" if model.body else "joint_states" if model.joint_names else STATE
        lack = "only an IMU, which gives no state to start from" if found else "no measurements"
        fix = f"Say where they are: --map '{topic}.position=NAME*'."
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


def _leave_out_the_ground(gathered: Evidence, robot: Robot) -> None:
    """A vehicle is on the ground at the scenario's height of that, or lowest with little thrust."""
    placed = [q for q in gathered.quantities if q.block.name == "position" and 2 in q.axes]
    if not placed or gathered.duration <= 0.0:
        return
    step = max(0.05, gathered.duration / 20_000)
    times = np.arange(gathered.spans[0, 0], gathered.spans[-1, 1], step)
    heights = smoothed(placed[0], times)[0][:, 2]
    thrusts = gathered.commands[np.searchsorted(gathered.command_times, times, "right") - 1, 0]
    lowest = np.nanquantile(heights, 0.02)
    down = heights < lowest + AIRBORNE
    idle = np.median(thrusts[down]) < 0.3 * robot.model.typical_input()[0]
    if not (idle or abs(lowest - robot.scenario.plant.ground_height) < AIRBORNE):
        return
    edges = np.flatnonzero(np.diff(down, prepend=False, append=False)).reshape(-1, 2)
    before = gathered.duration
    gathered.spans = _without(
        gathered.spans, times[edges[:, 0]] - step, times[edges[:, 1] - 1] + step
    )
    if gathered.duration <= 0.0:
        raise gathered.recording.fault(
            "found no motion in the air: the vehicle stays on the ground. If it does fly at that"
            " height, set plant.ground to null."
        )
    gathered.notes.append(f"{before - gathered.duration:.1f} s on the ground are left out.")


def _without(spans: Array, starts: Array, ends: Array) -> Array:
    """Return spans less some holes, which are in order."""
    found: list[tuple[float, float]] = []
    for first, last in spans:
        inside = (ends > first) & (starts < last)
        found += zip((first, *ends[inside]), (*starts[inside], last), strict=True)
    return np.array([(a, b) for a, b in found if b > a]).reshape(-1, 2)
