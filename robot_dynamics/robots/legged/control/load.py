"""Estimate a payload and a constant torque, from what the commanded forces do not explain."""

from __future__ import annotations

import numpy as np

from robot_dynamics.control.observer import Observer
from robot_dynamics.core.geometry.vectors import clamp, put
from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.models.free_body import FORCE, GRAVITY, GROUND, MASS
from robot_dynamics.robots.legged.control.footing import Footing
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


class LoadObserver(Record):
    """Keeps the estimated mass and torque in `p`, a copy of the nominal parameters.

    A payload is learnt as mass and not as a force, since a robot in flight doesn't feel it.
    """

    p: Array
    _observer: Observer
    _bounds: Matrix
    _started: bool
    _active: bool
    _mass: float
    _bandwidth: float

    def __init__(self, model: QuadrupedSrb, ground: float) -> None:
        self._model = model
        self.p = model.p.copy()
        self.p[GROUND] = ground
        torque = _MAX_TORQUE * model.parameters.standing_height
        most = model.weight * np.array((0.0, 0.0, _MAX_FORCE, torque, torque, 0.0))
        self._bounds = np.array((-most, most))
        self._mass, self._bandwidth = model.parameters.mass, _BANDWIDTH / model.time_unit
        self._observer = Observer(model, self.p)

    def stance(self, t: float, x: Array) -> Array:
        """Return where the feet are, (4, 3) [m], at time t [s] and body state x.

        At first they are taken to be under the hips. From then on they follow the commands.
        """
        if not self._started:
            below = self._model.stance(x, self.p[GROUND]).ravel()
            state = np.concatenate((x, below, np.zeros(12), [t]))
            self._observer.start(t, state, self._model.safe_input())
            self._started = True
        return self._observer.x[FOOT:FOOT_FORCE].reshape(4, 3).copy()

    @method
    def stand_on(self, footing: Footing, x: Array, landings: Array) -> None:
        """Take the ground under the body state x, and where the feet that have landed are."""
        p, state, plane, soles = self.p, self._observer.x, footing.plane, footing.soles
        p[GROUND], p[SLOPE], p[SLOPE + 1] = ground_under(plane, x), plane[1], plane[2]
        for foot in range(len(soles)):
            if landings[foot] == 0.0:
                put(state, FOOT + 3 * foot, (soles[foot, 0], soles[foot, 1], p[GROUND]))

    @method
    def sent(self, effective: float, u: Array) -> None:
        """Note a command that takes effect at this time [s]."""
        self._active = u[ACTIVE] != 0.0
        if self._started:
            self._observer.sent(effective, u)

    @method
    def update(self, t: float, x: Array, delay: float) -> None:
        """Update from the body state x at time t [s], and move x on by `delay` [s]."""
        if not self._started:
            return
        p, mass, observer = self.p, self._mass, self._observer
        observer.update(t, x, self._bandwidth if self._active else 0.0, self._bounds)
        observer.x[TIME] = t  # It skips the middle of a long gap.
        p[MASS] = clamp(p[MASS] - p[FORCE + 2] / p[GRAVITY], _MIN_MASS * mass, _MAX_MASS * mass)
        p[FORCE + 2] = 0.0
        observer.predict(t + delay)
        for i in range(len(x)):
            x[i] = observer.ahead[i]
