"""Force-torque and contact sensors. Each sample is the mean of the steps since the last one."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Literal

import numpy as np

from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.parts.part import Mount
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import Array, Wrench
from robot_dynamics.models.frames import IDENTITY
from robot_dynamics.models.user import declaration
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.sensors.sensor import Draw, Sensor, TopicSettings, rounded_rate
from robot_dynamics.sensors.states import States
from robot_dynamics.world.probes import LATEST, TIME, TOUCHING, Probe

_LEVER = 0.05  # [m]: the usual errors of the torque over those of the force
_WRENCH = (
    *(f"force.{axis} [N]" for axis in "xyz"),
    *(f"torque.{axis} [N·m]" for axis in "xyz"),
)
_FAINTEST = 1e-12  # [N] in the message of a touch whose forces cancel


class _WrenchSettings(TopicSettings):
    std: float = setting(0.1, "standard deviation of the force's white noise", "N", ge=0, le=1e6)
    bias_std: float = setting(
        0.0, "standard deviation of the force's initial bias", "N", ge=0, le=1e6
    )
    bias_drift: float = setting(0.0, "random walk of the force's bias", "N/√s", ge=0, le=1e6)
    torque_std: float | None = setting(
        None, "as `std`, for the torque; default: `std` times 0.05 m", "N·m", ge=0, le=1e6
    )
    torque_bias_std: float | None = setting(
        None, "as `bias_std`, for the torque; default: `bias_std` times 0.05 m", "N·m", ge=0, le=1e6
    )
    torque_bias_drift: float | None = setting(
        None,
        "as `bias_drift`, for the torque; default: `bias_drift` times 0.05 m",
        "N·m/√s",
        ge=0,
        le=1e6,
    )


class ForceTorqueSettings(_WrenchSettings):
    """The wrench that passes through a joint, which may be a fixed one, on the topic `wrench`."""

    rate: float = rounded_rate(500.0)
    link: str | None = setting(
        None, "link whose parent joint holds the sensor; default: the tool of a fixed-base robot"
    )
    joint: str | None = setting(None, "joint that holds the sensor, in place of `link`")
    direction: Literal["child_to_parent", "parent_to_child"] = setting(
        "child_to_parent",
        "whose wrench on whom it gives: child_to_parent, by which a load reads as its weight, or"
        " parent_to_child",
    )


class ContactSettings(_WrenchSettings):
    """Whether a link touches anything, and the wrench of its contacts, on the topic `contact`."""

    rate: float = rounded_rate(100.0)
    link: str | None = setting(
        None, "link whose contacts it senses; default: all links, in the frame of the base"
    )


class _WrenchSensor(Sensor):
    """Its memory ends with what its probe had added up at the last sample."""

    signal, reads_world = Wrench, True
    _sign = 1.0

    def configure(self) -> None:
        s, multibody = self.settings, self.model.multibody
        if not multibody:
            raise InputError("only a URDF or MJCF robot has contact forces. Remove this sensor.")
        self.space = StateSpace(declaration.blocks(type(self), "outputs"))
        self.link, links, is_load = self._sensed(multibody.tree)
        self.frame = self.model.frame(self.link, s.position, s.orientation)
        self.topic = s.topic or self.topic
        if tuple(self.frame.offset) != IDENTITY:
            name = f"{self.name}_frame"
            while name in multibody.tree.links:
                name += "_sensor"
            self.tf_frame = Mount(name, self.frame.offset)
        self.probes = (Probe(self.link, tuple(self.frame.offset), frozenset(links), is_load),)
        self.std = self._errors("std")
        if (errors := np.array([self._errors("bias_std"), self._errors("bias_drift")])).any():
            self.bias_std, self.bias_drift = errors

    def _sensed(self, tree: Tree) -> tuple[str, Collection[str], bool]:
        """Return its own link, those whose forces it senses, and whether it carries them."""
        raise NotImplementedError

    def _errors(self, key: str) -> Array:
        force, torque = getattr(self.settings, key), getattr(self.settings, f"torque_{key}")
        found = np.repeat((force, _LEVER * force if torque is None else torque), 3)
        return np.pad(found, (0, self.space.size - 6))

    def measure(self, states: States) -> Array:
        return self._values(states.world.probe(self.probes[0])[:, LATEST:])

    def start(self, states: States, noise: Draw) -> Array:
        totals = states.world.probe(self.probes[0])[:, :LATEST]
        return np.hstack((super().start(states, noise), totals))

    def sample(self, states: States, noise: Draw, memory: Array, dt: float) -> Array:
        found = states.world.probe(self.probes[0])
        gained, means = found[:, :LATEST] - memory[:, -LATEST:], found[:, LATEST:]
        memory[:, -LATEST:], time = found[:, :LATEST], gained[:, TIME, None]
        np.divide(gained[:, :TIME], time, out=means, where=time > 0.0)
        return self.add_errors(self._values(means), noise, memory, dt)

    def _values(self, means: Array) -> Array:
        return self._sign * means[:, :TOUCHING]

    def message(self, stamp: int, values: Array) -> Wrench:
        return Wrench(stamp, values[:3], values[3:6])

    def values(self, signal: Wrench) -> Array:
        return np.concatenate((signal.force, signal.torque))

    def variances(self, signal: Wrench) -> Array:
        return self.declared_variances

    @property
    def noise_fields(self) -> dict[str, tuple[str, int, Any]]:
        return {}


class ForceTorque(_WrenchSensor):
    Settings, kind, topic, outputs = ForceTorqueSettings, "force_torque", "wrench", _WRENCH

    def _sensed(self, tree: Tree) -> tuple[str, Collection[str], bool]:
        s, joints, multibody = self.settings, tree.description.joints, self.model.multibody
        assert multibody
        self._sign = 1.0 if s.direction == "child_to_parent" else -1.0
        link = s.link or multibody.pushed_link
        if s.joint:
            if s.link:
                raise InputError("give a joint or a link, and not both.", "joint")
            if s.joint not in joints:
                problem = f"there is no joint '{s.joint}'. {choices(s.joint, joints)}"
                raise InputError(problem, "joint")
            link = joints[s.joint].child
        with within("link"):
            tree.link(link)
        if link in tree.bodies:
            problem = (
                f"'{link}' floats, so no joint carries it. Name a joint, or the link after it."
            )
            raise InputError(problem, "joint" if s.joint else "link")
        beyond = {link}
        for joint in joints.values():
            if joint.parent in beyond and joint.kind != "floating":
                beyond.add(joint.child)
        return link, beyond, True


class Contact(_WrenchSensor):
    """While it touches nothing its wrench is exactly zero, which is how its message says so."""

    Settings, kind, topic, outputs = ContactSettings, "contact", "contact", (*_WRENCH, "touching")

    def _sensed(self, tree: Tree) -> tuple[str, Collection[str], bool]:
        links, link = tree.description.links, self.settings.link
        shaped = [name for name in links if links[name].collisions]
        if not link:
            return self.model.base, shaped, False
        with within("link"):
            carrier = tree.link(link)[at.CARRIER]
        rigid = [name for name in shaped if tree.links[name][at.CARRIER] == carrier]
        if not rigid:
            fix = choices(link, shaped) if shaped else "Give it a <collision>."
            raise InputError(
                f"'{link}' has no collision shape, so nothing touches it. {fix}", "link"
            )
        return link, [link] if link in shaped else rigid, False

    def _values(self, means: Array) -> Array:
        return np.column_stack((means[:, :TOUCHING], means[:, TOUCHING] > 0.0))

    def add_errors(self, values: Array, noise: Draw, memory: Array, dt: float) -> Array:
        values = super().add_errors(values, noise, memory, dt)
        values[values[:, TOUCHING] == 0.0] = 0.0
        return values

    def message(self, stamp: int, values: Array) -> Wrench:
        hidden = values[TOUCHING] and not values[:3].any()
        return super().message(stamp, values + _FAINTEST if hidden else values)

    def values(self, signal: Wrench) -> Array:
        return np.append(super().values(signal), signal.force.any())
