"""A cost's derivatives by parameters, as the user names them.

Each is nudged through `with_parameters`, so whatever the model derives from it follows.
"""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.settings import show
from robot_dynamics.core.signals import Array
from robot_dynamics.models.discrete import PERTURBATION
from robot_dynamics.models.user.classes import LINEAR
from robot_dynamics.multibody import layout as at

if TYPE_CHECKING:
    from robot_dynamics.models.model import Model

Entry = tuple[str, str]  # A parameter, and an index, joint or link in it; "" if it is one number.

# A value near zero may be small by nature, or only by chance. So its nudge starts in proportion to
# it, and then to each of these sizes in turn, until the effect stands clear of rounding.
_SIZES = (1e-8, 1e-6, 1e-4, 1e-2, 1.0)
_VISIBLE, _CLEAR = 1e3, 1e6  # An effect over the bound on its rounding.
# Multiples of the nudge, and their weights in the slope. The last two serve at a bound.
_STENCILS = ({1: 0.5, -1: -0.5}, {1: 2.0, 2: -0.5}, {-1: -2.0, -2: 0.5})
_BY_LINK = ("payload", "link_mass", "link_length")
_BY_JOINT = {"joint_damping": at.DAMPING, "rotor_inertia": at.ROTOR}


class Sensitivity:
    """`names` are parameters, or single entries such as damping.0 and payload.tool."""

    def __init__(self, model: Model, names: str | Iterable[str], dt: float, method: str) -> None:
        if not isinstance(names, Iterable):
            raise InputError(f"parameters is {show(names)}; pass a list of names.")
        self._model, self._dt, self._method = model, dt, method
        self._values = _values(model)
        self._nudged: dict[tuple[Entry, float], Model | None] = {}
        with within("parameters"):
            listed = [names] if isinstance(names, str) else names
            self._asked = {str(name): self._entries(str(name)) for name in listed}
        self.entries = list(dict.fromkeys(e for found in self._asked.values() for e in found))

    def slopes(self, xs: Array, us: Array, costates: Array) -> Array:
        """Return dJ/dθ of each entry, from the costate after each step."""
        sizes = self._model.space.minus(xs[1:], self._model.space.origin())
        rounding = 1e-15 * float((np.abs(costates) * (np.abs(sizes) + 1e-2)).sum())
        return np.array([self._slope(e, xs, us, costates, rounding) for e in self.entries])

    def by_name(self, slopes: Array) -> dict[str, Any]:
        """Arrange slopes, shape (..., entries), as the parameters that were asked for."""
        of = dict(zip(self.entries, np.moveaxis(slopes, -1, 0), strict=True))
        found: dict[str, Any] = {}
        for name, entries in self._asked.items():
            if name not in self._values or "" in self._values[name]:
                found[name] = of[entries[0]]
            elif self._by_link(name):
                found[name] = {entry[1]: of[entry] for entry in entries}
            else:
                found[name] = np.stack([of[entry] for entry in entries], axis=-1)
        return found

    def _by_link(self, name: str) -> bool:
        return self._model.jointed and name in _BY_LINK

    def _entries(self, text: str) -> list[Entry]:
        name, dot, key = text.partition(".")
        if name not in self._values:
            known = name in self._model.Parameters.model_fields
            problem = "a rollout has no gradient in" if known else "unknown parameter"
            raise InputError(f"{problem} '{name}'. {choices(name, self._values)}")
        keys = [key for key in self._values[name] if key]
        if dot and key not in keys:
            raise InputError(f"{name} has no entry '{key}'. {choices(key, keys)}")
        if dot or not self._by_link(name):
            return [(name, each) for each in ([key] if dot else self._values[name])]
        if not (given := getattr(self._model.parameters, name)):
            raise InputError(f"no link has a payload. Name one, as in 'payload.{keys[-1]}'.")
        return [(name, link) for link in given]

    def _slope(self, entry: Entry, xs: Array, us: Array, costates: Array, rounding: float) -> float:
        own, slope, doubt = abs(self._values[entry[0]][entry[1]]), None, np.inf
        for size in [own] * (own > 0) + [size for size in _SIZES if size > own]:
            nudge = PERTURBATION * size
            allowed = (s for s in _STENCILS if all(self._near(entry, k * nudge) for k in s))
            if not (stencil := next(allowed, None)):
                continue
            effects = np.sum(
                [w * self._effects(entry, k * nudge, xs, us, costates) for k, w in stencil.items()],
                axis=0,
            )
            found, strength = float(effects.sum()) / nudge, np.abs(effects).sum()
            if slope is not None and abs(found - slope) > doubt:  # This nudge is too large.
                break
            slope, doubt = found, rounding / nudge if strength > _VISIBLE * rounding else np.inf
            if strength >= _CLEAR * rounding:
                break
        if slope is None:
            problem = (
                "the model allows no value near this one, so it has no gradient. Leave it out."
            )
            raise InputError(problem, "parameters", *filter(None, entry))
        return slope

    def _effects(self, entry: Entry, nudge: float, xs: Array, us: Array, costates: Array) -> Array:
        """Return what a nudge does to J through each step by itself."""
        other = self._near(entry, nudge)
        assert other
        if self._method == "zoh" and LINEAR not in other.classes:
            problem = "at other values the model is not linear, so zoh has no gradient. Use rk4."
            raise InputError(problem, "parameters", *filter(None, entry))
        ends = other.step(xs[:-1], us, self._dt, self._method)
        return np.asarray((costates * other.space.minus(ends, xs[1:])).sum(axis=1))

    def _near(self, entry: Entry, nudge: float) -> Model | None:
        """Return the model with one entry nudged, if it accepts that value."""
        if (entry, nudge) not in self._nudged:
            name, key = entry
            moved = self._values[name] | {key: self._values[name][key] + nudge}
            value = moved if self._by_link(name) else list(moved.values()) if key else moved[key]
            try:
                self._nudged[entry, nudge] = self._model.with_parameters({name: value})
            except InputError:
                self._nudged[entry, nudge] = None
        return self._nudged[entry, nudge]


def _values(model: Any) -> dict[str, dict[str, float]]:
    """Return the entries of each parameter that the model's equations read."""
    if model.jointed:  # Its p is the whole tree, with much that only the plant reads.
        given, tree = model.parameters, model.tree
        found = {name: value for name, value in given if name in _BY_LINK and value}
        # A link's name wins over a pattern, so a zero must not stand for a link that one loads.
        links = tree.description.links
        bare = (link for link in links if not any(fnmatchcase(link, k) for k in given.payload))
        found["payload"] = dict.fromkeys(bare, 0.0) | given.payload
        found["gravity"] = {"": given.gravity}
        for name, column in _BY_JOINT.items() if tree.joints else ():
            values = tree.of_joints[:, column].tolist()
            found[name] = dict(zip(tree.joint_names, values, strict=True))
        return found
    found = {}
    for name, where in model.p_slices.items():
        if name in model.Parameters.model_fields:
            values = model.p[where].tolist()
            one = isinstance(getattr(model.parameters, name), float)
            found[name] = {"" if one else str(i): value for i, value in enumerate(values)}
    return found
