"""What a run asks of the true robot's actuators: energy, peak effort and time in saturation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robot_dynamics.core.geometry.rotations import put_quat, quat, rotate
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.jit import kernel
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.models.model import Model
from robot_dynamics.models.urdf.model import Urdf
from robot_dynamics.multibody import layout as at
from robot_dynamics.plant.physics import Physics
from robot_dynamics.robots.cars.dynamic_bicycle import DynamicBicycle
from robot_dynamics.robots.legged.models.quadruped_srb import QuadrupedSrb
from robot_dynamics.robots.mechanisms.mechanism import Mechanism
from robot_dynamics.robots.mechanisms.rigid_body import RigidBody
from robot_dynamics.robots.multirotor import rotors
from robot_dynamics.robots.multirotor.quadrotor import Quadrotor

METRICS = ("energy_used", "effort_peak", "saturation_time")
_SATURATED = 0.99  # of a limit, which a motor with lag only approaches

Blocks = dict[str, Array]


class _Load(NamedTuple):
    """Each has a row for each time, and a column for each actuator that it is known of."""

    power: Array  # [W]
    share: Array  # of the limit
    saturated: Mask


def loads(
    physics: Physics, time: Array, x: Array, u: Array, efforts: Array | None
) -> tuple[Array, Array, Array]:
    """Return the power [W], the largest share of a limit, and 1 if any actuator is saturated.

    Each has a value for each time [s], or NaN if it makes no sense. `efforts` are those of a URDF's
    joints. Work that an actuator absorbs is not won back, nor passed on to another.
    """
    power, share, saturated = np.full((3, len(time)), np.nan)
    for model, rows in physics.spans(time):
        truth = model.space.split(x[rows])
        if efforts is not None:
            truth["joint_effort"] = efforts[rows]
        load = _load(model, truth, u[rows])
        if load.power.size:
            power[rows] = np.maximum(load.power, 0.0).sum(axis=1)
        if load.share.size:
            share[rows] = load.share.max(axis=1)
        if load.saturated.size:
            saturated[rows] = load.saturated.any(axis=1)
    return power, share, saturated


def _load(model: Model, truth: Blocks, u: Array) -> _Load:
    if isinstance(model, Urdf):
        return _motors(model, truth)
    if isinstance(model, Quadrotor) and model.parameters.rotors:
        return _rotors(model, truth, u)
    if isinstance(model, QuadrupedSrb):
        return _legs(model, truth)
    low, high = model.input_limits
    u = np.clip(u, low, high)
    share = np.maximum(u / np.where(high > 0, high, np.inf), u / np.where(low < 0, low, -np.inf))
    share = share[:, np.isfinite(low) | np.isfinite(high)]
    return _Load(_power(model, truth, u), share, share >= _SATURATED)


def _power(model: Model, truth: Blocks, u: Array) -> Array:
    """A model whose input is a speed, or that has no mass, does no work that could be told."""
    if isinstance(model, Mechanism):
        driven = [model.joint_names.index(name) for name in model.inputs.blocks["effort"].axes]
        return u * truth["joint_velocity"][:, driven]
    if isinstance(model, RigidBody):
        return u * truth["angular_velocity"]
    if isinstance(model, DynamicBicycle):
        return model.parameters.mass * u[:, :1] * truth["velocity"][:, :1]
    return u[:, :0]


def _motors(model: Urdf, truth: Blocks) -> _Load:
    """A motor at its top speed is saturated too."""
    effort, speed = (truth[name][:, model.driven] for name in ("joint_effort", "joint_velocity"))
    most, fastest = model.tree.of_joints[model.driven][:, (at.EFFORT, at.SPEED)].T
    share = np.abs(effort) / most
    saturated = np.maximum(share, np.abs(speed) / fastest) >= _SATURATED
    limited = np.isfinite(most)
    return _Load(effort * speed, share[:, limited], saturated[:, limited | np.isfinite(fastest)])


@kernel
def _allocate(wrenches: Array, p: Array, thrusts: Array) -> None:
    for k in range(len(wrenches)):
        put_quat(thrusts[k], 0, rotors.allocate(quat(wrenches[k], 0), p))


def _rotors(model: Quadrotor, truth: Blocks, u: Array) -> _Load:
    """Shaft power is drag moment times speed. A rotor saturates when asked for all, or for none."""
    vehicle, speeds = model.parameters, truth["rotor_speed"]
    _allocate(u, model.p, asked := np.empty((len(u), 4)))
    asked /= model.max_thrust / 4
    saturated = (asked >= _SATURATED) | ((asked <= 1e-9) & u.any(axis=1, keepdims=True))
    power = vehicle.moment_coefficient * np.abs(speeds) ** 3
    return _Load(power, (speeds / vehicle.max_rotor_speed) ** 2, saturated)


def _legs(model: QuadrupedSrb, truth: Blocks) -> _Load:
    """A leg's power is that of its foot's force on the moving body."""
    forces, feet = (truth[name].reshape(-1, 4, 3) for name in ("foot_force", "foot_position"))
    q_WB, w_B = quat(truth["orientation"].T, 0), vec(truth["angular_velocity"].T, 0)
    w_W = np.transpose(rotate(q_WB, w_B))[:, None]
    velocities = truth["velocity"][:, None] + np.cross(w_W, feet - truth["position"][:, None])
    share = forces[:, :, 2] / model.parameters.max_foot_force
    return _Load(np.sum(forces * velocities, axis=2), share, share >= _SATURATED)
