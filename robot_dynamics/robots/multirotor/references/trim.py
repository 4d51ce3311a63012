"""The states and inputs with which any free body follows a path, found from its own equations."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.rotations import multiply, quat, unrotate
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.jit import Array
from robot_dynamics.models import discrete
from robot_dynamics.models.free_body import BODY_SIZE, D_VELOCITY, ORIENTATION, SPIN, VELOCITY
from robot_dynamics.models.model import Model
from robot_dynamics.planning.spatial.paths import YAW

_HOVER_STEPS, _PATH_STEPS = 12, 3  # of Newton's method
_D_BODY = BODY_SIZE - 1  # The body's tangent coordinates.


class FlightTrim:
    """A hover, and Newton's step about it from an error in the accelerations.

    The unknowns are the inputs, and the states beyond the body's that settle by themselves, as a
    rotor's speed does. An input that is typically at a limit, as an idle pusher's is, stays there.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._x, self._u = model.typical_state()[None], model.typical_input()[None]
        low, high = model.input_limits
        self._sizes = model.input_sizes * ((self._u[0] > low) & (self._u[0] < high))
        for _ in range(_HOVER_STEPS):
            self._linearise()
            self._improve(self._x, self._u, model.p, np.zeros((1, 3)))

    def along(self, values: Array, x: Array, p: Array) -> tuple[Array, Array]:
        """Return a state and an input for each value of a path, shape (n, 5, 4).

        A body that cannot push itself sideways tilts its z axis along acceleration plus gravity,
        and turns as the jerk says. States that do not settle stay as they are in x.
        """
        xs, us = np.tile(x, (len(values), 1)), np.tile(self._u, (len(values), 1))
        xs[:, self._settling] = self._x[0, self._settling]
        xs[:, :ORIENTATION], xs[:, VELOCITY:SPIN] = values[:, 0, :3], values[:, 1, :3]
        half, zero = 0.5 * values[:, 0, YAW], np.zeros(len(values))
        q_WB = quat(np.array((zero, zero, np.sin(half), np.cos(half))), 0)
        w_B = zero, zero, values[:, 1, YAW]
        if self._tilts:
            lift = values[:, 2, :3] + (0.0, 0.0, self._model.parameters.gravity)
            size = np.maximum(np.linalg.norm(lift, axis=1), 1e-6)
            tilt = np.array((-lift[:, 1], lift[:, 0], zero, size + lift[:, 2] + 1e-12))
            q_WB = multiply(quat(tilt / np.linalg.norm(tilt, axis=0), 0), q_WB)
            jerk_B = unrotate(q_WB, vec(values[:, 3].T, 0))
            w_B = -jerk_B[1] / size, jerk_B[0] / size, w_B[2]
        xs[:, ORIENTATION:VELOCITY], xs[:, SPIN:BODY_SIZE] = np.transpose(q_WB), np.transpose(w_B)
        for _ in range(_PATH_STEPS):
            self._improve(xs, us, p, values[:, 2, :3])
        return xs, us

    def _linearise(self) -> None:
        """Set the gains from the errors to the changes of the settling states and of the inputs."""
        A, B = (matrix[0] for matrix in self._model.jacobians(self._x, self._u))
        own = _D_BODY + np.flatnonzero(A.diagonal()[_D_BODY:] < -1e-6)
        self._settling, body = own + 1, slice(D_VELOCITY, _D_BODY)
        settle = -np.linalg.pinv(A[np.ix_(own, own)])  # From their rates to their steady state.
        effect = (B[body] + A[body, own] @ settle @ B[own]) * self._sizes
        inverse = np.linalg.pinv(effect, 1e-6)
        self._tilts = (effect @ inverse).diagonal()[:2].min() < 0.99
        self._to_inputs = (
            -self._sizes[:, None] * inverse @ np.hstack((np.eye(6), A[body, own] @ settle))
        )
        self._to_states = settle @ (B[own] @ self._to_inputs + np.eye(len(own), 6 + len(own), 6))

    def _improve(self, xs: Array, us: Array, p: Array, accelerations: Array) -> None:
        """Take one step towards these accelerations [m/s²], with no angular one."""
        rates = np.empty_like(xs)
        discrete.derivatives(self._model.functions, xs, us, p, rates)
        missed = rates[:, VELOCITY:SPIN] - accelerations
        missed_B = unrotate(quat(xs.T, ORIENTATION), vec(missed.T, 0))
        errors = np.column_stack((*missed_B, rates[:, SPIN:BODY_SIZE], rates[:, self._settling]))
        xs[:, self._settling] += errors @ self._to_states.T
        np.clip(us + errors @ self._to_inputs.T, *self._model.input_limits, out=us)
