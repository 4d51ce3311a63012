"""What the commanded ground forces fail to explain: a payload, and a constant torque."""

from __future__ import annotations

import numpy as np

from robot_dynamics.control.observer import Observer
from robot_dynamics.geometry.vectors import clamp
from robot_dynamics.jit import Array
from robot_dynamics.models.free_body import FORCE, GRAVITY, GROUND, MASS
from robot_dynamics.models.quadruped_srb import QuadrupedSrb

# These are in units of the weight, the standing height h and the time √(h / g).
_BANDWIDTH = 0.6
_MAX_FORCE, _MAX_TORQUE = 0.5, 0.15
_LIGHTEST, _HEAVIEST = 0.5, 2.0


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

    def start(self, t: float, x: Array, stance: Array) -> None:
        """Begin at time t [s] from a body state, standing on these feet, (4, 3) [m]."""
        state = np.concatenate((x, stance.ravel(), np.zeros(12), [t]))
        self._observer = Observer(self._model, t, state, self._model.safe_input(), self.p)

    def stop(self) -> None:
        """Stop learning, but keep what was learnt."""
        self._observer = None

    def sent(self, effective: float, u: Array) -> None:
        """Note a command that takes effect at this time [s]."""
        if self._observer:
            self._observer.sent(effective, u)

    def update(self, t: float, x: Array, delay: float) -> Array:
        """Learn from the body state x at time t [s], and return the state `delay` [s] later."""
        if self._observer is None:
            return x
        p, mass = self.p, self._model.parameters.mass
        self._observer.update(t, x, _BANDWIDTH / self._model.time_unit, self._bounds)
        p[MASS] = clamp(p[MASS] - p[FORCE + 2] / p[GRAVITY], _LIGHTEST * mass, _HEAVIEST * mass)
        p[FORCE + 2] = 0.0
        return self._observer.predict(t + delay)[: len(x)]
