"""Random numbers as a function of (seed, source, index), so that no source disturbs another."""

from __future__ import annotations

import zlib

import numpy as np

from robot_dynamics.signals import Array

CHUNK = 1024


class Noise:
    """An endless table of independent standard normal numbers, `width` to a row."""

    def __init__(self, seed: int, source: str, width: int) -> None:
        self._key = (seed, zlib.crc32(source.encode()))
        self._width = width
        self._number = -1
        self._chunk = np.empty((0, width))

    def chunk(self, number: int) -> Array:
        """Return rows `number * CHUNK` and on, shape (CHUNK, width)."""
        if number != self._number:
            generator = np.random.default_rng((*self._key, number))
            self._number, self._chunk = number, generator.standard_normal((CHUNK, self._width))
        return self._chunk

    def row(self, index: int) -> Array:
        """Return one row, shape (width,)."""
        return self.chunk(index // CHUNK)[index % CHUNK]
