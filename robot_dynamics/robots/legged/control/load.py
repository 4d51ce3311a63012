"""Estimate a payload and a constant torque, from what the commanded forces do not explain."""

from __future__ import annotations

import numpy as np

from robot_dynamics.control.observer import Observer
from robot_dynamics.core.geometry.vectors import clamp, put
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.models.free_body import FORCE, GRAVITY, GROUND, MASS
from robot_dynamics.robots.legged.models.feet import ACTIVE, ground_under
from robot_dynamics.robots.legged.models.quadruped_srb import (
    FOOT,
    FOOT_FORCE,
    SLOPE,
    TIME,
    QuadrupedSrb,
)

# These are in units of the weight, the standing height h and the time √(h / g).
_BANDWIDTH = 0.6
_MAX_FORCE, _MAX_TORQUE = 0.5, 0.15
_MIN_MASS, _MAX_MASS = 0.5, 2.0


@kernel
def _set_down(soles: Array, landings: Array, p: Array, x: Array) -> None:
    for foot in range(4):
        if not landings[foot]:
            put(x, FOOT + 3 * foot, (soles[foot, 0], soles[foot, 1], p[GROUND]))


class LoadObserver:
    """Keeps the estimated mass and torque in `p`, a copy of the nominal parameters.

    A payload is learnt as mass and not as a force, since a robot in flight doesn't feel it.
    """

    def __init__(self, model: QuadrupedSrb, ground: float) -> None:
        self._model = model
        self.p = model.p.copy()
        self.p[GROUND] = ground
        torque = _MAX_TORQUE * model.parameters.standing_height
        most = model.weight * np.array((0.0, 0.0, _MAX_FORCE, torque, torque, 0.0))
        self._bounds = np.array((-most, most))
        self._observer: Observer | None = None
        self._active = False

    def stance(self, t: float, x: Array) -> Array:
        """Return where the feet are, (4, 3) [m], at time t [s] and body state x.

        At first they are taken to be under the hips. From then on they follow the commands.
        """
        if self._observer is None:
            below = self._model.stance(x, self.p[GROUND]).ravel()
            state = np.concatenate((x, below, np.zeros(12), [t]))
            self._observer = Observer(self._model, self.p)
            self._observer.start(t, state, self._model.safe_input())
        return self._observer.x[FOOT:FOOT_FORCE].reshape(4, 3).copy()

    def stand_on(self, plane: Array, x: Array, soles: Array, landings: Array) -> None:
        """Take the ground under the body state x, and where the feet that have landed are."""
        self.p[GROUND], self.p[SLOPE : SLOPE + 2] = ground_under(plane, x), plane[1:]
        if self._observer:
            _set_down(soles, landings, self.p, self._observer.x)

    def sent(self, effective: float, u: Array) -> None:
        """Note a command that takes effect at this time [s]."""
        self._active = bool(u[ACTIVE])
        if self._observer:
            self._observer.sent(effective, u)

    def update(self, t: float, x: Array, delay: float) -> Array:
        """Update from the body state x at time t [s], and return the state `delay` [s] later."""
        if self._observer is None:
            return x
        p, mass = self.p, self._model.parameters.mass
        bandwidth = _BANDWIDTH / self._model.time_unit if self._active else 0.0
        self._observer.update(t, x, bandwidth, self._bounds)
        self._observer.x[TIME] = t  # It skips the middle of a long gap.
        p[MASS] = clamp(p[MASS] - p[FORCE + 2] / p[GRAVITY], _MIN_MASS * mass, _MAX_MASS * mass)
        p[FORCE + 2] = 0.0
        self._observer.predict(t + delay)
        return self._observer.ahead[: len(x)].copy()
