"""Copies of smooth equations, each of which takes the longest steps that keep it near the plant.

Time is cut into intervals. A copy tries an interval in one step of Cash and Karp's Runge-Kutta pair
of orders 5 and 4, and takes shorter ones while the pair's difference is too large. Every step is a
whole number of the plant's, so none is shorter than those.

Over an interval, white process noise is replaced by its projection on the first two Legendre
polynomials: a random constant and a random ramp that add to x'. The equations carry those to the
other coordinates, at each copy's own state and parameters. The covariance is exact for a double
integrator, and right to second order in the interval for any model. The constant is normal. The
ramp sums to zero over the interval and only its variance matters, so it is uniform, which is cheap.
"""

from __future__ import annotations

import math
import zlib

import numpy as np
from numba import literal_unroll

from robot_dynamics.core.geometry.rotations import rate
from robot_dynamics.core.jit import Array, Indices, call, inline, threaded
from robot_dynamics.core.lanes import WIDTH, floats, release, scratch, table, zero_lanes
from robot_dynamics.core.noise import Keys, mixed, normal_pair
from robot_dynamics.models import discrete, process_noise
from robot_dynamics.models.model import Model
from robot_dynamics.plant.physics import Physics
from robot_dynamics.simulation.batch.smooth import Arrays, SmoothCopies, load
from robot_dynamics.simulation.batch.tiles import TILE, quaternions, unpack

_INTERVAL = 0.02  # [s] at most
# In the model's shortest time constant: the longest interval over which noise keeps its covariance,
# and the longest tick at which steps of several ticks are accurate enough to save time.
_NOISE_SPAN, _LONGEST_TICK = 2.0, 0.1
# Of one step's estimated error. In a long step the estimate can be over ten times too small, and an
# interval may take several steps, so this is far below the 1e-4 that an interval keeps to.
_TOLERANCE = 1e-6
_SAFETY, _MIN_CHANGE, _MAX_CHANGE = 0.9, 0.2, 5.0  # Factors from one step's length to the next.

# The weights of the slopes in each later stage, and then in the fifth-order result.
_TABLEAU = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (3 / 10, -9 / 10, 6 / 5),
    (-11 / 54, 5 / 2, -70 / 27, 35 / 27),
    (1631 / 55296, 175 / 512, 575 / 13824, 44275 / 110592, 253 / 4096),
    (37 / 378, 0.0, 250 / 621, 125 / 594, 0.0, 512 / 1771),
)
_FOURTH_ORDER = (2825 / 27648, 0.0, 18575 / 48384, 13525 / 55296, 277 / 14336, 1 / 4)
_ERROR_WEIGHTS = tuple(a - b for a, b in zip(_TABLEAU[-1], _FOURTH_ORDER, strict=True))
_STAGES = len(_TABLEAU)

# The tiles of the work table, after one for each stage's slope. The noise is NOISE + t RAMP.
_STATE, _TRIAL, _UNCONSTRAINED, _NOISE, _RAMP, _INPUT, _TILES = range(_STAGES, _STAGES + 7)
# The rows of the control table, which has a column for each copy. DONE and LENGTH count the
# plant's steps: those of the interval that are behind it, and those of its next step.
# MEANS and TILTS each have two rows of random numbers.
_DONE, _LENGTH, _ERROR, _MEANS, _TILTS, _CONTROLS = 0, 1, 2, 3, 5, 7
_VECTORS = TILE // WIDTH  # of lanes in a row of a tile
_SOURCE = zlib.crc32(b"process noise")


@inline
def _draw_noise(
    keys: Keys, factor: Array, turns: Indices, duration: float, work: Array, control: Array
) -> None:
    """Set a tile's noise for an interval [s]. `turns` says where the state has quaternions."""
    for i in range(len(factor) * _VECTORS):
        work[_NOISE, i] = work[_RAMP, i] = 0.0
    by_copy, scale = table(floats(control), 0, _CONTROLS, TILE), 1.0 / math.sqrt(duration)
    for source in range(factor.shape[1]):
        second = source % 2
        for n in range(0 if second else TILE):  # Two sources are drawn at once.
            by_copy[_MEANS, n], by_copy[_MEANS + 1, n] = normal_pair(keys[n], source)
        for n in range(0 if second else TILE):
            bits = np.int64(mixed(keys[n], source + 1))
            by_copy[_TILTS, n], by_copy[_TILTS + 1, n] = bits >> 32, (bits << 32) >> 32
        for v in range(_VECTORS):
            mean = scale * control[_MEANS + second, v]
            tilt = 3.0 / 2.0**31 * scale * control[_TILTS + second, v]  # Its variance is 3 scale².
            for i in range(len(factor)):
                work[_NOISE, i * _VECTORS + v] += factor[i, source] * (mean - tilt)
                work[_RAMP, i * _VECTORS + v] += factor[i, source] * (2.0 / duration) * tilt
    for at in turns:  # A rotation's noise is an angular velocity.
        x = table(floats(work[_STATE]), at * TILE, 4, TILE)
        for row in range(_NOISE, _RAMP + 1):
            w = table(floats(work[row]), at * TILE, 4, TILE)
            for n in range(TILE):
                turning = rate((x[0, n], x[1, n], x[2, n], x[3, n]), (w[0, n], w[1, n], w[2, n]))
                w[0, n], w[1, n], w[2, n], w[3, n] = turning


@inline
def _stage(weights: tuple[float, ...], unit: float, size: int, work: Array, control: Array) -> None:
    """Set the trial state from the slopes so far, and the integral of the noise."""
    node = 0.0
    for j in range(len(weights)):
        node += weights[j]
    for row in range(size):
        for v in range(_VECTORS):
            i, h, slope = row * _VECTORS + v, unit * control[_LENGTH, v], zero_lanes()
            middle = unit * control[_DONE, v] + 0.5 * node * h
            for j in range(len(weights)):
                slope += weights[j] * work[j, i]
            slope += node * (work[_NOISE, i] + middle * work[_RAMP, i])
            work[_TRIAL, i] = work[_STATE, i] + h * slope


@inline
def _try_step(
    functions: Indices, u: Array, p: Array, weights: Array, unit: float, work: Array, control: Array
) -> None:
    """Set each copy's trial state, and its squared error in tolerances. `unit` is in seconds."""
    nx, tiles = len(weights), table(floats(work), 0, _TILES, work.shape[1] * WIDTH)
    x, trial = tiles[_STATE][: nx * TILE], tiles[_TRIAL][: nx * TILE]
    for tableau_row in literal_unroll(_TABLEAU):  # Unrolled, its weights are constants.
        stage = len(tableau_row) - 1
        call(functions[discrete.DERIVATIVE], trial if stage else x, u, p, tiles[stage][: len(x)])
        _stage(tableau_row, unit, nx, work, control)

    # What the constraint corrects counts as error, so that steps are short about an impact.
    for i in range(nx * _VECTORS):
        work[_UNCONSTRAINED, i] = work[_TRIAL, i]
    if functions[discrete.CONSTRAINT]:
        call(functions[discrete.CONSTRAINT], x, u, p, trial)
    for v in range(_VECTORS):
        total = zero_lanes()
        for row in range(nx):
            i, slope = row * _VECTORS + v, zero_lanes()
            for j in range(_STAGES):
                slope += _ERROR_WEIGHTS[j] * work[j, i]
            error = unit * control[_LENGTH, v] * slope
            correction = work[_TRIAL, i] - work[_UNCONSTRAINED, i]
            total += weights[row] * (error * error + correction * correction)
        control[_ERROR, v] = total


@inline
def _accept(length: float, nx: int, work: Array, control: Array) -> bool:
    """Keep the good trials, and choose the next steps. Tell whether the interval is over."""
    by_copy, hard = table(floats(control), 0, _CONTROLS, TILE), 0
    for n in range(TILE):
        hard += not ((by_copy[_ERROR, n] <= 1.0) & (by_copy[_LENGTH, n] == length))
    if not hard:  # Most often each copy crosses the interval in one step.
        for i in range(nx * _VECTORS):
            work[_STATE, i] = work[_TRIAL, i]
        return True

    x, trial = table(floats(work[_STATE]), 0, nx, TILE), table(floats(work[_TRIAL]), 0, nx, TILE)
    over = True
    for n in range(TILE):
        tried, error = by_copy[_LENGTH, n], by_copy[_ERROR, n]
        if tried == 1.0 or (tried > 1.0 and error <= 1.0):
            by_copy[_DONE, n] += tried
            for i in range(nx):
                x[i, n] = trial[i, n]
        over &= by_copy[_DONE, n] == length
    for n in range(TILE):
        change = _SAFETY / math.sqrt(math.sqrt(math.sqrt(by_copy[_ERROR, n])))
        change = min(change, _MAX_CHANGE) if change > _MIN_CHANGE else _MIN_CHANGE  # Also if NaN.
        left, wanted = length - by_copy[_DONE, n], max(np.floor(change * by_copy[_LENGTH, n]), 1.0)
        by_copy[_LENGTH, n] = np.ceil(left / max(np.ceil(left / wanted), 1.0))  # Equal steps.
    return over


@threaded
def _step(
    functions: Indices,
    copies: Arrays,
    limits: Array,
    tiles: Array,
    factor: Array,
    turns: Indices,
    weights: Array,
    wind: int,
    steps: int,
    dt: float,
    interval: int,
    substeps: int,
) -> None:
    """Move copies on by `steps` ticks, `interval` at a time. The plant's tick has `substeps`."""
    _, keys, us, xs, ticks = copies
    nx, nu = xs.shape[1], us.shape[1]
    work = scratch(zero_lanes(), _TILES, _VECTORS * max(nx, nu))
    control, own = scratch(zero_lanes(), _CONTROLS, _VECTORS), scratch(keys[0], 1, TILE)
    drawn = own[0]  # The key of each copy's noise in an interval.
    for n in range(TILE):
        drawn[n] = keys[0]
    X = table(floats(work[_STATE]), 0, 1, nx * TILE)[0]
    U = table(floats(work[_INPUT]), 0, 1, nu * TILE)[0]
    for first in range(0, len(xs), TILE):
        last, P = min(first + TILE, len(xs)), tiles[min(first // TILE, len(tiles) - 1)]
        load(copies, first, last, limits, wind, steps * dt, X, U, P)
        for start in range(0, steps, interval):
            span = min(interval, steps - start)
            own_keys, own_ticks = keys[first:last], ticks[first:last]
            for n in range(len(own_keys)):
                drawn[n] = mixed(mixed(own_keys[n], _SOURCE), own_ticks[n] + start)
            _draw_noise(drawn, factor, turns, span * dt, work, control)
            for v in range(_VECTORS):
                control[_DONE, v], control[_LENGTH, v] = 0.0, float(span * substeps)
            over = False
            while not over:
                _try_step(functions, U, P, weights, dt / substeps, work, control)
                over = _accept(float(span * substeps), nx, work, control)
        unpack(X, xs[first:last])
    release(work)
    release(control)
    release(own)


def _time_constant(model: Model) -> float:
    """Return that of the fastest mode [s] in a model's typical state; zero if it has none there."""
    A = model.jacobians(model.typical_state()[None], model.typical_input()[None])[0][0]
    if not np.isfinite(A).all():
        return 0.0
    return 1.0 / max(float(np.abs(np.linalg.eigvals(A)).max()), 1e-9)


class AdaptiveCopies(SmoothCopies):
    """Copies that end each interval within 1e-4 of where the plant would, apart from noise.

    That is in each coordinate's unit, or in its typical size if that is larger, as a rotor speed's.
    """

    cost = 0.25

    def __init__(self, physics: Physics, count: int, method: int) -> None:
        super().__init__(physics, count, method)
        model, space = self.model, self.model.space
        longest = min(_INTERVAL, _NOISE_SPAN * min(map(_time_constant, self.models)))
        self._interval = max(1, int(longest / self.dt + 1e-9))
        self._weights = (_TOLERANCE * np.maximum(np.abs(model.typical_state()), 1.0)) ** -2
        self._turns = np.array(quaternions(model), dtype=np.int64)
        tangent = process_noise.factor(physics.noise_density)
        self._factor = np.zeros((model.nx, tangent.shape[1]))
        self._factor[np.isin(space.names, space.tangent_names)] = tangent

    @staticmethod
    def suits(physics: Physics) -> bool:
        """Tell whether the model is smooth, and slow enough for steps longer than the plant's."""
        model = physics.model
        if model.multibody or not model.smooth:
            return False
        return physics.dt <= _LONGEST_TICK * min(map(_time_constant, set(physics.models)))

    def step_tiles(
        self, own: Arrays, tiles: Array, steps: int, phase: int, max_step: float
    ) -> None:
        _step(
            self.functions[phase], own, self.models[phase].input_limits, tiles, self._factor,
            self._turns, self._weights, self.gusts_at, steps, self.dt, self._interval,
            max(1, math.ceil(self.dt / max_step - 1e-9)),
        )  # fmt: skip
