"""Any robot that a URDF describes, as its estimator and controllers see it.

M(q) q'' + C(q, q') q' + g(q) + D q' = τ

Contact, end stops, dry friction and the motors are the plant's, in `world`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.actuators.actuator import SATURATED, Load
from robot_dynamics.core import jit
from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.files.shipped import config_directory
from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.jit import Array
from robot_dynamics.core.runge_kutta import STAGES
from robot_dynamics.models import discrete
from robot_dynamics.models.contact_points import ContactPoints
from robot_dynamics.models.dynamics import require_within
from robot_dynamics.models.frames import Link
from robot_dynamics.models.free_body import WEIGHTS, body_blocks
from robot_dynamics.models.gradients.parameters import Differentiable
from robot_dynamics.models.model import Model
from robot_dynamics.models.ports import joint_port
from robot_dynamics.models.urdf.actuated import ActuatedTree
from robot_dynamics.models.urdf.from_file import ground_of, set_up_drives
from robot_dynamics.models.urdf.links import link_of
from robot_dynamics.models.urdf.parameters import (
    UrdfFile,
    UrdfParameters,
    entities_of,
    gains,
    read_file,
    tree_of,
)
from robot_dynamics.models.urdf.soles import find_soles
from robot_dynamics.multibody import assembling, mechanism, state, validation
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.robot import Robot
from robot_dynamics.multibody.tool import tool_link
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.multibody.visuals import Visuals
from robot_dynamics.world.assembly import Actuation
from robot_dynamics.world.collision import clearance
from robot_dynamics.world.settings import Scene
from robot_dynamics.world.step import step
from robot_dynamics.world.surfaces import ModelFriction
from robot_dynamics.world.terrain import Ground
from robot_dynamics.world.world import World

_SLIDING_SPEED = 0.01  # [rad/s] from which dry friction counts in full
_DESIGN_SPEED, _DESIGN_ACCELERATION = 2.0, 50.0  # [rad/s] and [rad/s²] that a joint should manage
_MOTOR_PARAMETERS = "kp", "kd", "ki", "motor_lag"
_compile_step = functools.partial(jit.address, step)


def _design_efforts(tree: Tree, inertias: Array) -> Array:
    if not tree.joints:
        return np.empty(0)
    friction, damping = tree.of_joints[:, (at.FRICTION, at.DAMPING)].T
    load = state.static_loads(tree) + friction + _DESIGN_SPEED * damping
    return np.asarray(2.0 * load + _DESIGN_ACCELERATION * inertias)


class Urdf(ActuatedTree):
    """State: any floating base, joint_position, joint_velocity. Input: the motors' effort.

    What else its file holds are its `objects`, which are no part of its state.
    """

    Parameters = UrdfParameters
    formula = "M(q) q'' + C(q, q') q' + g(q) = τ + Jᵀ f"
    surroundings = ("external_force", "external_torque")
    horizon = 0.6
    example = "arm.urdf"
    default_friction = 1.0
    parameters: UrdfParameters
    _file: UrdfFile | None = None

    def __init__(self, **given: Any) -> None:
        self.parameters = values = self.check(given)
        jit.expect(_compile_step)  # It takes longest, so another core should begin at once.
        if values.path is None:
            path = str(config_directory() / "robots" / self.example)
            self.parameters = values.model_copy(update={"path": path})
        self._file = read_file(self.parameters, self._file)
        if (whole := self._file.description).format == "MJCF":
            stated = {"gravity": whole.gravity, "self_collision": True}
            self.parameters = self.check(stated | given)
        self.ground = ground_of(whole.floor) if whole.floor else None
        description, self.objects = entities_of(self.parameters, self._file)
        self.tree = tree = tree_of(self.parameters, description)
        # A file that has a world of its own says how high the robot starts in it.
        fixed = (link for e in self.objects if not e.loose for link in e.description.links.values())
        self.placed = bool(description.keyframe or whole.floor or any(f.collisions for f in fixed))
        loose = [Tree(e.description, e.loose, 0.0) for e in self.objects if e.loose or e.jointed]
        with within("path"):
            for each in loose:
                validation.require_regular(each)
        self.robot = Robot(tree, vectorised=False)
        self.joint_names, self.size = tree.joint_names, tree.size
        self.driven = np.flatnonzero(tree.of_joints[:, at.MOTOR] >= 0)  # Indexes of joints.
        self.free_body, self.smooth = bool(tree.bodies), not tree.bodies
        self.base = next(iter(tree.bodies), tree.description.root)
        self.tool = tool_link(description)
        self.pushed_link = self.base if self.free_body else self.tool
        self.inertias = state.inertias(tree)
        self.design_efforts = _design_efforts(tree, self.inertias[1])
        limits = self.robot.effort_limits
        usable = np.minimum(limits, 100.0 * self.design_efforts)
        self.usable_efforts = np.where(np.isfinite(limits), usable, self.design_efforts)
        self.sensors = ("odom", "imu") * self.free_body + ("joint_states",) * bool(tree.joints)
        self.notices = [p.text for t in (tree, *loose) for p in validation.problems(t) if p.serious]
        self.notices += description.notices
        full = len(self.driven) == tree.nv
        self.classes = "nonlinear", "control-affine", "fully actuated" if full else "underactuated"

        motors = tuple(self.joint_names[i] for i in self.driven)
        self.ports = (joint_port(motors, tuple(tree.description.joints)),)
        effort = Block("effort", state.unit(tree, "N·m", "N"), motors)
        shorten = mechanism.shorten_rotations if len(tree.balls) else None
        equations = {"tree": tree.array}, mechanism.derivative_of(tree), shorten
        self.define(self._blocks(), (effort,) * bool(motors), *equations)
        self.limit_inputs(*tree.of_joints[self.driven, at.EFFORT])
        if tree.joints:
            self.space.split(self.state_limits)["joint_position"][:] = self.robot.position_limits
            lengths = np.where(tree.slides, self.size, 1.0)
            weights = {"joint_position": 100.0 / lengths**2, "joint_velocity": 12.0 / lengths**2}
            self.weights = {
                **self.weights,
                **{n: np.minimum(w, 1e6).tolist() for n, w in weights.items()},
            }
            damping, springs = tree.of_joints[:, (at.DAMPING, at.STIFFNESS)].T / self.inertias[0]
            stiffness = max(damping.max(), math.sqrt(springs.max()))
            longest = self.max_step if self.actuators else 0.02
            self.max_step = max(1.0 / max(stiffness, 1.0 / longest), 1e-6)
            self.gains(1e-3)  # Now, so that a wrong one counts as bad input.
        elif self.actuators:  # One body that flies meets the ground only when it lands.
            self.smooth, self.weights = True, {**WEIGHTS, **self.weights}

    @property
    def input_sizes(self) -> Array:
        """A light wrist's limit is far more than a plan should use."""
        sizes, motors = super().input_sizes, slice(len(self.driven))
        sizes[motors] = np.minimum(self.design_efforts[self.driven], self.input_limits[1, motors])
        return sizes

    @property
    def usual_friction(self) -> float:
        """The coefficient between two surfaces of which neither has one."""
        given = self.parameters.friction
        return self.default_friction if given is None else given

    @functools.cached_property
    def visuals(self) -> Visuals:  # type: ignore[override]
        return Visuals(self.tree, self.base)

    def contact_points(self, needed: bool) -> ContactPoints | None:
        flies = any(mounted.actuator.trim() for mounted in self.actuators)
        return find_soles(self.tree, self.robot, self.base) if needed and not flies else None

    def find_link(self, name: str) -> Link:
        return link_of(self.tree, name, self.base)

    def gains(self, dt: float) -> Array:
        return gains(self.parameters, self.tree, self.inertias, dt)

    def world(self, dt: float, ground: Ground | None, scene: Scene | None = None) -> World:
        values, tree = self.parameters, self.tree
        slices = {name: self.p_slices[name] for name in self.surroundings if name in self.p_slices}
        states = self.nx - tree.nq - tree.nv
        mounts = (m.link or self.base for own in self.actuators for m in own.actuator.mounts())
        actuation = Actuation(self.p, slices, states, self.actuator_step, self.nu, tuple(mounts))
        friction = ModelFriction(self.usual_friction, values.friction)
        scene = (scene or Scene())._replace(friction=friction)
        return World(
            tree, dt, ground, self.usual_friction, values.restitution, values.self_collision,
            values.integrator == "rk4", scene, actuation, self.inertias[0],
        )  # fmt: skip

    def stepper(self, dt: float, ground: Ground | None, scene: Scene, nominal: Model) -> World:
        """The motors' default gains are the nominal robot's, so they know of no payload."""
        moving = tuple(entity for entity in self.objects if entity.loose or entity.jointed)
        world = self.world(dt, ground, scene._replace(objects=moving + scene.objects))
        own = {key: getattr(self.parameters, key) for key in _MOTOR_PARAMETERS}
        if changes := {k: v for k, v in own.items() if v != getattr(nominal.parameters, k)}:
            nominal = nominal.with_parameters(changes)
        if self.joint_names and (tuned := nominal.multibody):
            world.drives[:, motor.KP : motor.KI + 1] = tuned.gains(dt).T
        set_up_drives(world.drives, self.tree, self.parameters.motor_lag, dt)
        return world

    def with_parameters(self, changes: Mapping[str, Any]) -> Urdf:
        changed = super().with_parameters(changes)
        if [entity.name for entity in changed.objects] != [entity.name for entity in self.objects]:
            raise InputError("this would change the loose objects. Set it under 'model' instead.")
        return changed

    def rebuilt(self, given: Mapping[str, Any]) -> Urdf:
        """As for any model, but the same file is not read again."""
        changed = object.__new__(type(self))
        changed._file = self._file
        type(self).__init__(changed, **given)
        return changed

    def state(self, **blocks: Any) -> Array:
        """As for any model. The joints are given by joint, and default to `robot.neutral`.

        Joints that a dict leaves out move as the loops require.
        """
        rest = state.at_rest(self.tree, self.tree.neutral())
        usual = self.space.split(np.pad(rest, (0, self.nx - len(rest))))
        given = dict(blocks)
        for name in {"joint_position", "joint_velocity"} & set(blocks) & set(usual):
            with within(name):
                blocks[name] = self.tree.by_joint(blocks[name], usual[name])
        x = super().state(**(usual | blocks))
        by_name = any(isinstance(value, Mapping) for value in given.values())
        return self._assembled(x, given) if by_name else x

    def start(self, blocks: Mapping[str, Any], ground: float) -> Array:
        x = super().start(self._starting_velocities(blocks), ground)
        if self.joint_names:
            with within("joint_position"):
                positions = x[self.joints.positions]
                require_within(self.joint_names, positions, self.robot.position_limits)
                for ball in self.tree.balls:
                    joint, angle = (
                        self.tree.joints[self.joint_names[ball[0]]],
                        np.linalg.norm(positions[ball]),
                    )
                    if angle > min(joint.upper, math.pi) + 1e-6:
                        limit = f"above its limit of {min(joint.upper, math.pi):g}"
                        raise InputError(f"this turns {joint.name} by {angle:g} rad, {limit}.")
        return self._assembled(x, blocks)

    def efforts(self, q: Array, v: Array, a: Array) -> Array:
        tree = self.tree
        tau = self.robot.inverse_dynamics(q, v, a) + tree.dofs[:, at.DAMPING] * v
        return assembling.motor_efforts(tree, q, tau - tree.spring_efforts(q))

    def dry_friction(self, v: Array) -> Array:
        return self.tree.of_joints[:, at.FRICTION] * np.minimum(
            np.maximum(v / _SLIDING_SPEED, -1.0), 1.0
        )

    def compensated(self, x: Array, u: Array, dt: float) -> Array:
        if self.free_body or not self.tree.dofs[:, at.FRICTION].any():
            return u
        v = (x + dt * self.f(x, u))[self.joints.velocities]
        return u + np.pad(self.dry_friction(v)[self.driven], (0, self.nu - self.own_inputs))

    def load(self, blocks: Mapping[str, Array], u: Array) -> Load:
        """The blocks include `joint_effort`. A motor at its top speed is saturated too."""
        if not len(self.driven):
            return super().load(blocks, u)
        effort, speed = (
            blocks[name][:, self.driven] for name in ("joint_effort", "joint_velocity")
        )
        most, fastest = self.tree.of_joints[self.driven][:, (at.EFFORT, at.SPEED)].T
        share, limited = np.abs(effort) / most, np.isfinite(most)
        saturated = np.maximum(share, np.abs(speed) / fastest) >= SATURATED
        return Load(effort * speed, share[:, limited], saturated[:, limited | np.isfinite(fastest)])

    def differentiable(self) -> Differentiable:
        """Its p is the whole tree, with much that only the plant reads."""
        given, tree, by_link = self.parameters, self.tree, ("payload", "link_mass", "link_length")
        found = {name: value for name, value in given if name in by_link and value}
        # A link's name wins over a pattern, so a zero must not stand for a link that one loads.
        links = tree.description.links
        bare = (link for link in links if not any(fnmatchcase(link, k) for k in given.payload))
        found["payload"] = dict.fromkeys(bare, 0.0) | given.payload
        found["gravity"] = {"": given.gravity}
        for name, column in (("joint_damping", at.DAMPING), ("rotor_inertia", at.ROTOR)):
            if values := tree.of_joints[:, column].tolist():
                found[name] = dict(zip(tree.joint_names, values, strict=True))
        return Differentiable(found, given, self.with_parameters, by_link)

    def jacobians(self, xs: Array, us: Array) -> tuple[Array, Array]:
        if not self._analytic:
            return super().jacobians(xs, us)
        AB = self._slopes(xs, us)[1]
        return AB[:, :, : self.nx], AB[:, :, self.nx :]

    def linearize_along(
        self, xs: Array, us: Array, p: Array, dt: float, max_step: float, method: int
    ) -> tuple[Array, Array]:
        """For a fixed base, the chain rule takes the analytic derivatives through RK4's stages."""
        if not self._analytic or method != discrete.RK4:
            return super().linearize_along(xs, us, p, dt, max_step, method)
        steps, nx = max(1, int(np.ceil(dt / max_step - 1e-9))), self.nx
        x, F = xs[: len(us)], np.tile(np.eye(nx, nx + self.nu), (len(us), 1, 1))
        for _ in range(steps):
            start, F_start, rate, F_rate = x, F, 0.0 * x, 0.0 * F
            for reach, weight in np.multiply(STAGES, (dt / steps, dt / steps / 6.0)):
                rate, AB = self._slopes(start + reach * rate, us)
                F_rate = AB[:, :, :nx] @ (F_start + reach * F_rate)
                F_rate[:, :, nx:] += AB[:, :, nx:]
                x, F = x + weight * rate, F + weight * F_rate
        return x, F

    def clearances(self, xs: Array, obstacles: Array) -> tuple[Array, Array]:
        if self.free_body:
            return super().clearances(xs, obstacles)
        rounds, qs = self._capsules, np.ascontiguousarray(xs[:, : self.tree.nq])
        gaps, slopes = np.empty((len(xs), len(rounds))), np.zeros((len(xs), len(rounds), self.nx))
        clearance.clearances(self.tree.array, rounds, obstacles, qs, gaps, slopes)
        return gaps, slopes

    @property
    def obstacle_axes(self) -> tuple[str, ...]:
        return ("x", "y", "z")

    def shapes(self, x: Array) -> list[Shape]:
        return self.visuals.shapes(self.robot.forward_kinematics(state.split(self.tree, x)[0]))

    @functools.cached_property
    def _capsules(self) -> Array:
        return clearance.capsules(self.tree)

    @property
    def _analytic(self) -> bool:
        """Whether `_slopes` holds."""
        return not (self.free_body or self.actuators or mechanism.is_mechanism(self.tree))

    def _starting_velocities(self, blocks: Mapping[str, Any]) -> dict[str, Any]:
        """Return these blocks, with the file's velocities where they give none."""
        tree, found = self.tree, dict[str, Any]()
        above = {joint.child: joint.start_velocity for joint in tree.description.joints.values()}
        for i, link in enumerate(tree.bodies):
            if (twist := above.get(link)) is not None:
                linear, angular = body_blocks(link if i else "")[2:]
                found |= {linear.name: twist[:3], angular.name: twist[3:]}
        if (speeds := tree.started("start_velocity", np.zeros(len(tree.joints)))).any():
            found["joint_velocity"] = speeds
        return found | dict(blocks)

    def _assembled(self, x: Array, blocks: Mapping[str, Any]) -> Array:
        """Return x with its loops closed, by moving the joints that these blocks do not give."""
        tree = self.tree
        if not tree.closures:
            return x
        placed, moving = (
            ~np.isnan(tree.by_joint(blocks.get(name), math.nan))
            for name in ("joint_position", "joint_velocity")
        )
        q, v = state.split(tree, x)
        with within("joint_position"):
            q = assembling.assemble(tree, q, placed)
        return np.append(
            state.join(tree, q, assembling.velocity_near(tree, q, v, moving)),
            x[tree.nq + tree.nv :],
        )

    def _slopes(self, xs: Array, us: Array) -> tuple[Array, Array]:
        """Return f and [∂f/∂x, ∂f/∂u] of a fixed base at each row."""
        n, damping = self.tree.nv, self.tree.dofs[:, at.DAMPING]
        q, v = xs[:, :n], xs[:, n:]
        tau = self.tree.spring_efforts(q) - damping * v
        tau[:, self.driven] += us
        by_q, by_v, by_tau = self.robot.forward_dynamics_derivatives(q, v, tau)
        by_q = by_q - by_tau * self.tree.dofs[:, at.STIFFNESS]
        AB = np.zeros((len(xs), 2 * n, 2 * n + self.nu))
        AB[:, :n, n : 2 * n] = np.eye(n)
        AB[:, n:] = np.concatenate((by_q, by_v - by_tau * damping, by_tau[:, :, self.driven]), 2)
        return self.f(xs, us), AB

    def _blocks(self) -> tuple[Block, ...]:
        tree = self.tree
        blocks = [b for i, link in enumerate(tree.bodies) for b in body_blocks(link if i else "")]
        blocks += state.joint_blocks(tree)
        links = {link: tree.description.links[link] for link in list(tree.bodies)[1:]}
        links |= {entity.name: entity.description.links[entity.name] for entity in self.objects}
        taken = [b.name for b in blocks] + [
            b.name for o in self.objects for b in body_blocks(o.name)
        ]
        for link in (link for link in links if taken.count(f"{link}_velocity") > 1):
            place = links[link].place
            problem = f"the floating link '{link}' would give a second state named {link}_velocity"
            raise InputError(f"{place}: {problem}. Rename it.", "path")
        return tuple(blocks)
