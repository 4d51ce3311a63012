"""Losing the reference."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from robot_dynamics.core.geometry.rotations import headings
from robot_dynamics.core.geometry.space import ROTATION
from robot_dynamics.core.jit import Indices, inline, kernel
from robot_dynamics.core.signals import Array, Mask, Trajectory
from robot_dynamics.models.free_body import ORIENTATION, VELOCITY
from robot_dynamics.models.model import Model
from robot_dynamics.models.urdf.model import Urdf
from robot_dynamics.plant.failures.detector import Detector, Samples, previous
from robot_dynamics.references.reference import Reference
from robot_dynamics.robots.cars.racing import Track
from robot_dynamics.robots.legged.models.quadruped import as_rigid_body

PATIENCE = 3.0  # [s] for which a robot may be beyond the tolerance, and not on its way back
DISTANCE, ANGLE = 1.0, 0.5  # The tolerances: the least one of a position [m], and [rad].
_SLIDE = 0.25  # The tolerance of a URDF's prismatic joint, in robot sizes.
_SPEED_SHARE, _LEAST_SPEED = 0.7, 0.15  # That of a velocity: of the one asked for, and [m/s].
_LEAST_TURN = 0.3  # [rad/s] The least turn rate that is judged, and its least tolerance.
_FAR = 3.0  # [tolerances] beyond which a robot must not be when the run ends
_CROUCH = 0.3  # That of a walking robot's height, as a share of its standing height.
_TAKEN_OFF = 0.3  # [m] The height of a reference from which a flying robot must be off the ground.
_STRIDE, _RATE_LAG = 0.5, 0.1  # [s] over which velocities, and an error's rates, are smoothed
_DWELL = 1.0  # [s] within the tolerance, after which a robot has reached its reference
_SLOW, _JUMP = 0.05, 0.5  # [tolerances/s] that count as no change, and [tolerances] as a new goal
_ON_THE_GROUND = ("planar", "walking")  # The families whose velocity is judged too.

# A copy's memory. ERROR is in tolerances, FIRST is what it was at the start or at a new goal, and
# STEP is how far the reference moved in the last sample. HELD counts up to _DWELL and stays there.
_ERROR, _RATE, _ACCELERATION, _FIRST, _STEP, _HELD, _TIMER, _SINCE = range(8)
# Since it last settled: its largest error, how often it has turned between coming back from that
# and returning to it, and the time [s] for which it has now been within the tolerance.
_PEAK, _TURNS, _CALM, _MEMORY_SIZE = range(8, 12)


@kernel
def _smooth(values: Array, share: float, state: Array) -> None:
    """Low-pass `values`, shape (T, N, K), in place. `state` is the output before the first."""
    for k in range(len(values)):
        for n in range(values.shape[1]):
            for i in range(values.shape[2]):
                state[n, i] += share * (values[k, n, i] - state[n, i])
                values[k, n, i] = state[n, i]


@inline
def _swings(m: Array, error: float, dt: float) -> bool:
    """Tell whether the error keeps returning to its peak, so that coming back means nothing."""
    m[_CALM] = m[_CALM] + dt if error <= 1.0 else 0.0
    if m[_CALM] > PATIENCE:
        m[_PEAK], m[_TURNS] = 0.0, 0.0
    elif m[_TURNS] == 0.0 and m[_PEAK] > 2.0 and error < 0.5 * m[_PEAK]:
        m[_TURNS] = 1.0
    elif m[_TURNS] == 1.0 and error > 0.9 * m[_PEAK]:
        m[_TURNS] = 2.0
    m[_PEAK] = max(m[_PEAK], error)
    return bool(m[_TURNS] == 2.0)


@kernel
def _time_out(
    time: Array, errors: Array, steps: Array, dt: float, held: bool, memory: Array, since: Array
) -> None:
    """Set `since` to when each copy left its reference, at the samples at which it has lost it.

    `errors` and the reference's `steps` are in tolerances, and a NaN error is not judged. A `held`
    reference counts as reached from the start.
    """
    share = min(1.0, dt / _RATE_LAG)
    for n in range(len(memory)):
        m = memory[n]
        for k in range(len(errors)):
            error, step = errors[k, n], steps[k, n]
            if math.isnan(error):
                continue
            if m[_FIRST] < 0.0 or (step > _JUMP and step > 3.0 * m[_STEP]):
                m[_ERROR], m[_FIRST], m[_RATE], m[_ACCELERATION] = error, error, 0.0, 0.0
                m[_HELD], m[_TIMER] = _DWELL if held or error <= 1.0 else 0.0, 0.0
                m[_SINCE], m[_PEAK], m[_TURNS] = time[k, n], 0.0, 0.0
            change = share * ((error - m[_ERROR]) / dt - m[_RATE])
            m[_ACCELERATION] += share * (change / dt - m[_ACCELERATION])
            m[_ERROR], m[_STEP] = error, step
            m[_RATE] += change
            reached, moves = m[_HELD] >= _DWELL, held or step > _SLOW * dt
            swings = reached and _swings(m, error, dt)
            if error <= 1.0:
                m[_HELD] = min(m[_HELD] + dt, _DWELL)
                if not swings:
                    m[_TIMER], m[_SINCE] = max(m[_TIMER] - 0.5 * dt, 0.0), time[k, n]
                continue

            m[_HELD] *= reached
            braking = m[_ACCELERATION] < -max(_SLOW, 0.02 * m[_RATE]) and not moves
            if (m[_RATE] < -_SLOW or braking) and not swings:  # It is on its way back.
                continue
            if reached or error > 2.0 * m[_FIRST] + 2.0:  # A far one times out sooner.
                m[_TIMER] += dt * min(max(0.5 * error, 1.0), 3.0)
            elif moves:
                m[_TIMER] += dt / 3.0
            if m[_TIMER] > PATIENCE:
                since[k, n] = m[_SINCE]


@dataclass(frozen=True)
class _Coordinates:
    """Tangent coordinates whose distance from the reference is judged as one."""

    name: str
    where: slice
    tolerance: float
    unit: str


def has_target(model: Model) -> bool:
    """Tell whether its references give a whole state, and not only a pose and a velocity."""
    return model.reference_group not in ("flying", "walking")


def wanted_row(model: Model, target: Array | None, report: Trajectory | None) -> Array:
    """Return a row of `Samples.wanted` from what a reference's `target` and `report` gave."""
    row = np.full(model.nx + 4, np.nan)
    if report:
        row[:3], row[-4:] = report.poses[0, 0, :3], report.velocities[0, 0, [0, 1, 2, 5]]
    if target is not None:
        row[:-4] = target
    return row


class LostReference(Detector):
    """A robot that had reached its reference stays beyond a tolerance, and does not come back.

    A far goal or a swing-up starts beyond the tolerance. That fails only if the robot runs away.
    """

    kind = "lost_reference"

    def __init__(
        self,
        model: Model,
        count: int,
        reference: Reference,
        dt: float,
        ground: float,
        distance: float,
        after: float,
        start: float,
    ) -> None:
        """Samples are dt [s] apart. For the last three, see `Criteria`."""
        self._start, self._laps = start, isinstance(reference, Track)
        self._model, self._dt, self._ground, self._after = model, dt, ground, after
        self._walks = model.reference_group == "walking"
        self._groups = [] if self._walks else _judged(model, reference, distance)
        self._memory, self._velocity = np.zeros((count, _MEMORY_SIZE)), np.zeros((count, 2))
        self._position, self._wanted = np.zeros((count, 2)), np.zeros((count, model.nx))
        self._plane = (
            model.space.slices["position"] if model.reference_group == "planar" else slice(2)
        )
        self._turns = self._walks or (
            model.reference_group == "planar" and "heading" in model.space.blocks
        )
        self._heading, self._turn_rate = np.zeros(count), np.zeros((count, 1))

    def reset(self, rows: Indices, x: Array) -> None:
        self._memory[rows] = self._velocity[rows] = 0.0
        self._races = self._laps
        self._memory[rows, _FIRST], self._wanted[rows] = -1.0, np.nan
        if self._model.reference_group in _ON_THE_GROUND:
            self._position[rows] = x[:, self._plane]
        if self._turns:
            self._heading[rows], self._turn_rate[rows] = self._headings(x), 0.0

    def divert(self, channel: str) -> None:
        self._races = False

    def update(self, samples: Samples) -> Mask:
        x, wanted, family = samples.x, samples.wanted[..., :-4], self._model.reference_group
        offsets = self._differences(x, wanted)
        moved = self._differences(wanted, previous(wanted, self._wanted))
        steps = np.zeros(x.shape[:2])
        self._errors: list[tuple[str, Array, Array | float]] = []  # Words around #, value, limit.
        for group in self._groups:
            words = f"its {group.name} is # {group.unit} off"
            self._errors.append((words, _length(offsets[..., group.where]), group.tolerance))
            steps = np.maximum(steps, _length(moved[..., group.where]) / group.tolerance)
        if family in _ON_THE_GROUND:
            self._errors.append(self._velocity_error(samples))
        if self._turns:
            self._errors.append(self._turn_rate_error(samples))
            steps = np.fmax(steps, np.abs(samples.wanted[..., -1]) * self._dt / ANGLE)
        if self._races:  # Its reference has the car's own place and speed, also at a standstill.
            parked = _length(samples.wanted[..., -4:-2]) < _LEAST_SPEED
            self._errors.append(("it stands still", parked.astype(np.float64), 0.5))
        if self._walks:
            height = as_rigid_body(self._model)[0].parameters.standing_height
            self._errors.append(("it is # m too low", -offsets[..., 2], _CROUCH * height))
        if family == "flying":
            below = np.where(x[..., 2] <= self._ground, -offsets[..., 2], 0.0)
            words = "it is on the ground, # m too low"
            self._errors.append((words, below, np.maximum(_TAKEN_OFF, 0.5 * below)))

        errors, self._since = np.zeros(steps.shape), np.full(steps.shape, np.nan)
        for _, value, tolerance in self._errors:
            errors = np.maximum(errors, value / tolerance)
        time = np.ascontiguousarray(samples.time)
        errors[time < self._start] = np.nan
        _time_out(
            time, errors, steps, self._dt, self._walks or self._laps, self._memory, self._since
        )
        if samples.final and time[-1, 0] >= self._start:
            self._judge_end()
        return np.asarray(~np.isnan(self._since) & (time >= self._after))

    def cause(self, k: int) -> str:
        words, value, _ = max(self._errors, key=lambda e: (e[1] / e[2])[k, 0])
        state = f"{value[k, 0]:.2f}".join(words.rsplit("#", 1))
        return f"the robot lost its reference from t = {self._since[k, 0]:.2f} s: {state}"

    def _judge_end(self) -> None:
        """Fail a robot that ends far from a pose that it had reached, and not half way back."""
        for _, value, tolerance in self._errors[: len(self._groups)]:
            far = value[-1] / tolerance > np.maximum(_FAR, 0.5 * self._memory[:, _PEAK])
            lost = far & (self._memory[:, _HELD] >= _DWELL)
            self._since[-1, lost] = self._memory[lost, _SINCE]

    def _headings(self, x: Array) -> Array:
        if self._walks:
            return headings(x[..., ORIENTATION:VELOCITY].reshape(-1, 4)).reshape(x.shape[:-1])
        return x[..., self._model.space.slices["heading"].start]

    def _turn_rate_error(self, samples: Samples) -> tuple[str, Array, Array]:
        """A twist leaves the heading open, so only its rate shows a robot that does not turn."""
        heading, wanted = self._headings(samples.x), samples.wanted[..., -1]
        turned = (heading - previous(heading, self._heading) + math.pi) % math.tau - math.pi
        error = np.where(np.abs(wanted) > _LEAST_TURN, turned / self._dt - wanted, 0.0)[..., None]
        _smooth(error, min(1.0, self._dt / _STRIDE), self._turn_rate)
        tolerance = np.fmax(_SPEED_SHARE * np.abs(wanted), _LEAST_TURN)
        return "its turn rate is # rad/s off", _length(error), tolerance

    def _differences(self, a: Array, b: Array) -> Array:
        """Return a ⊖ b, shape (T, N, tangent size), and zero for what is left open."""
        found = self._model.space.minus(a.reshape(-1, a.shape[2]), b.reshape(-1, b.shape[2]))
        found[np.isnan(found)] = 0.0
        return found.reshape(*a.shape[:2], -1)

    def _velocity_error(self, samples: Samples) -> tuple[str, Array, Array]:
        """A reference on the ground waits for the robot, or leaves its position open."""
        position, wanted = samples.x[..., self._plane], samples.wanted[..., -4:-2]
        error = (position - previous(position, self._position)) / self._dt - wanted
        speed = _length(wanted)
        if not self._walks:  # A vehicle on its way to a goal is asked for no velocity.
            error[~(speed > _LEAST_SPEED)] = 0.0
        _smooth(error, min(1.0, self._dt / _STRIDE), self._velocity)
        tolerance = np.fmax(_SPEED_SHARE * speed, _LEAST_SPEED)
        return "its velocity is # m/s off", _length(error), tolerance


def _length(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("tni,tni->tn", vectors, vectors)))


def _judged(model: Model, reference: Reference, distance: float) -> list[_Coordinates]:
    """Return the coordinates that the task is about. A vehicle's attitude is only a means."""
    space = model.space
    if isinstance(model, Urdf):
        return _joints(model, reference)
    if "position" in space.blocks and model.reference_group:
        return [_Coordinates("position", space.tangent_slices["position"], distance, "m")]
    found = []
    for name, block in space.blocks.items():
        where = space.tangent_slices[name]
        if block.kind == ROTATION:
            found.append(_Coordinates(name, where, ANGLE, "rad"))
        elif block.unit == "m":
            found.append(_Coordinates(name, where, distance, "m"))
        elif block.unit in ("rad", "m, rad"):
            for i, (axis, own) in enumerate(zip(block.axes, block.names, strict=True), where.start):
                turns = block.unit == "rad" or axis in block.angles
                tolerance = (ANGLE, "rad") if turns else (distance, "m")
                found.append(_Coordinates(own, slice(i, i + 1), *tolerance))
    return found


def _joints(model: Urdf, reference: Reference) -> list[_Coordinates]:
    """A joint trajectory asks nothing of a passive joint or a floating base, and wheels slip."""
    found = []
    for i in range(len(model.joint_names)) if reference.goal else model.driven.tolist():
        name, at = model.joint_names[i], model.space.tangent_slices["joint_position"].start + i
        if not (model.free_body and name in model.space.blocks["joint_position"].angles):
            tolerance = (_SLIDE * model.size, "m") if model.tree.slides[i] else (ANGLE, "rad")
            found.append(_Coordinates(f"joint {name}", slice(at, at + 1), *tolerance))
    return found
