"""What a controller reads of its reference."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robot_dynamics.core.errors import RunError
from robot_dynamics.core.jit import Array
from robot_dynamics.core.named import Named
from robot_dynamics.core.settings import show
from robot_dynamics.models.free_body import BODY_SIZE
from robot_dynamics.models.model import Model
from robot_dynamics.references.reference import Reference

_FURTHEST = 1000.0  # [s] ahead
_STEP, _MAX_STEPS = 0.1, 100  # [s] by which a reference that integrates is taken to a later time
_SAME_TIME = 1e-9  # [s]


class Wanted(Named):
    """What the reference wants, by name, as in `wanted["position"]`.

    The names are the model's state blocks. A flight path adds `acceleration` and `heading`, a
    motion of joints adds `joint_acceleration`, and a walking robot's reference adds `heading`.
    A value that the reference leaves open is NaN. For several times, each array has a row for each.
    """

    x: Array
    """The wanted state, with the same layout as the x that `command` gets."""
    u: Array
    """The feedforward input with which the nominal model follows the reference, shape (nu,)."""

    def __init__(self, x: Array, u: Array, blocks: dict[str, Array]) -> None:
        super().__init__(blocks)
        self.x, self.u = x, u

    def __repr__(self) -> str:
        return f"Wanted({dict(self)}, u={self.u})"


def read(
    reference: Reference, model: Model, now: float, x: Array, p: Array, given: Any, size: int
) -> Wanted:
    """Return what is wanted at the `given` times of a robot that is in the whole state x `now`.

    A reference moves its own clock to the time that it is asked for, so each query starts at `now`.
    """
    ahead = _ahead(given, now)
    spacing = ahead[-1] / max(len(ahead) - 1, 1)
    if spacing <= _STEP and np.abs(ahead - spacing * np.arange(len(ahead))).max() < _SAME_TIME:
        found = reference.foresee(now, x, p, spacing, len(ahead) - 1)
    else:
        counts = (min(math.ceil(span / _STEP), _MAX_STEPS) for span in ahead)
        pairs = zip(ahead.tolist(), counts, strict=True)
        each = [reference.foresee(now, x, p, span / max(n, 1), n) for span, n in pairs]
        found = {name: np.array([rows[name][-1] for rows in each]) for name in each[0]}
    found = found if np.ndim(given) else {name: rows[0] for name, rows in found.items()}
    xs, us = found.pop("x"), found.pop("u")
    blocks = model.space.split(xs) | found
    if size < model.nx:
        first = model.joints.positions.start or 0
        xs = np.concatenate((xs[..., :BODY_SIZE], xs[..., first : first + size - BODY_SIZE]), -1)
    return Wanted(xs.copy(), us, blocks)


def _ahead(given: Any, now: float) -> Array:
    try:
        ahead = np.array(given, dtype=np.float64, ndmin=1) - now
    except (TypeError, ValueError):
        ahead = np.empty(0)
    if ahead.ndim > 1 or not (
        len(ahead) and -_SAME_TIME <= ahead.min() <= ahead.max() <= _FURTHEST
    ):
        raise RunError(
            f"wanted got {show(given)} at t = {now:g} s; pass that time or one up to"
            f" {_FURTHEST:g} s later, or a list of such times"
        )
    return np.maximum(ahead, 0.0)
