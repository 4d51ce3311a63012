"""The true state of all copies by name, and the user's functions of it."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.jit import Array
from robot_dynamics.core.named import Named, UnknownName
from robot_dynamics.core.settings import show
from robot_dynamics.models.frames import SPIN, VELOCITY, Frame
from robot_dynamics.plant.failures.detector import up_in_body
from robot_dynamics.scenario.stack import Robot
from robot_dynamics.simulation.batch.batch import Batch
from robot_dynamics.world.heights import heights_under

Blocks = dict[str, Array]  # Arrays by name, with a row for each copy.
StepFunction = Callable[[Blocks, Array, Blocks], Any]  # Of the state, the action and the target.


class Quantity(NamedTuple):
    """Some true values of every copy."""

    axes: Sequence[str]  # The names of its columns. A single one may have an empty name.
    read: Callable[[], Array]  # It returns shape (count, len(axes)).


class State(Named):
    """The robot's state blocks. The other `quantities` are computed when they are looked up."""

    def __init__(self, robot: Robot, batch: Batch, action_names: Sequence[str]) -> None:
        model, physics = batch.model, robot.plant.physics
        super().__init__(model.space.split(batch.x))
        self.last_action = np.zeros((len(batch), len(action_names)))
        self._batch, views = batch, self | batch.objects
        found = {
            n: Quantity(b.axes, partial(views.__getitem__, n))
            for n, b in physics.space.blocks.items()
        }
        derived = {
            "last_action": Quantity(action_names, lambda: self.last_action),
            "time": Quantity(("",), lambda: batch.time[:, None]),
        }
        if body := model.body:
            odometry = partial(self._odometry, body)
            derived |= {
                "projected_gravity": Quantity("xyz", lambda: -up_in_body(odometry())),
                "body_velocity": Quantity("xyz", lambda: odometry()[:, VELOCITY:SPIN]),
                "body_angular_velocity": Quantity("xyz", lambda: odometry()[:, SPIN:]),
            }
            if body.dimensions == 3 and physics.terrain:
                ground = physics.supports.array
                derived["height"] = Quantity(("",), lambda: _height(ground, odometry()[:, :3]))
        if model.multibody and model.joint_names:
            derived["joint_effort"] = Quantity(model.joint_names, batch.copies.joint_efforts)
        links, forces = batch.copies.contact_forces()
        if links:
            axes = [f"{link}.{axis}" for link in links for axis in "xyz"]
            derived["contact_force"] = Quantity(axes, lambda: forces.reshape(len(batch), -1))
            derived["contact"] = Quantity(links, lambda: np.where(forces.any(axis=2), 1.0, 0.0))
        self.quantities = found | {name: q for name, q in derived.items() if name not in found}

    def __missing__(self, name: str) -> Array:
        if name not in self.quantities:
            raise UnknownName(f"the state has no {show(name)}. {choices(name, self.quantities)}")
        return self.quantities[name].read().copy()

    def detached(self) -> State:
        """Return this state with copies of its blocks, which a user may change or keep."""
        found = copy.copy(self)
        found.update(self._batch.model.space.split(self._batch.x.copy(order="K")))
        return found

    def _odometry(self, frame: Frame) -> Array:
        return self._batch.copies.odometries(frame, np.arange(len(self._batch)))


def step_function(function: Any, batch: Batch, option: str) -> StepFunction:
    """Return a user's function as one of three arguments, with `contacts` given if it takes them.

    The function gets copies, so that `error = state["position"]; error -= goal` moves no robot.
    """
    bound = _with_contacts(function, batch, option)

    def call(state: Any, action: Array, target: Blocks) -> Any:
        return bound(state.detached(), action.copy(), _copied(target))

    return call


def _copied(blocks: Blocks) -> Named:
    return Named({name: values.copy() for name, values in blocks.items()})


def _with_contacts(function: Any, batch: Batch, option: str) -> StepFunction:
    """The function takes `contacts` if it has a parameter of that name, or needs a fourth one."""
    wanted = "a function of (state, action, target) or of (state, action, target, contacts)"
    if not callable(function):
        raise InputError(f"got {show(function)}; give {wanted}.", option)
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return function  # type: ignore[no-any-return]
    contacts = batch.contacts
    if "contacts" in signature.parameters and _takes(signature, 3, contacts=contacts):
        return lambda *three: function(*three, contacts=_copied(contacts))
    if _takes(signature, 3):
        return function  # type: ignore[no-any-return]
    if _takes(signature, 4):
        return lambda *three: function(*three, _copied(contacts))
    raise InputError(f"this function takes {signature}; give {wanted}.", option)


def _takes(signature: inspect.Signature, count: int, **named: Any) -> bool:
    try:
        signature.bind(*range(count), **named)
    except TypeError:
        return False
    return True


def _height(ground: Array, points: Array) -> Array:
    return points[:, 2:] - heights_under(ground, points)[:, None]
