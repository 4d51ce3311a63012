"""Detect that a robot has lost its reference."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from robot_dynamics.core.jit import Indices, inline, kernel
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.plant.failures.detector import Context, Detector, Samples, previous
from robot_dynamics.plant.failures.tracking_errors import Coordinates, TrackingError, norms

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
        self._memory = np.zeros((context.count, _MEMORY_SIZE))
        self._wanted = np.zeros((context.count, context.model.nx))

    def reset(self, rows: Indices, x: Array) -> None:
        self._memory[rows] = 0.0
        self._memory[rows, _FIRST], self._wanted[rows] = -1.0, np.nan
        for error in self._others:
            error.reset(rows, x)

    def divert(self, channel: str) -> None:
        for error in self._others:
            error.divert(channel)

    def update(self, samples: Samples) -> Mask:
        wanted, criteria = samples.wanted[..., :-4], self._context.criteria
        offsets = self._differences(samples.x, wanted)
        moved = self._differences(wanted, previous(wanted, self._wanted))
        steps = np.zeros(samples.time.shape)
        self._errors: list[tuple[str, Array, Array | float]] = []  # Description, value, tolerance.
        for group in self._coordinates:
            description = f"its {group.name} is # {group.unit} off"
            self._errors.append((description, norms(offsets[..., group.where]), group.tolerance))
            steps = np.maximum(steps, norms(moved[..., group.where]) / group.tolerance)
        for other in self._others:
            self._errors.append((other.description, *other.update(samples)))
            steps = np.fmax(steps, other.reference_steps(samples))

        errors, self._since = np.zeros(steps.shape), np.full(steps.shape, np.nan)
        for _, value, tolerance in self._errors:
            errors = np.maximum(errors, value / tolerance)
        time = np.ascontiguousarray(samples.time)
        errors[time < criteria.start] = np.nan
        _time_out(time, errors, steps, self._context.dt, self._held, self._memory, self._since)
        if samples.final and time[-1, 0] >= criteria.start:
            self._judge_end()
        return np.asarray(~np.isnan(self._since) & (time >= criteria.after))

    def cause(self, k: int) -> str:
        description, value, _ = max(self._errors, key=lambda e: (e[1] / e[2])[k, 0])
        state = f"{value[k, 0]:.2f}".join(description.rsplit("#", 1))
        return f"the robot lost its reference from t = {self._since[k, 0]:.2f} s: {state}"

    def _judge_end(self) -> None:
        """Fail a robot that ends far from a pose that it had reached, and not half way back."""
        for _, value, tolerance in self._errors[: len(self._coordinates)]:
            far = value[-1] / tolerance > np.maximum(_FINAL_ERROR, 0.5 * self._memory[:, _PEAK])
            lost = far & (self._memory[:, _HELD] >= _DWELL)
            self._since[-1, lost] = self._memory[lost, _SINCE]

    def _differences(self, a: Array, b: Array) -> Array:
        """Return a ⊖ b, shape (T, N, tangent size), and zero for what is left open."""
        space = self._context.model.space
        found = space.minus(a.reshape(-1, space.size), b.reshape(-1, space.size))
        found[np.isnan(found)] = 0.0
        return found.reshape(*a.shape[:2], -1)
