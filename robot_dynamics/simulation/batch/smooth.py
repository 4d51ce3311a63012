"""Copies of a model that is only equations, which are stepped a tile at a time."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.jit import Array, Indices, call, inline, threaded
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.core.noise import Keys
from robot_dynamics.core.rows import copy
from robot_dynamics.models import discrete
from robot_dynamics.models.frames import Frame
from robot_dynamics.plant.physics import Physics
from robot_dynamics.robots.family import family_of
from robot_dynamics.simulation.batch.copies import ALL, Copies, Rows
from robot_dynamics.simulation.batch.tiles import (
    TILE,
    pack,
    read_lane,
    tile_functions,
    tile_layout,
    unpack,
    write_lane,
)
from robot_dynamics.world.disturbances import GUST, GUST_STD, add_noise, update_wind

Arrays = tuple[Array, Keys, Array, Array, Indices]  # Some copies' air, keys, u, state and ticks.


@inline
def load(
    copies: Arrays,
    first: int,
    last: int,
    limits: Array,
    wind: int,
    duration: float,
    X: Array,
    U: Array,
    P: Array,
) -> None:
    """Fill tiles with these copies' states, limited inputs, and wind for a duration [s].

    `wind` is where p has it if it gusts, or -1.
    """
    airs, keys, us, xs, ticks = copies
    for n in range(first, last if wind >= 0 else first):
        update_wind(airs[n], keys[n], ticks[n], duration, X)
        write_lane(X[:3], n - first, P[wind * TILE :])
    pack(xs[first:last], X)
    pack(us[first:last], U)
    for i in range(us.shape[1]):
        low, high, row = limits[0, i], limits[1, i], U[i * TILE : (i + 1) * TILE]
        for lane in range(TILE):
            row[lane] = min(max(row[lane], low), high)


@threaded
def _step(
    functions: Indices,
    layouts: Indices,
    copies: Arrays,
    limits: Array,
    tiles: Array,
    factor: Array,
    wind: int,
    steps: int,
    dt: float,
    max_step: float,
    method: int,
) -> None:
    """Step copies, whose parameters are in `tiles`. A gust holds for all these steps.

    `layouts` has that of one state and that of a tile.
    """
    _, keys, us, xs, ticks = copies
    nx, nu = xs.shape[1], us.shape[1]
    work = scratch(0.0, discrete.WORK_ROWS, TILE * max(nx, nu))
    X, U, x = work[4][: TILE * nx], work[5][: TILE * nu], work[6][:nx]
    for first in range(0, len(xs), TILE):
        count, P = min(TILE, len(xs) - first), tiles[min(first // TILE, len(tiles) - 1)]
        load(copies, first, first + count, limits, wind, steps * dt, X, U, P)
        for step in range(steps):
            discrete.advance(functions, layouts[1], X, U, P, dt, max_step, method, work)
            if len(factor):
                for n in range(first, first + count):
                    read_lane(X, n - first, x)
                    add_noise(layouts[0], factor, keys[n], ticks[n] + step, x, work[7:])
                    write_lane(x, n - first, X)
                if functions[discrete.CONSTRAINT]:  # As if no more time had passed.
                    copy(X, work[3])
                    call(functions[discrete.CONSTRAINT], work[3][: len(X)], U, P, X)
        unpack(X, xs[first : first + count])
    release(work)


class SmoothCopies(Copies):
    """Copies of a model's equations. Their parameters lie in tiles, as the step reads them.

    All copies share one such tile until they differ, which keeps it in the processor's cache.
    """

    grain = TILE

    def __init__(self, physics: Physics, count: int, method: int) -> None:
        super().__init__(physics, count, method)
        model, p = self.model, physics.p.copy()
        wind = physics.stepper.slices.get("wind", slice(0))
        p[wind] = self.air[0, : len(p[wind])]
        self.gusts_at = wind.start if self.air[0, GUST_STD] else -1
        self._p = np.tile(p[:, None], (1, 1, TILE))
        if self.gusts_at >= 0:
            self._unshare()
        self._phase_ps = [p, *(physics.stepper_of(later).p for later in self.models[1:])]
        self.functions = [tile_functions(each) for each in self.models]
        self._layouts = np.array((model.space.layout, tile_layout(model)))
        self._max_step = math.inf  # [s] that the values from `set` allow

    @staticmethod
    def doubles(physics: Physics) -> int:
        return len(physics.p)

    def parameters(self) -> dict[str, Array]:
        model = self.model
        names = (*model.parameter_blocks(), *(n for n in model.surroundings if n != "ground"))
        return {name: self._p[0, model.p_slices[name], 0].copy() for name in names}

    def check(self, name: str, value: Array) -> None:
        if name not in self.model.surroundings:
            changed = self.model.with_parameters({name: value if len(value) > 1 else value[0]})
            self._max_step = min(self._max_step, changed.max_step)

    def set(self, name: str, values: Array, rows: Indices) -> None:
        self._unshare()
        self._p[rows // TILE, self.model.p_slices[name], rows % TILE] = values
        if name == "wind":
            self.air[rows, :GUST] = values

    def use(self, phase: int, rows: Indices) -> None:
        self._unshare()
        self._p[rows // TILE, :, rows % TILE], self.phases[rows] = self._phase_ps[phase], phase

    def contact_forces(self) -> tuple[tuple[str, ...], Array]:
        space, block = self.model.space, family_of(self.model).contact_block
        if not block:
            return (), np.zeros((len(self.x), 0, 3))
        names = tuple(axis.removesuffix(".x") for axis in space.blocks[block].axes[::3])
        return names, self.x[:, space.slices[block]].reshape(len(self.x), -1, 3)

    def command(self, inputs: dict[str, Array]) -> None:
        self.u[:] = inputs["effort"]

    def step(self, rows: Rows, steps: int, phase: int) -> None:
        own = self.air, self.keys, self.u, self.state, self.ticks
        if rows is not ALL:
            own = own[0][rows], own[1][rows], own[2][rows], own[3][rows], own[4][rows]
        max_step = min(self._max_step, self.models[phase].max_step)
        if isinstance(rows, slice):
            tiles = self._p[rows.start // TILE :] if len(self._p) > 1 else self._p
            self.step_tiles(own, tiles.reshape(len(tiles), -1), steps, phase, max_step)
            return
        # These copies get tiles of their own. The last one fills what is left of its tile.
        count = -(-len(rows) // TILE)
        ps = self._parameters_of(rows.take(np.arange(count * TILE), mode="clip"))
        tiles = ps.reshape(count, TILE, ps.shape[1]).transpose(0, 2, 1).copy()
        self.step_tiles(own, tiles.reshape(count, -1), steps, phase, max_step)
        self.air[rows], self.state[rows] = own[0], own[3]

    def step_tiles(
        self, own: Arrays, tiles: Array, steps: int, phase: int, max_step: float
    ) -> None:
        """Move copies on, whose parameters are in `tiles`, in steps of at most `max_step` [s]."""
        _step(
            self.functions[phase], self._layouts, own, self.models[phase].input_limits, tiles,
            self.factor, self.gusts_at, steps, self.dt, max_step, self.method,
        )  # fmt: skip

    def odometries(self, frame: Frame, rows: Indices) -> Array:
        u = np.clip(self.u[rows], *self.model.input_limits)
        return self.model.same_frame(frame).odometries(self.x[rows], u, self._parameters_of(rows))

    def _parameters_of(self, rows: Indices) -> Array:
        tiles = np.minimum(rows // TILE, len(self._p) - 1)
        return np.ascontiguousarray(self._p[tiles, :, rows % TILE])

    def _unshare(self) -> None:
        if len(self._p) * TILE < len(self.x):
            self._p = np.repeat(self._p, -(-len(self.x) // TILE), axis=0)
