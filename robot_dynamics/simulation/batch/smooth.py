"""Copies of a model that is only equations, which are stepped a tile at a time."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.jit import Array, Indices, call, threaded
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.core.noise import Keys
from robot_dynamics.models import discrete
from robot_dynamics.models.frames import Frame
from robot_dynamics.plant.physics import Physics
from robot_dynamics.simulation.batch.copies import Copies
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


@threaded
def _step(
    functions: Indices,
    layouts: Indices,
    copies: tuple[Array, Keys, Array, Array, Indices],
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

    `layouts` has that of one state and that of a tile. `wind` is where p has it if it gusts, or -1.
    """
    airs, keys, us, xs, ticks = copies
    nx, nu = xs.shape[1], us.shape[1]
    work = scratch(0.0, discrete.WORK_ROWS, TILE * max(nx, nu))
    X, U, x = work[4][: TILE * nx], work[5][: TILE * nu], work[6][:nx]
    for tile in range(len(tiles)):
        first, count = TILE * tile, min(TILE, len(xs) - TILE * tile)
        for n in range(first, first + count if wind >= 0 else first):
            update_wind(airs[n], keys[n], ticks[n], steps * dt, work[0])
            write_lane(work[0][:3], n - first, tiles[tile][wind * TILE :])
        pack(xs[first : first + count], X)
        pack(us[first : first + count], U)
        for i in range(nu):
            low, high, row = limits[0, i], limits[1, i], U[i * TILE : (i + 1) * TILE]
            for lane in range(TILE):
                row[lane] = min(max(row[lane], low), high)
        for step in range(steps):
            discrete.advance(functions, layouts[1], X, U, tiles[tile], dt, max_step, method, work)
            if factor.shape[1]:
                for n in range(first, first + count):
                    read_lane(X, n - first, x)
                    add_noise(layouts[0], factor, keys[n], ticks[n] + step, x, work[7:])
                    write_lane(x, n - first, X)
                if functions[discrete.CONSTRAINT]:  # As if no more time had passed.
                    discrete.copy(X, work[3])
                    call(functions[discrete.CONSTRAINT], work[3][: len(X)], U, tiles[tile], X)
        unpack(X, xs[first : first + count])
    release(work)


class SmoothCopies(Copies):
    """Copies of a model's equations. Their parameters lie in tiles, as the step reads them."""

    grain = TILE

    def __init__(self, physics: Physics, count: int, method: int) -> None:
        super().__init__(physics, count, method)
        model, p = self.model, physics.p.copy()
        wind = physics.stepper.slices.get("wind", slice(0))
        p[wind] = self.air[0, : len(p[wind])]
        self._gusts_at = wind.start if self.air[0, GUST_STD] else -1
        self._p = np.tile(p[:, None], (-(-count // TILE), 1, TILE))
        self._functions = tile_functions(model)
        self._layouts = np.array((model.space.layout, tile_layout(model)))
        self._max_step, self._flat = model.max_step, self._p.reshape(len(self._p), len(p) * TILE)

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
        self._p[rows // TILE, self.model.p_slices[name], rows % TILE] = values
        if name == "wind":
            self.air[rows, :GUST] = values

    def command(self, inputs: dict[str, Array]) -> None:
        self.u[:] = inputs["effort"]

    def step(self, rows: slice, steps: int) -> None:
        tiles = self._flat[rows.start // TILE : -(-rows.stop // TILE)]
        own = self.air[rows], self.keys[rows], self.u[rows], self.state[rows], self.ticks[rows]
        _step(
            self._functions, self._layouts, own, self.model.input_limits, tiles, self.factor,
            self._gusts_at, steps, self.dt, self._max_step, self.method,
        )  # fmt: skip

    def odometries(self, frame: Frame, rows: Indices) -> Array:
        model, ps = self.model, np.ascontiguousarray(self._p[rows // TILE, :, rows % TILE])
        return frame.odometries(self.x[rows], np.clip(self.u[rows], *model.input_limits), ps)
