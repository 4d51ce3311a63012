"""Equations with named parameters: checking them, changing them, and gradients in them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import Settings, plain, unit_of, validate
from robot_dynamics.models.dynamics import ZOH, Dynamics
from robot_dynamics.models.gradients import adjoint
from robot_dynamics.models.gradients.parameters import Differentiable, Sensitivity

P = TypeVar("P", bound="Parametric")


class Parametric(Dynamics):
    """Dynamics whose constructor takes its `Parameters` by name, and keeps them in `parameters`."""

    Parameters: ClassVar[type[Settings]]
    parameters: Any
    """The model's parameters as attributes, such as `model.parameters.mass`."""

    @classmethod
    def check(cls, given: Mapping[str, Any]) -> Any:
        """Validate parameters given by name."""
        return validate(cls.Parameters, plain(given))

    @classmethod
    def completed(
        cls,
        given: Mapping[str, Any],
        presets: Mapping[str, Mapping[str, Any]],
        typical: str,
        scaling: Mapping[str, float],
    ) -> Any:
        """Validate parameters, and fill in from their `preset` those that were left out.

        Without a preset the `typical` one is used. It is resized to the given mass, if `scaling`
        gives the power of length with which each of its values grows.
        """
        values = cls.check(given)
        defaults = dict(presets[values.preset or typical])
        if scaling and values.preset is None and values.mass is not None:
            length = (values.mass / defaults["mass"]) ** (1 / 3)
            defaults = {k: np.multiply(v, length ** scaling[k]) for k, v in defaults.items()}
        return cls.check(defaults | values.model_dump(exclude_unset=True))

    def with_parameters(self: P, changes: Mapping[str, Any]) -> P:
        """Return the same model with some parameters changed and all others as they are here."""
        kept = self.parameters.model_dump()
        if changes.get("preset"):  # It replaces all that a preset fills in.
            kept = {
                k: v for k, v in kept.items() if self.Parameters.model_fields[k].default is not None
            }
        changed = self.rebuilt(kept | dict(changes))
        if (changed.space.names, changed.inputs.names) != (self.space.names, self.inputs.names):
            what = "inputs" if changed.space.names == self.space.names else "states"
            raise InputError(f"this would change the model's {what}. Set it under 'model' instead.")
        return changed

    def rebuilt(self: P, given: Mapping[str, Any]) -> P:
        """Return a new model of this class, with these parameters."""
        build: Callable[..., P] = type(self)
        return build(**given)

    def gradient(
        self,
        x0: ArrayLike,
        us: ArrayLike,
        dt: float,
        cost: Callable[[Array, Array], Any],
        method: str | None = None,
        parameters: str | Iterable[str] = (),
    ) -> adjoint.Gradient:
        """Return the cost of a `rollout`, and its gradients in `us`, `x0` and `parameters`.

        `cost(xs, us)` gets the whole rollout, and returns one of these:

        - an array with one row for each step, whose entries are summed;
        - one number, for which the time grows with the square of the number of steps;
        - `(cost, by_xs, by_us)`, which gives the cost's own derivatives.

        The result has the attributes `cost`, `xs`, `inputs`, `x0` and `parameters`. The gradient in
        `x0` is in tangent coordinates: a rotation has three entries, about the body's own axes.
        """
        if "hybrid" in self.classes:
            raise InputError(
                f"{type(self).__name__} switches contacts, so its rollout has no gradient. For a"
                " robot that touches nothing, use the model 'urdf' with floating=True."
            )
        starts, inputs, batched = self._batch(x0, us, sequence=True)
        # By name, so that a model with a perturbed parameter cannot choose another default.
        name = "zoh" if self._check_step(dt, method)[1] == ZOH else method or "rk4"
        xs = self.rollout(starts, inputs, dt, name)
        sensitivity = Sensitivity(self, self.differentiable(), parameters, dt, name)
        return adjoint.gradient(xs, inputs, cost, sensitivity, batched)

    def differentiable(self) -> Differentiable:
        """Return the parameters in which a rollout has a gradient: those that p holds."""
        found = {}
        for name in (name for name in self.p_slices if name in self.Parameters.model_fields):
            values = self.p[self.p_slices[name]].tolist()
            one = isinstance(getattr(self.parameters, name), float)
            found[name] = {"" if one else str(i): value for i, value in enumerate(values)}
        return Differentiable(found, self.parameters, self.with_parameters)

    def parameter_blocks(self) -> dict[str, Block]:
        """Return the parameters that the equations read, and so that a filter can estimate."""
        fields, blocks = self.Parameters.model_fields, {}
        for name, where in self.p_slices.items():
            if name in fields and name not in self.space.blocks:
                size = where.stop - where.start
                axes = ("",) if size == 1 else tuple(map(str, range(size)))
                blocks[name] = Block(name, unit_of(fields[name]), axes)
        return blocks
