"""Detect that a robot has lost its reference."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from robot_dynamics.core.geometry import rotations
from robot_dynamics.core.geometry.rotations import Quat, put_quat, quat
from robot_dynamics.core.geometry.space import ANGLE, ROTATION, StateSpace
from robot_dynamics.core.jit import Indices, inline, kernel
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.plant.failures.detector import Context, Detector, Samples
from robot_dynamics.plant.failures.tracking_errors import Coordinates, TrackingError

_TIMEOUT = 3.0  # [s] for which a robot may be beyond the tolerance, and not on its way back
_FINAL_ERROR = 3.0  # [tolerances] beyond which a robot must not be when the run ends
_RATE_LAG = 0.1  # [s] over which an error's rates are smoothed
_DWELL = 1.0  # [s] within the tolerance, after which a robot has reached its reference
_SLOW, _JUMP = 0.05, 0.5  # [tolerances/s] that count as no change, and [tolerances] as a new goal

# A copy's memory. ERROR is in tolerances, FIRST is what it was at the start or at a new goal, and
# STEP is how far the reference moved in the last sample. HELD counts up to _DWELL and stays there.
_ERROR, _RATE, _ACCELERATION, _FIRST, _STEP, _HELD, _TIMER, _SINCE = range(8)
# Since it last settled: its largest error, how often it has turned between coming back from that
# and returning to it, and the time [s] for which it has now been within the tolerance.
_PEAK, _TURNS, _SETTLED, _MEMORY_SIZE = range(8, 12)
_FRESH = np.where(np.arange(_MEMORY_SIZE) == _FIRST, -1.0, 0.0)


@inline
def _square(difference: float, period: float) -> float:
    """Return the square of a difference, the short way round any period; zero for NaN."""
    if period:
        difference -= period * np.rint(difference * (1.0 / math.tau))
    square = difference * difference
    return square if square > 0.0 else 0.0


@inline
def _square_angle(a: Quat, b: Quat) -> float:
    """Return the square of the angle between two rotations; zero for NaN."""
    x, y, z = rotations.log(rotations.multiply(rotations.inverse(b), a))
    square = x * x + y * y + z * z
    return square if square > 0.0 else 0.0


@kernel
def _compare(
    terms: Indices, tolerances: Array, x: Array, wanted: Array, last: Array, out: Array
) -> None:
    """Compare samples with their reference. `last` is the reference before them, and is updated.

    `out` is zeros of shape (groups + 3, T, N). It gets each group's distance. Then come the largest
    of those, and the largest step of the reference, both in tolerances; and scratch.
    """
    errors, steps, moved = out[-3], out[-2], out[-1]
    for k in range(len(x)):
        for group in range(len(tolerances)):
            distances, scale = out[group, k], 1.0 / tolerances[group]
            for term in range(len(terms)):
                if terms[term, 0] != group:
                    continue
                kind, at = terms[term, 1], terms[term, 2]
                for n in range(len(last) if kind == ROTATION else 0):
                    q = quat(wanted[k, n], at)
                    distances[n] += _square_angle(quat(x[k, n], at), q)
                    moved[k, n] += _square_angle(q, quat(last[n], at))
                    put_quat(last[n], at, q)
                period = math.tau if kind == ANGLE else 0.0
                for n in range(0 if kind == ROTATION else len(last)):
                    value = wanted[k, n, at]
                    distances[n] += _square(x[k, n, at] - value, period)
                    moved[k, n] += _square(value - last[n, at], period)
                    last[n, at] = value
            for n in range(len(distances)):
                distances[n] = math.sqrt(distances[n])
                errors[k, n] = max(errors[k, n], scale * distances[n])
                steps[k, n], moved[k, n] = max(steps[k, n], scale * math.sqrt(moved[k, n])), 0.0


def _terms(space: StateSpace, groups: Sequence[Coordinates]) -> Indices:
    """Return a row for each judged coordinate or rotation: its group, its kind and its index."""
    found = [
        (group, kind, at + i)
        for group, coordinates in enumerate(groups)
        for kind, at, tangent_at, size, _ in space.layout
        for i in range(1 if kind == ROTATION else size)
        if coordinates.where.start <= tangent_at + i < coordinates.where.stop
    ]
    return np.array(found, dtype=np.int64).reshape(-1, 3)


@inline
def _oscillates(m: Array, error: float, dt: float) -> bool:
    """Tell whether the error keeps returning to its peak, so that coming back means nothing."""
    m[_SETTLED] = m[_SETTLED] + dt if error <= 1.0 else 0.0
    if m[_SETTLED] > _TIMEOUT:
        m[_PEAK], m[_TURNS] = 0.0, 0.0
    elif m[_TURNS] == 0.0 and m[_PEAK] > 2.0 and error < 0.5 * m[_PEAK]:
        m[_TURNS] = 1.0
    elif m[_TURNS] == 1.0 and error > 0.9 * m[_PEAK]:
        m[_TURNS] = 2.0
    m[_PEAK] = max(m[_PEAK], error)
    return bool(m[_TURNS] == 2.0)


@kernel
def _time_out(
    time: Array,
    errors: Array,
    steps: Array,
    start: float,
    dt: float,
    held: bool,
    memory: Array,
    since: Array,
) -> None:
    """Set `since` to when each copy left its reference, at the samples at which it has lost it.

    It is NaN at the others. `errors` and the reference's `steps` are in tolerances. Neither a NaN
    error nor a time [s] before `start` is judged. A `held` reference counts as reached from then.
    """
    share, rate = min(1.0, dt / _RATE_LAG), 1.0 / dt
    for k in range(len(errors)):
        for n in range(len(memory)):
            m, error, step, since[k, n] = memory[n], errors[k, n], steps[k, n], math.nan
            if math.isnan(error) or time[k, n] < start:
                continue
            if m[_FIRST] < 0.0 or (step > _JUMP and step > 3.0 * m[_STEP]):
                m[_ERROR], m[_FIRST], m[_RATE], m[_ACCELERATION] = error, error, 0.0, 0.0
                m[_HELD], m[_TIMER] = _DWELL if held or error <= 1.0 else 0.0, 0.0
                m[_SINCE], m[_PEAK], m[_TURNS] = time[k, n], 0.0, 0.0
            change = share * ((error - m[_ERROR]) * rate - m[_RATE])
            m[_ACCELERATION] += share * (change * rate - m[_ACCELERATION])
            m[_ERROR], m[_STEP] = error, step
            m[_RATE] += change
            reached, moves = m[_HELD] >= _DWELL, held or step > _SLOW * dt
            oscillates = reached and _oscillates(m, error, dt)
            if error <= 1.0:
                m[_HELD] = min(m[_HELD] + dt, _DWELL)
                if not oscillates:
                    m[_TIMER], m[_SINCE] = max(m[_TIMER] - 0.5 * dt, 0.0), time[k, n]
                continue

            m[_HELD] *= reached
            braking = m[_ACCELERATION] < -max(_SLOW, 0.02 * m[_RATE]) and not moves
            if (m[_RATE] < -_SLOW or braking) and not oscillates:  # It is on its way back.
                continue
            if reached or error > 2.0 * m[_FIRST] + 2.0:  # A far one times out sooner.
                m[_TIMER] += dt * min(max(0.5 * error, 1.0), 3.0)
            elif moves:
                m[_TIMER] += dt / 3.0
            if m[_TIMER] > _TIMEOUT:
                since[k, n] = m[_SINCE]


class LostReference(Detector):
    """A robot that had reached its reference stays beyond a tolerance, and does not come back.

    The largest error counts, of the `coordinates` and the `others`. A far goal or a swing-up starts
    beyond the tolerance, and fails only if the robot runs away. A `held` reference counts as
    reached from the start.
    """

    kind = "lost_reference"

    def __init__(
        self,
        context: Context,
        coordinates: Sequence[Coordinates],
        others: Sequence[TrackingError] = (),
        held: bool = False,
    ) -> None:
        self._context, self._held = context, held
        self._coordinates, self._others = coordinates, others
        self._terms = _terms(context.model.space, coordinates)
        self._tolerances = np.array([group.tolerance for group in coordinates], dtype=np.float64)
        self._memory = np.zeros((context.count, _MEMORY_SIZE))
        self._wanted = np.zeros((context.count, context.model.nx))

    def reset(self, rows: Indices, x: Array) -> None:
        self._memory[rows], self._wanted[rows] = _FRESH, np.nan
        for error in self._others:
            error.reset(rows, x)

    def divert(self, channel: str) -> None:
        for error in self._others:
            error.divert(channel)

    def update(self, samples: Samples) -> Mask:
        time, x, wanted = map(np.ascontiguousarray, (samples.time, samples.x, samples.wanted))
        context, found = self._context, np.zeros((len(self._coordinates) + 3, *time.shape))
        _compare(self._terms, self._tolerances, x, wanted, self._wanted, found)
        self._distances, errors, steps, self._since = found, found[-3], found[-2], found[-1]
        self._other_errors = [other.update(samples) for other in self._others]
        for other, (value, tolerance) in zip(self._others, self._other_errors, strict=True):
            np.maximum(errors, value / tolerance, out=errors)
            np.fmax(steps, other.reference_steps(samples), out=steps)

        start, after = context.criteria.start, context.criteria.after
        _time_out(time, errors, steps, start, context.dt, self._held, self._memory, self._since)
        if samples.final and time[-1, 0] >= start:
            self._judge_end()
        return np.asarray((self._since <= time) & (time >= after))

    def cause(self, k: int) -> str:
        descriptions = [f"its {group.name} is # {group.unit} off" for group in self._coordinates]
        descriptions += [other.description for other in self._others]
        errors = [*zip(self._distances, self._tolerances, strict=False), *self._other_errors]
        worst = int(np.argmax([(value / tolerance)[k, 0] for value, tolerance in errors]))
        state = f"{errors[worst][0][k, 0]:.2f}".join(descriptions[worst].rsplit("#", 1))
        return f"the robot lost its reference from t = {self._since[k, 0]:.2f} s: {state}"

    def _judge_end(self) -> None:
        """Fail a robot that ends far from a pose that it had reached, and not half way back."""
        for value, tolerance in zip(self._distances, self._tolerances, strict=False):
            far = value[-1] / tolerance > np.maximum(_FINAL_ERROR, 0.5 * self._memory[:, _PEAK])
            lost = far & (self._memory[:, _HELD] >= _DWELL)
            self._since[-1, lost] = self._memory[lost, _SINCE]
