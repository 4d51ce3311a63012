"""The physics of a URDF robot: its motors, joints and contacts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.actuators.motor import FEED_FORWARD, KI, KP, POSITION, VELOCITY
from robot_dynamics.core.errors import within
from robot_dynamics.core.jit import Array, Indices, kernel
from robot_dynamics.core.signals import Wrenches, finite
from robot_dynamics.models.model import Model
from robot_dynamics.models.ports import Port
from robot_dynamics.models.urdf.model import Urdf
from robot_dynamics.multibody import layout as at
from robot_dynamics.plant.physics import Physics
from robot_dynamics.plant.settings import Event, PlantSettings
from robot_dynamics.world import world

_SINKING = 0.6  # [m/s] of braking for each kg and m of robot, which lets it down at about 1 rad/s
_FASTEST_BRAKING = 8.0  # [rad/s] at which a brake may reach the motor's effort limit
_OF_MOTORS = ("kp", "kd", "ki", "motor_lag")  # the parameters that retune a motor
_DEEP = 0.005  # [m] of overlap at the start that is worth a warning


@kernel
def _command(targets: Array, driven: Indices, drives: Array, u: Array) -> None:
    """Give each motor its column of `Port.targets`, unless the command leaves it out."""
    for i in range(len(driven)):
        drive, effort = drives[driven[i]], targets[FEED_FORWARD, i]
        if math.isnan(effort):
            continue
        if math.isnan(targets[POSITION, i]) != math.isnan(drive[POSITION]):
            drive[motor.INTEGRAL] = 0.0  # It was the integral of another error.
        drive[POSITION], drive[VELOCITY] = targets[POSITION, i], targets[VELOCITY, i]
        drive[FEED_FORWARD], drive[motor.BRAKE], u[i] = effort, 0.0, effort


@kernel
def _efforts(drives: Array, dt: float, out: Array) -> None:
    for i in range(len(out)):
        out[i] = motor.effort(drives[i], dt)


class JointedPhysics(Physics):
    """`world` holds what a step remembers beyond the state: the PIDs, and the last impulses."""

    model: Urdf

    def __init__(
        self,
        nominal: Urdf,
        settings: PlantSettings,
        x0: Array,
        events: Sequence[Event],
        seed: int,
        memory: int,
    ) -> None:
        super().__init__(nominal, settings, x0, events, seed, memory)
        self._nominal = nominal
        self._motors = tuple(nominal.joint_names[i] for i in nominal.driven)
        for index, event in enumerate(events):
            with within("events", index, "link"):
                nominal.tree.link(event.link or nominal.base)
        self._pushed = nominal.pushed_link

    @property
    def touches(self) -> bool:
        """Whether it can have contacts."""
        return bool(self.terrain or self._first_model.parameters.self_collision)

    def reset(self) -> None:
        super().reset()
        self._wrenches: dict[str, list[Array]] = {}
        self.world = self._world_of(self.model)
        # A ring like `states`: each motor's effort and the deepest overlap, in the step to a tick.
        self.history = np.zeros((len(self.states), len(self.world.drives) + 1))
        # A command that names no motor, so that the first real one finds its code loaded.
        self.apply(self.model.ports[0], np.full((3, self.model.nu), math.nan))

    def notices(self) -> list[str]:
        found = [*self.model.notices, *self.world.solids.notices]
        if self.terrain and not self.world.solids.links:
            found.append("no link has a <collision>, so nothing rests on the ground")
        if self.touches and (depth := self.world.penetration(self.x)) > _DEEP:
            found.append(f"it starts {100 * depth:.1f} cm inside the ground or itself")
        return found

    def read(self, port: Port, signal: Any) -> Array | None:
        effort, position, velocity = signal.effort, signal.position, signal.velocity
        whole = len(self._motors) == len(effort) == len(position) == len(velocity)
        if whole and signal.name == self._motors:  # There are no names to match.
            targets = np.concatenate((effort, position, velocity))
            return targets.reshape(3, len(effort)) if finite(targets) else None
        assert port.targets
        return None if (found := port.targets(signal)) is None else found.copy()

    def apply(self, port: Port, values: Array) -> None:
        _command(values, self.model.driven, self.world.drives, self.u)

    def relax(self, port: Port, safe: Array) -> None:
        model, drives = self.model, self.world.drives
        mode = model.parameters.on_timeout or ("damp" if model.free_body else "hold")
        mode = "limp" if self.settings.safe_input is not None else mode
        for i, effort in zip(model.driven, safe, strict=True):
            drive = drives[i]
            if mode == "hold":  # The integral takes over the load, so that nothing sags.
                if math.isnan(drive[POSITION]):
                    drive[POSITION] = self.x[model.space.slices["joint_position"]][i]
                drive[motor.INTEGRAL] += drive[FEED_FORWARD] if drive[KI] else 0.0
            else:
                drive[POSITION], drive[motor.INTEGRAL] = math.nan, 0.0
            drive[FEED_FORWARD], drive[VELOCITY] = effort, 0.0 if mode == "hold" else math.nan
        if mode == "damp":
            tree = model.tree
            levers = np.where(tree.slides, 1.0 / tree.size, tree.size)
            enough = _SINKING * tree.axes[1:, at.MASS].sum() * levers
            brakes = np.minimum(enough, model.robot.effort_limits / _FASTEST_BRAKING)
            drives[model.driven, motor.BRAKE] = brakes[model.driven]
        self.u[:] = safe

    def push(self, force_W: Array, torque_B: Array, ticks: int, link: str | None = None) -> None:
        wrench, acting = np.concatenate((force_W, torque_B)), self._wrenches
        if wrench.any():
            acting.setdefault(name := link or self._pushed, []).append(wrench)
            self.at(self.tick + ticks, partial(self._release, name, wrench))

    def efforts(self) -> Array:
        """Return what each joint's motor gave in the latest step."""
        efforts = np.empty(len(self.world.drives))
        _efforts(self.world.drives, self.dt, efforts)
        return efforts

    def delivered(self) -> Array:
        """Return the impulse that each joint's motor has given since time zero."""
        return self.world.drives[:, motor.DELIVERED].copy()

    def contact_forces(self, stamp: int) -> Wrenches:
        """Return the force on each link that has a collision shape. The torques are left zero."""
        links = self.world.solids.links
        wrenches = np.zeros((len(links), 6))
        wrenches[:, :3] = self.world.contact_forces()
        return Wrenches(stamp, tuple(links), wrenches)

    def energies_and_overlaps(self, times: Array, states: Array) -> Array:
        """Return the kinetic and potential energy [J] and the deepest overlap [m], for scoring."""
        found = np.zeros((len(times), 3))
        epochs = self.epochs(times)
        for epoch in np.unique(epochs):
            model: Any = self.models[epoch]
            rows, (q, v) = epochs == epoch, world.split(model.tree, states[epochs == epoch])
            found[rows, 0] = model.robot.kinetic_energy(q, v)
            found[rows, 1] = model.robot.potential_energy(q)
            if self.touches:
                found[rows, 2] = list(
                    map(model.world(self.dt, self.terrain).penetration, states[rows])
                )
        return found

    def _world_of(self, model: Urdf) -> world.World:
        made = model.world(self.dt, self.terrain)
        if model.joint_names:
            made.drives[:, KP : KI + 1] = self._as_tuned(model).gains(self.dt).T
        if lag := model.parameters.motor_lag:
            made.drives[:, motor.QUICKNESS] = -math.expm1(-self.dt / lag)
        return made

    def _as_tuned(self, model: Urdf) -> Urdf:
        """Return the nominal robot with this one's motors, whose gains know of no payload."""
        true, nominal = model.parameters, self._nominal.parameters
        keys = [
            key
            for key in _OF_MOTORS
            if not np.array_equal(getattr(true, key), getattr(nominal, key))
        ]
        if not keys:
            return self._nominal
        return cast(Urdf, self._nominal.with_parameters({key: getattr(true, key) for key in keys}))

    def _change(self, model: Model) -> None:
        assert isinstance(model, Urdf)
        if model is not self.model:
            old, self.world = self.world.drives, self._world_of(model)
            for columns in (np.s_[:, :KP], np.s_[:, motor.BRAKE :]):
                self.world.drives[columns] = old[columns]
        super()._change(model)

    def _release(self, link: str, wrench: Array) -> None:
        self._wrenches[link] = [other for other in self._wrenches[link] if other is not wrench]
        if not self._wrenches[link]:
            del self._wrenches[link]
        self.world.push({})

    def _advance(self, stop: int) -> int:
        noisy = bool(self.noise_factor.shape[1])
        if not (self._wrenches or noisy):
            return self.world.run(self.states, self.tick, stop, self.history)
        for tick in range(self.tick, stop):  # A torque turns with its link, so it is aimed anew.
            x, after = (self.states[k % len(self.states)] for k in (tick, tick + 1))
            self.world.push({link: self._aimed(link, x) for link in self._wrenches})
            if self.world.run(self.states, tick, tick + 1, self.history) == tick:
                return tick
            if noisy:
                kick = self.noise_factor @ self._noise.row(tick)
                after[:] = self.model.space.plus(after, kick)[0]
        return stop

    def _aimed(self, link: str, x: Array) -> Array:
        wrench = np.sum(self._wrenches[link], axis=0)
        if wrench[3:].any():
            q = world.split(self.model.tree, x)[0]
            wrench[3:] = self.model.robot.forward_kinematics(q, link)[:3, :3] @ wrench[3:]
        return wrench
