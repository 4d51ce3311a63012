"""The plant's outputs that have no noise: the ground truth, and the reference."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.parts.buffers import SignalBuffer
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import method
from robot_dynamics.core.signals import EMPTY, JointState, Odometry, Signal, Wrenches
from robot_dynamics.plant.physics import Physics
from robot_dynamics.plant.true_world import PlantWorld
from robot_dynamics.references.setpoint import Setpoint
from robot_dynamics.sensors.odometry import body_of
from robot_dynamics.sensors.sampling import Sampler, TrueState
from robot_dynamics.world.world import World


class Truth(TrueState):
    """A copy of the physics' present state, and the reference at the supervisor's last sample."""

    state: Array  # `x`, followed by the state of the loose objects.

    def __init__(self, physics: Physics, setpoint: Setpoint) -> None:
        self.physics, self.setpoint, self.state = physics, setpoint, physics.state.copy()
        self.x, self.u = self.state[: physics.model.nx], physics.u
        self.world = PlantWorld(physics)

    def follow(self) -> None:
        """Take what depends on the true model."""
        physics = self.physics
        self.model, self.p, self.setpoint.p = physics.model, physics.p, physics.p
        if self.model.multibody:
            self.drives = physics.world.drives


class _Copy(Sampler):
    """Copies chosen values of one array into a signal, and after them all of another."""

    _source: Array
    _indices: Indices
    _rest: Array = EMPTY

    def __init__(self, example: Signal, source: Array, indices: Indices | None = None) -> None:
        self.buffer, self._source = SignalBuffer(example), source
        self._indices = np.arange(len(source)) if indices is None else indices

    @method
    def sample(self, now: int) -> None:
        values, source, indices, rest = self.buffer.values, self._source, self._indices, self._rest
        for i in range(len(indices)):
            values[i] = source[indices[i]]
        for i in range(len(rest)):
            values[len(indices) + i] = rest[i]


def _named(names: tuple[str, ...], source: Array) -> Sampler:
    return _Copy(JointState(0, names, source, EMPTY, EMPTY), source)


def state(truth: Truth) -> Sampler:
    """Return the sampler of the robot's state."""
    return _named(truth.model.space.names, truth.x)


def objects(truth: Truth) -> Sampler:
    """Return the sampler of the loose objects' state."""
    return _named(truth.physics.objects.space.names, truth.state[len(truth.x) :])


def wanted_state(truth: Truth) -> Sampler:
    """Return the sampler of the state that the reference wants."""
    return _named(truth.model.space.names, truth.setpoint.row[:-4])


def wanted_pose(truth: Truth) -> Sampler:
    """Return the sampler of the reference's report."""
    return _Copy(truth.setpoint.report(0), truth.setpoint.point)


class Joints(_Copy):
    """Each joint's position and speed, and what its motor gave in the latest step."""

    def __init__(self, truth: Truth) -> None:
        self._physics, x = truth.physics, truth.x
        names, positions, velocities = truth.model.joints
        self.follow()
        example = JointState(0, names, x[positions], x[velocities], self._rest)
        indices = np.arange(len(x))
        super().__init__(example, x, np.concatenate((indices[positions], indices[velocities])))

    def follow(self) -> None:
        self._rest = self._physics.stepper.record[:-1]


class Body(Sampler):
    """The odometry of the robot's body."""

    _truth: TrueState
    _frame: Array

    def __init__(self, truth: Truth) -> None:
        certain, self._truth = np.zeros((6, 6)), truth
        self.buffer = SignalBuffer(Odometry(0, np.zeros(7), np.zeros(6), certain, certain))

    def follow(self) -> None:
        self._frame = body_of(self._truth.model).array

    @method
    def sample(self, now: int) -> None:
        self._truth.odometry(self._frame, self.buffer.values)


class ContactForces(Sampler):
    """The force on each link that has a collision shape. The torques are left zero."""

    _world: World
    _wrenches: Matrix

    def __init__(self, truth: Truth) -> None:
        self._physics, links = truth.physics, tuple(truth.physics.world.solids.links)
        self.buffer = SignalBuffer(Wrenches(0, links, np.zeros((len(links), 6))))
        self._wrenches = self.buffer.values.reshape(-1, 6)

    def follow(self) -> None:
        self._world = self._physics.world

    @method
    def sample(self, now: int) -> None:
        self._world.sum_forces()
        forces, wrenches = self._world.forces, self._wrenches
        for link in range(min(len(forces), len(wrenches))):
            for i in range(3):
                wrenches[link, i] = forces[link, i]
