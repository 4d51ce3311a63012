"""Copies of smooth equations, each of which takes the longest steps that keep it near the plant.

Time is cut into intervals. A copy tries an interval in one step of Cash and Karp's Runge-Kutta pair
of orders 5 and 4, and takes shorter ones while the pair's difference is too large. Every step is a
whole number of the plant's, so none is shorter than those.

Over an interval, white process noise is replaced by its projection on the first two Legendre
polynomials: a random constant and a random ramp that add to x'. The equations carry those to the
other coordinates, at each copy's own state and parameters. The covariance is exact for a double
integrator, and right to second order in the interval for any model.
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
from robot_dynamics.plant.physics import Physics
from robot_dynamics.simulation.batch.smooth import Rows, SmoothCopies, load
from robot_dynamics.simulation.batch.tiles import TILE, quaternions, unpack

# The longest interval [s], and in a model's `max_step`s. Noise needs it short against the model.
_INTERVAL, _MAX_STEPS_AN_INTERVAL = 0.02, 4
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
_DONE, _LENGTH, _ERROR, _ACCEPTED, _FIRST_NORMAL, _SECOND_NORMAL, _CONTROLS = range(7)
_VECTORS = TILE // WIDTH  # of lanes in a row of a tile
_SOURCE = zlib.crc32(b"process noise")


@inline
def _draw_noise(
    keys: Keys, factor: Array, turns: Indices, duration: float, work: Array, control: Array
) -> None:
    """Set a tile's noise for an interval [s]. `turns` says where the state has quaternions."""
    for i in range(len(factor) * _VECTORS):
        work[_NOISE, i] = work[_RAMP, i] = 0.0
    normals, scale = table(floats(control), 0, _CONTROLS, TILE), 1.0 / math.sqrt(duration)
    for source in range(factor.shape[1]):
        for lane in range(TILE):
            pair = normal_pair(keys[lane], 2 * source)
            normals[_FIRST_NORMAL, lane], normals[_SECOND_NORMAL, lane] = pair
        for v in range(_VECTORS):
            mean = scale * control[_FIRST_NORMAL, v]
            tilt = math.sqrt(3.0) * scale * control[_SECOND_NORMAL, v]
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
def _accept(length: float, x: Array, trial: Array, control: Array) -> bool:
    """Keep the good trials, and choose the next steps. Tell whether the interval is over."""
    unfinished = 0
    for n in range(TILE):
        tried, error = control[_LENGTH, n], control[_ERROR, n]
        accepted = (tried == 1.0) | ((tried > 1.0) & (error <= 1.0))
        done = control[_DONE, n] + (tried if accepted else 0.0)
        control[_ACCEPTED, n], control[_DONE, n] = accepted, done
        unfinished += done < length
    for i in range(len(x)):
        for n in range(TILE):
            x[i, n] = trial[i, n] if control[_ACCEPTED, n] else x[i, n]
    for n in range(TILE if unfinished else 0):
        change = _SAFETY / math.sqrt(math.sqrt(math.sqrt(control[_ERROR, n])))
        change = min(change, _MAX_CHANGE) if change > _MIN_CHANGE else _MIN_CHANGE  # Also if NaN.
        left, wanted = length - control[_DONE, n], max(np.floor(change * control[_LENGTH, n]), 1.0)
        control[_LENGTH, n] = np.ceil(left / max(np.ceil(left / wanted), 1.0))  # Equal steps.
    return not unfinished


@threaded
def _step(
    functions: Indices,
    copies: Rows,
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
    x, trial = table(floats(work[_STATE]), 0, nx, TILE), table(floats(work[_TRIAL]), 0, nx, TILE)
    X, U = table(x, 0, 1, nx * TILE)[0], table(floats(work[_INPUT]), 0, 1, nu * TILE)[0]
    by_copy = table(floats(control), 0, _CONTROLS, TILE)
    for tile in range(len(tiles)):
        first, last = TILE * tile, min(TILE * (tile + 1), len(xs))
        load(copies, first, last, limits, wind, steps * dt, X, U, tiles[tile])
        for start in range(0, steps, interval):
            span = min(interval, steps - start)
            for lane in range(TILE):
                n = min(first + lane, last - 1)
                own[0, lane] = mixed(mixed(keys[n], _SOURCE), ticks[n] + start)
            _draw_noise(own[0], factor, turns, span * dt, work, control)
            for v in range(_VECTORS):
                control[_DONE, v], control[_LENGTH, v] = 0.0, float(span * substeps)
            over = False
            while not over:
                _try_step(functions, U, tiles[tile], weights, dt / substeps, work, control)
                over = _accept(float(span * substeps), x, trial, by_copy)
        unpack(X, xs[first:last])
    release(work)
    release(control)
    release(own)


class AdaptiveCopies(SmoothCopies):
    """Copies that end each interval within 1e-4 of where the plant would, apart from noise.

    That is in each coordinate's unit, or in its typical size if that is larger, as a rotor speed's.
    """

    cost = 0.25

    def __init__(self, physics: Physics, count: int, method: int) -> None:
        super().__init__(physics, count, method)
        model, space = self.model, self.model.space
        longest = min(_INTERVAL, _MAX_STEPS_AN_INTERVAL * model.max_step)
        self._interval = max(1, int(longest / self.dt + 1e-9))
        self._weights = (_TOLERANCE * np.maximum(np.abs(model.typical_state()), 1.0)) ** -2
        self._turns = np.array(quaternions(model), dtype=np.int64)
        tangent = process_noise.factor(physics.noise_density)
        self._factor = np.zeros((model.nx, tangent.shape[1]))
        self._factor[np.isin(space.names, space.tangent_names)] = tangent

    def step(self, rows: slice, steps: int) -> None:
        own, tiles = self.share(rows)
        _step(
            self.functions, own, self.model.input_limits, tiles, self._factor, self._turns,
            self._weights, self.gusts_at, steps, self.dt, self._interval,
            max(1, math.ceil(self.dt / self.max_step - 1e-9)),
        )  # fmt: skip
