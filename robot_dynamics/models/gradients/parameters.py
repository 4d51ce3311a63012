"""A cost's derivatives by parameters, as the user names them.

Each is perturbed by building the model anew, so whatever the model derives from it follows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.settings import Settings, show
from robot_dynamics.core.signals import Array
from robot_dynamics.models.discrete import PERTURBATION
from robot_dynamics.models.dynamics import Dynamics
from robot_dynamics.models.user.classes import LINEAR

Entry = tuple[str, str]  # A parameter, and an index, joint or link in it; "" if it is one number.

# A value near zero may be small by nature, or only by chance. So its step starts in proportion to
# it, and then to each of these sizes in turn, until the effect stands clear of rounding.
_SIZES = (1e-8, 1e-6, 1e-4, 1e-2, 1.0)
_VISIBLE, _CLEAR = 1e3, 1e6  # An effect over the bound on its rounding.
_MARGIN = 10.0  # on that bound, which counts only the rounding of a step's result
# Multiples of the step, and their weights in the slope. The last two serve at a bound.
_STENCILS = ({1: 0.5, -1: -0.5}, {1: 2.0, 2: -0.5}, {-1: -2.0, -2: 0.5})


@dataclass(frozen=True)
class Differentiable:
    """The parameters that a model's equations read, and how to change them."""

    values: dict[str, dict[str, float]]  # The entries of each.
    given: Settings  # All the model's parameters.
    changed: Callable[[Mapping[str, Any]], Dynamics]  # The model with other values.
    by_link: tuple[str, ...] = ()  # Those that are a dict by link.


class Sensitivity:
    """Differences steps in the parameters `names`, or in entries such as damping.0."""

    def __init__(
        self,
        model: Dynamics,
        parameters: Differentiable,
        names: str | Iterable[str],
        dt: float,
        method: str,
    ) -> None:
        if not isinstance(names, Iterable):
            raise InputError(f"parameters is {show(names)}; pass a list of names.")
        self.model, self.dt, self.method = model, dt, method
        self._parameters, self._values = parameters, parameters.values
        self._perturbed: dict[tuple[Entry, float], Dynamics | None] = {}
        with within("parameters"):
            listed = [names] if isinstance(names, str) else names
            self._asked = {str(name): self._entries(str(name)) for name in listed}
        self.entries = list(dict.fromkeys(e for found in self._asked.values() for e in found))

    def slopes(self, xs: Array, us: Array, costates: Array) -> Array:
        """Return dJ/dθ of each entry, from the costate after each step."""
        sizes = self.model.space.minus(xs[1:], self.model.space.origin())
        rounding = 1e-15 * float((np.abs(costates) * (np.abs(sizes) + 1e-2)).sum())
        return np.array([self._slope(e, xs, us, costates, rounding) for e in self.entries])

    def by_name(self, slopes: Array) -> dict[str, Any]:
        """Arrange slopes, shape (..., entries), as the parameters that were asked for."""
        of = dict(zip(self.entries, np.moveaxis(slopes, -1, 0), strict=True))
        found: dict[str, Any] = {}
        for name, entries in self._asked.items():
            if name not in self._values or "" in self._values[name]:
                found[name] = of[entries[0]]
            elif name in self._parameters.by_link:
                found[name] = {entry[1]: of[entry] for entry in entries}
            else:
                found[name] = np.stack([of[entry] for entry in entries], axis=-1)
        return found

    def _entries(self, text: str) -> list[Entry]:
        name, dot, key = text.partition(".")
        if name not in self._values:
            known = name in type(self._parameters.given).model_fields
            problem = "a rollout has no gradient in" if known else "unknown parameter"
            raise InputError(f"{problem} '{name}'. {choices(name, self._values)}")
        keys = [key for key in self._values[name] if key]
        if dot and key not in keys:
            raise InputError(f"{name} has no entry '{key}'. {choices(key, keys)}")
        if dot or name not in self._parameters.by_link:
            return [(name, each) for each in ([key] if dot else self._values[name])]
        if not (given := getattr(self._parameters.given, name)):
            raise InputError(f"no link has a payload. Name one, as in 'payload.{keys[-1]}'.")
        return [(name, link) for link in given]

    def _slope(self, entry: Entry, xs: Array, us: Array, costates: Array, rounding: float) -> float:
        own, slope, error = abs(self._values[entry[0]][entry[1]]), None, np.inf
        for size in [own] * (own > 0) + [size for size in _SIZES if size > own]:
            step = PERTURBATION * size
            allowed = (
                s for s in _STENCILS if all(self._perturbed_model(entry, k * step) for k in s)
            )
            if not (stencil := next(allowed, None)):
                continue
            effects = np.sum(
                [w * self._effects(entry, k * step, xs, us, costates) for k, w in stencil.items()],
                axis=0,
            )
            found, strength = float(effects.sum()) / step, np.abs(effects).sum()
            if slope is not None and abs(found - slope) > error:  # This perturbation is too large.
                break
            slope = found
            error = _MARGIN * rounding / step if strength > _VISIBLE * rounding else np.inf
            if strength >= _CLEAR * rounding:
                break
        if slope is None:
            problem = (
                "the model allows no value near this one, so it has no gradient. Leave it out."
            )
            raise InputError(problem, "parameters", *filter(None, entry))
        return slope

    def _effects(self, entry: Entry, step: float, xs: Array, us: Array, costates: Array) -> Array:
        """Return what a perturbation does to J through each time step by itself."""
        other = self._perturbed_model(entry, step)
        assert other
        if self.method == "zoh" and LINEAR not in other.classes:
            problem = "at other values the model is not linear, so zoh has no gradient. Use rk4."
            raise InputError(problem, "parameters", *filter(None, entry))
        ends = other.step(xs[:-1], us, self.dt, self.method)
        return np.asarray((costates * other.space.minus(ends, xs[1:])).sum(axis=1))

    def _perturbed_model(self, entry: Entry, step: float) -> Dynamics | None:
        """Return the model with one entry perturbed, if it accepts that value."""
        if (entry, step) not in self._perturbed:
            name, key = entry
            moved = self._values[name] | {key: self._values[name][key] + step}
            by_link = name in self._parameters.by_link
            value = moved if by_link else list(moved.values()) if key else moved[key]
            try:
                self._perturbed[entry, step] = self._parameters.changed({name: value})
            except InputError:
                self._perturbed[entry, step] = None
        return self._perturbed[entry, step]
