"""The base class of a user's free body."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from robot_dynamics.actuators.actuator import Mount
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.space import Block, StateSpace
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import REQUIRED, Settings, setting, validate
from robot_dynamics.models import free_body
from robot_dynamics.models.actuated.kernels import Kernel
from robot_dynamics.models.actuated.model import ActuatedModel, ActuatedParameters
from robot_dynamics.models.dynamics import packed
from robot_dynamics.models.free_body import BODY_BLOCKS, BODY_SIZE, SURROUNDINGS, WEIGHTS, Inertia
from robot_dynamics.models.user import declaration

_DEFAULTS = {"mass [kg]": 1.0, "inertia [kg·m²]": (0.01, 0.01, 0.02), "gravity [m/s²]": 9.81}


class _MassProperties(Settings):
    mass: float = setting(REQUIRED, "total mass", "kg", ge=1e-6, le=1e9)
    inertia: Inertia = setting(REQUIRED, "principal moments of inertia about x, y and z", "kg·m²")
    gravity: float = setting(REQUIRED, "acceleration of gravity", "m/s²", ge=0, le=100)


def _derivative(x: Array, u: Array, p: Array, out: Array) -> None:
    free_body.newton_euler(x, p, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), out)
    free_body.rest_on_ground(x, p, out)


class FreeBody(ActuatedModel):
    """A rigid body under gravity and a wrench of your own. To write one, declare it:

        class Hopper(rd.FreeBody):
            inputs = {"thrust [N]": (0, 40)}
            parameters = {"mass [kg]": 2.0, "drag [kg/s]": 0.3}

            def wrench(x, u, p, frame):
                x, y, z = -p.drag * frame.airspeed
                return x, y, z + u[0], 0, 0, 0

    `wrench` is as an actuator's, on the frame at the centre of mass. Its x holds only the `states`
    that the class declares; in the model's state they follow the body's 13. `mass`, `inertia` and
    `gravity` are always parameters.
    """

    classes = ("nonlinear",)
    family = "multirotor"
    sensors = ("odom", "imu")
    free_body = True
    surroundings = SURROUNDINGS
    weights: Mapping[str, Any] = WEIGHTS
    horizon = 0.6
    states: ClassVar[Any] = ()
    inputs: Any = ()
    wrench: ClassVar[Any] = None

    def __init_subclass__(cls) -> None:
        if "f" in vars(cls):
            raise InputError(f"{cls.__name__} is a FreeBody, so it has no f. Write wrench instead.")
        declared = getattr(cls, "parameters", {})
        cls.parameters = _DEFAULTS | dict(declared) if isinstance(declared, Mapping) else declared
        cls.Parameters = declaration.schema(cls, ActuatedParameters, reserved=SURROUNDINGS)

    def __init__(self, **given: Any) -> None:
        kind: Any = type(self)
        self.parameters = self.check(given)
        own = self.parameters.model_dump(exclude=set(ActuatedParameters.model_fields))
        body = validate(_MassProperties, {key: own[key] for key in _MassProperties.model_fields})
        states, inputs = (declaration.blocks(kind, key, fewest=0) for key in ("states", "inputs"))
        for name in {block.name for block in states} & {block.name for block in BODY_BLOCKS}:
            raise InputError(f"{kind.__name__}.states names {name}, which every FreeBody has.")
        if (states or inputs) and not kind.wrench:
            raise InputError(f"{kind.__name__} has states or inputs, so it needs a wrench.")
        p = free_body.body_p(body.gravity, body.mass, body.inertia) | own
        self.define((*BODY_BLOCKS, *states), inputs, p, _derivative, free_body.land)

    def own_kernels(
        self, state: Sequence[Block], inputs: Sequence[Block], p: Mapping[str, ArrayLike]
    ) -> list[Kernel]:
        if not type(self).wrench:
            return []
        sizes = StateSpace(state).size, StateSpace(inputs).size, len(packed(p)[0])
        spans = slice(BODY_SIZE, sizes[0]), slice(0, sizes[1]), slice(0, sizes[2])
        return [Kernel(type(self), *spans, p, [self.mount_row(Mount(None, np.eye(4)))])]

    def typical_input(self) -> Array:
        """The middle of each input's limits, where a rotor's speed has an effect."""
        u, own = super().typical_input(), slice(self.own_inputs)
        low, high = self.input_limits[:, own]
        np.add(0.5 * low, 0.5 * high, out=u[own], where=np.isfinite(high - low))
        return u

    def start(self, blocks: Mapping[str, Any], ground: float) -> Array:
        return super().start(free_body.on_the_ground(blocks, ground), ground)
