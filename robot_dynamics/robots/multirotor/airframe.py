"""Any flying robot as one rigid body with rotors, as its references and the cascade see it."""

from __future__ import annotations

import functools
import math

import numpy as np

from robot_dynamics.actuators.rotor import Rotor
from robot_dynamics.core.jit import Array
from robot_dynamics.models.actuated.model import ActuatedModel
from robot_dynamics.models.actuated.user_body import FreeBody
from robot_dynamics.models.free_body import BODY_SIZE
from robot_dynamics.models.model import Model
from robot_dynamics.models.urdf.actuated import ActuatedTree
from robot_dynamics.robots.multirotor import allocation
from robot_dynamics.robots.multirotor.quadrotor import THRUST_MARGIN, Quadrotor, spare_thrust
from robot_dynamics.world.terrain import Ground

_RANK_TOLERANCE = 1e-6  # The least singular value of a mixer whose rows have unit length.
_STEP = 1e-3  # [s] of the world in which a robot is set down


def lifting_rotors(model: Model) -> list[Rotor]:
    """Return the rotors that carry a robot. Others, such as a pusher, are left idle."""
    if isinstance(model, Quadrotor):
        return model.rotors
    actuators = (mounted.actuator for mounted in model.actuators)
    return [a for a in actuators if isinstance(a, Rotor) and a.hover_thrust]


def has_rotors(model: Model) -> bool:
    """Tell whether rotors carry a robot, or the ideal ones of a quadrotor."""
    return isinstance(model, Quadrotor) or bool(lifting_rotors(model))


class _RigidRobot(FreeBody):
    """A URDF robot whose joints are held, in a frame at its centre of mass."""


class Airframe:
    """The mass, inertia and lifting rotors of a robot, with its joints as they are in state x.

    Vectors are in the base's axes. Without rotors, its thrust has no limit.
    """

    def __init__(self, model: ActuatedModel, x: Array) -> None:
        self.model, self._x = model, x
        self.mass, self.gravity = model.total_mass(), float(model.parameters.gravity)
        self.weight = self.mass * self.gravity
        if isinstance(model, ActuatedTree):
            self.center, self.inertia = _center_and_inertia(model, x)
        else:
            self.center, self.inertia = np.zeros(3), np.array(model.parameters.inertia)
        self.rotors = lifting_rotors(model)
        self.on_rotors = has_rotors(model)
        self.table = self._table()  # A row of `allocation` for each rotor.
        self.mixer = self.table[:, allocation.MIXER : allocation.INVERSE].T
        inverse = self.table[:, allocation.INVERSE :]
        self.shares = inverse[:, 0]  # of the total thrust, that each rotor gives in a hover
        shares = np.maximum(self.shares, 1e-12)
        self.max_thrust = float(
            np.min(self.table[:, allocation.MAX_THRUST] / shares, initial=math.inf)
        )
        # [m]: the largest moment about each axis, over the thrust, before any rotor stops.
        self.levers = np.min(
            shares[:, None] / (np.abs(inverse[:, 1:]) + 1e-300), 0, initial=math.inf
        )
        # [kg/s/√N]: the rotors' drag in their plane and along their axis, over the thrust's root.
        speeds = np.sqrt(shares / self.table[:, allocation.THRUST_COEFFICIENT])
        self.drag = speeds @ self.table[:, allocation.DRAG + 1 : allocation.MAX_THRUST]

    @property
    def moments(self) -> Array:
        """The moment [N·m] about each axis that is at hand in a hover."""
        if isinstance(self.model, Quadrotor):  # Also one whose input acts exactly.
            return self.model.input_sizes[1:4]
        return np.asarray(spare_thrust(self.weight, self.max_thrust) * self.levers)

    def fault(self) -> str:
        """Say why the rotors cannot hold the robot in a hover, if they cannot."""
        if not self.weight:
            return "a multirotor needs gravity to hover. Raise model.gravity"
        if not self.rotors:
            return ""
        rows = self.mixer / (np.linalg.norm(self.mixer, axis=1, keepdims=True) + 1e-300)
        if np.linalg.matrix_rank(rows, _RANK_TOLERANCE) < 4:
            return (
                "the rotors cannot set thrust, roll, pitch and yaw independently. Give four or more"
                " in model.actuators, with positions round the centre of mass, and both spins"
            )
        if self.shares.min() <= 0.0:
            name, place = self.rotors[self.shares.argmin()].name, self.center.round(3).tolist()
            return (
                f"{name} would have to pull downwards to balance the robot, whose centre of mass"
                f" is at {place} m. Check each rotor's position and spin in model.actuators"
            )
        if self.max_thrust < THRUST_MARGIN * self.weight:
            return (
                f"the rotors give at most {self.max_thrust:.3g} N, too little to fly a weight of"
                f" {self.weight:.3g} N. Raise their thrust_coefficient or max_rotor_speed"
            )
        return ""

    @functools.cached_property
    def resting_height(self) -> float:
        """The height [m] of the base above the ground that the robot stands on."""
        if not (multibody := self.model.multibody):
            return 0.0
        level = np.concatenate((self.model.space.origin()[:BODY_SIZE], self._x[BODY_SIZE:]))
        return float(multibody.world(_STEP, Ground()).set_down(level)[2])

    @functools.cached_property
    def rigid_model(self) -> Model:
        """A model of it whose state starts at the centre of mass, and whose p is a free body's."""
        if not self.model.multibody:
            return self.model
        rotors = {}
        for rotor, row in zip(self.rotors, self.table, strict=True):
            hub, axis = row[: allocation.AXES], row[allocation.AXES + 6 : allocation.AXES + 9]
            place = {"type": "rotor", "link": None, "position": hub, "axis": axis}
            rotors[rotor.name] = rotor.settings.model_dump() | place
        inertia = np.minimum(self.inertia, self.inertia.sum() - self.inertia)  # as a body can have
        return _RigidRobot(mass=self.mass, inertia=inertia, gravity=self.gravity, actuators=rotors)

    def input_matrix(self, model: Model) -> Array:
        """Return the matrix from the rotors' thrusts to the input of `model` or `rigid_model`."""
        matrix = np.zeros((model.nu, len(self.rotors)))
        if isinstance(model, Quadrotor):
            matrix[:4] = self.mixer
        else:
            inputs = {mounted.actuator.name: mounted.inputs.start for mounted in model.actuators}
            matrix[[inputs[rotor.name] for rotor in self.rotors], range(len(self.rotors))] = 1.0
        return matrix

    def _table(self) -> Array:
        model, table = self.model, np.zeros((len(self.rotors), allocation.INVERSE + 4))
        states = {m.actuator.name: m.states.start for m in model.actuators if not model.multibody}
        for i, (rotor, row) in enumerate(zip(self.rotors, table, strict=True)):
            T_BR, p = model.mount_pose(rotor.mounts()[0], self._x), rotor.parameters()
            hub, axis = T_BR[:3, 3] - self.center, T_BR[:3, 2]
            k, yaw = p["thrust_coefficient"], p["yaw_coefficient"]
            row[: allocation.INVERSE] = (
                *hub, *T_BR[:3, :3].T.ravel(), k, *p["drag"], rotor.max_thrust,
                states.get(rotor.name, BODY_SIZE + i),
                axis[2], *(np.cross(hub, axis) + yaw / k * axis),
            )  # fmt: skip
        # The least thrusts, each counted against its limit. Rows of like size keep the digits.
        limits = table[:, allocation.MAX_THRUST, None]
        mixer = limits * table[:, allocation.MIXER : allocation.INVERSE]
        sizes = np.linalg.norm(mixer, axis=0) + 1e-300
        table[:, allocation.INVERSE :] = limits * np.linalg.pinv(mixer / sizes).T / sizes
        return table


def _center_and_inertia(model: ActuatedTree, x: Array) -> tuple[Array, Array]:
    """Return a tree's centre of mass [m], and the moments of inertia [kg·m²] that its rotors meet.

    Joints with a motor count as held. The others swing freely, as a slung load does.
    """
    tree, q = model.tree, model.configuration(x)
    free = np.setdiff1d(np.arange(tree.nv), tree.first_joint + model.driven)
    mobility = np.linalg.inv(model.robot.mass_matrix(q)[np.ix_(free, free)])
    return model.robot.center_of_mass(q), np.linalg.inv(mobility[3:6, 3:6]).diagonal()
