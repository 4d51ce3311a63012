"""The parameters that a fit may change, as one vector."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.settings import unit_of
from robot_dynamics.core.signals import Array
from robot_dynamics.models.model import Model

DELAY = "command_delay"
_DIFFERENCE_STEPS = (1e-6, -1e-6, 2e-3)  # The last leaves a zero that has no valid neighbours.
_DELAY_STEPS = (1e-2, -1e-2)  # A much smaller change would count as the same time.
_DELAY_SIZE = 0.02  # [s]
_MAX_STIFFNESS = 50.0  # A model whose steps must be this many times shorter is rejected.


def fittable(model: Model) -> dict[str, Any]:
    """Return the value of each parameter that is a real number, or a list of them."""
    return {
        name: value
        for name, value in model.parameters.model_dump(exclude={"process_noise"}).items()
        if np.size(value) and all(isinstance(item, float) for item in np.ravel(value).tolist())
    }


class Unknowns:
    """The fitted parameters. `names` are whole parameters, or single entries such as drag.0."""

    def __init__(self, model: Model, names: Sequence[str]) -> None:
        self.nominal, self._known = model, fittable(model)
        entries = {
            f"{name}.{i}" if np.ndim(value) else name: (name, i)
            for name, value in self._known.items()
            for i in range(np.size(value))
        }
        if not names:
            raise InputError(f"name what to fit, as in --fit NAME,NAME. {choices('', self._known)}")
        chosen: dict[str, tuple[str, int]] = {}
        for name in names:
            if not (found := {k: v for k, v in entries.items() if name in (k, v[0])}):
                raise InputError(f"cannot fit '{name}'. {choices(name, self._known)}")
            chosen |= found
        self.names, self._places = list(chosen), list(chosen.values())
        self.units = [unit_of(model.Parameters.model_fields[name]) for name, _ in self._places]
        self.start = np.array([np.ravel(self._known[name])[i] for name, i in self._places])
        usual = [_DELAY_SIZE if name == DELAY else 1.0 for name in self.names]
        self._sizes = np.where(self.start == 0.0, usual, np.abs(self.start))

    def sizes(self, values: Array) -> Array:
        """Return each one's order of magnitude."""
        return np.maximum(self._sizes, np.abs(values))

    def changes(self, values: Array) -> dict[str, Any]:
        """Return the values by parameter, as a scenario holds them."""
        found = {name: np.array(self._known[name]) for name, _ in self._places}
        for (name, i), value in zip(self._places, values, strict=True):
            found[name].flat[i] = value
        return {name: value.tolist() for name, value in found.items()}

    def model(self, values: Array) -> Model | None:
        """Return the model with these values, if there is one."""
        try:
            model = self.nominal.with_parameters(self.changes(values))
        except (InputError, ArithmeticError):
            return None
        return model if model.max_step * _MAX_STIFFNESS > self.nominal.max_step else None

    def perturbed(self, values: Array, index: int) -> tuple[Model, float]:
        """Return a model for a finite difference, and the change of that entry over its size."""
        change = self.sizes(values) * (np.arange(len(values)) == index)
        for share in _DELAY_STEPS if self.names[index] == DELAY else _DIFFERENCE_STEPS:
            if model := self.model(values + share * change):
                return model, share
        raise InputError(f"cannot fit '{self.names[index]}': the model allows no nearby value.")

    def toward(self, values: Array, target: Array) -> Array:
        """Return the target, with each entry stopped where the model's own checks would refuse."""
        if self.valid(target):
            return target
        reached = values.copy()
        for i, refused in enumerate(target):
            trial = reached.copy()
            trial[i] = refused
            for _ in range(40):
                if self.valid(trial):
                    reached[i] = trial[i]
                else:
                    refused = trial[i]
                trial[i] = 0.5 * (reached[i] + refused)
        return reached

    def valid(self, values: Array) -> bool:
        """Tell whether the model accepts these values."""
        try:
            self.nominal.check(self.nominal.parameters.model_dump() | self.changes(values))
        except InputError:
            return False
        return True
