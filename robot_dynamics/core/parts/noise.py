"""Random numbers as a function of (seed, source, index), so that no source disturbs another."""

from __future__ import annotations

import zlib

import numpy as np

from robot_dynamics.core.signals import Array

CHUNK = 1024


class Noise:
    """An endless table of independent standard normal numbers, `width` to a row.

    The tables of several sources lie side by side.
    """

    def __init__(self, seed: int, source: str | tuple[str, ...], width: int) -> None:
        sources = (source,) if isinstance(source, str) else source
        self._keys = [(seed, zlib.crc32(name.encode())) for name in sources]
        self._width = width
        self._number = -1
        self._chunk = np.empty((0, width))

    def chunk(self, number: int) -> Array:
        """Return the CHUNK rows from `number * CHUNK` on."""
        if number != self._number:
            generators = [np.random.default_rng((*key, number)) for key in self._keys]
            tables = [generator.standard_normal((CHUNK, self._width)) for generator in generators]
            self._number, self._chunk = number, np.hstack(tables)
        return self._chunk

    def row(self, index: int) -> Array:
        """Return one row."""
        return self.chunk(index // CHUNK)[index % CHUNK]
