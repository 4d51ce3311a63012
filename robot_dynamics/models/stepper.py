"""Stepping a model that is only equations."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.models import discrete
from robot_dynamics.models.dynamics import Dynamics
from robot_dynamics.world.stepper import CONSTRAINT, MAX_STEP, METHOD, Stepper, steps_by


class EquationStepper(Stepper):
    """Steps by RK4, in steps of at most `max_step` [s]."""

    steps = steps_by(discrete.advance)

    def __init__(
        self, model: Dynamics, surroundings: Collection[str], dt: float, max_step: float
    ) -> None:
        slices = {name: model.p_slices[name] for name in surroundings}
        super().__init__(model.p.copy(), slices, dt)
        self._model, self.options[[MAX_STEP, METHOD]] = model, (max_step, discrete.RK4)

    def compile(self) -> tuple[Indices, Array]:
        functions = self._model.functions
        self.options[CONSTRAINT] = functions[discrete.CONSTRAINT]
        return functions, np.empty((discrete.WORK_ROWS, self._model.nx))
