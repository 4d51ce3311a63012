"""The quadruped's MPC part: the sequence of an update, and what to do if it fails."""

from __future__ import annotations

import math
import time
from typing import Any

import numpy as np

from robot_dynamics.control.controller import Controller
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.vectors import put, vec
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.parts.durations import Durations
from robot_dynamics.core.parts.part import PREDICTION, Channel, Outputs
from robot_dynamics.core.signals import SECOND, JointState, Poses, by_name, finite, nanoseconds
from robot_dynamics.models.free_body import BODY_SIZE, GROUND
from robot_dynamics.models.model import Model
from robot_dynamics.references.reference import Reference
from robot_dynamics.robots.legged.control.contacts import ContactSchedule
from robot_dynamics.robots.legged.control.legs import refuse_weak_motors
from robot_dynamics.robots.legged.control.load import LoadObserver
from robot_dynamics.robots.legged.control.plan import Plan
from robot_dynamics.robots.legged.control.problem import Horizon
from robot_dynamics.robots.legged.control.settings import MpcSettings
from robot_dynamics.robots.legged.control.stepping import Stepping
from robot_dynamics.robots.legged.models import feet
from robot_dynamics.robots.legged.models.quadruped import Quadruped, as_rigid_body
from robot_dynamics.robots.legged.models.quadruped_srb import FRICTION, QuadrupedSrb, hip_in_body
from robot_dynamics.robots.legged.references.walking import Walking

_HORIZON = 2.3  # in units of the time √(h / g), for the standing height h
_MAX_PLAN_AGE = 1  # The oldest plan, in updates, that is better than a late one.
_GAIT_LEAD_TICKS = 3  # ticks before a change of gait, so that the plan can prepare for it
_FOOTING_TIMEOUT = 0.25  # [s] after which real legs count as gone
_NO_POSES = np.empty((0, 7))


@kernel
def _write_input(
    forces: Array, footholds: Array, landings: Array, start: float, tick: float, u: Array
) -> None:
    """`landings` counts ticks from `start` [s]. It is zero for a foot that stands."""
    u[feet.ACTIVE] = 1.0
    for foot in range(len(landings)):
        swings = landings[foot] > 0.0
        put(u, feet.FORCES + 3 * foot, (0.0, 0.0, 0.0) if swings else vec(forces[foot], 0))
        put(u, feet.FOOTHOLDS + 3 * foot, vec(footholds[foot], 0))
        u[feet.TOUCHDOWNS + foot] = start + landings[foot] * tick if swings else 0.0


class QuadrupedMpc(Controller):
    """Plans the ground forces of a single rigid body, with feet placed by velocity feedback."""

    name = "quadruped_mpc"
    Settings = MpcSettings
    settings: MpcSettings
    model: QuadrupedSrb
    reference: Walking
    _footing: JointState | None

    def __init__(
        self, settings: Any, model: Model, reference: Reference, estimate: Channel
    ) -> None:
        self._has_legs = isinstance(model, Quadruped)
        if self._has_legs:
            refuse_weak_motors(model)
        model = as_rigid_body(model)[0]
        super().__init__(settings, model, reference, estimate)
        if self._has_legs:
            self.inputs += (Channel(feet.FOOTING, JointState, repeated=True),)
        if not (isinstance(model, QuadrupedSrb) and isinstance(reference, Walking)):
            raise InputError("'quadruped_mpc' walks a quadruped. Choose another.", "type")
        self.refuse_weakness("max_foot_force")
        self._tick = self.period / SECOND
        horizon = settings.horizon or max(0.4, _HORIZON * model.time_unit)
        self._stages = max(2, math.ceil(horizon / self._tick - 1e-9))
        self.outputs = (*self.outputs, Channel(PREDICTION, Poses, self.period, estimate.delay))

    def prepare(self) -> None:
        super().prepare()
        real_time, self.real_time = self.real_time, False  # Compiling misses every deadline.
        self.reset()
        x = self.model.start({"velocity": (1, 0, 0)}, self.reference.ground)[:BODY_SIZE]
        soles = self.model.stance(x, self.reference.ground).ravel()
        self._footing = JointState(
            0, feet.FOOTING_NAMES, np.append(soles, self.reference.motion.plane)
        )
        for k in range(2):
            self.command(k * self._tick, x)
        self.plan.poses()
        self.real_time = real_time

    def reset(self) -> None:
        super().reset()
        self._load = LoadObserver(self.model, self.reference.ground)
        self._stepping = Stepping(self.model, self.reference)
        hips = np.array([hip_in_body(self.model.p, i) for i in range(len(feet.FEET))])
        self.plan = Plan(Horizon.zeros(self._stages, self._tick, self._load.p, hips))
        self._contacts: ContactSchedule | None = None  # None while the legs just hold their pose.
        self._updated = self._planned = 0  # The ticks of its last update, and of its last plan.
        self._footing = None
        self._soles: Array | None = None  # (4, 3), if real legs say where they are
        self._durations = Durations()
        self._began, self._used = time.perf_counter_ns(), time.thread_time_ns()
        self.retune(self.settings)

    def retune(self, settings: MpcSettings) -> None:
        self.settings = settings
        self.plan.set_weights(settings.weights)
        deadline = settings.deadline * self._tick if self.real_time else math.inf
        self.plan.solver.limit(settings.max_iterations, deadline)
        self._load.p[FRICTION] = settings.friction_margin * self.model.parameters.friction

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if channel == feet.FOOTING:
            self._footing = signal
        else:
            super().receive(channel, signal, now)

    def update(self, now: int) -> Outputs:
        self._began, self._used = time.perf_counter_ns(), time.thread_time_ns()
        outputs = super().update(now)
        poses = self.plan.poses() if self._contacts else _NO_POSES
        if self.real_time:
            self._durations.add(time.perf_counter_ns() - self._began)
            if self._stamp % SECOND < self.period:
                self.health.metrics |= self._durations.metrics("mpc_update")
        return [*outputs, (PREDICTION, Poses(self._stamp, poses))]

    def command(self, t: float, x: Array) -> Array:
        x = self.reference.centered(x)
        if self._has_legs and not self._find_footing(t, x):
            self.reference.motion.wait(t, x)
            self._stepping.skip_settling()
            self._contacts, u = None, self.model.safe_input()
        else:
            u = self._update(t, self._load.update(t, x, self._loop_delay))
        self._load.sent(t + self._loop_delay, u)
        return u

    def _find_footing(self, t: float, x: Array) -> bool:
        """Take the ground and the soles from real legs. False while they are not up, or silent."""
        signal = self._footing
        values = by_name(signal.position, signal.name, feet.FOOTING_NAMES) if signal else None
        if (
            not signal
            or values is None
            or not finite(values)
            or t - signal.stamp / SECOND > _FOOTING_TIMEOUT
        ):
            return False
        self.reference.motion.plane = plane = values[feet.GROUND :]
        self._soles = values[: feet.GROUND].reshape(4, 3)
        self._load.stand_on(plane, x, self._soles, self.plan.horizon.landings)
        return True

    def _update(self, t: float, x: Array) -> Array:
        plan, horizon, number = self.plan, self.plan.horizon, nanoseconds(t) // self.period
        self.reference.motion.follow(t, x)
        self.reference.motion.look_ahead(self._tick, horizon.reference)
        if fall := self.model.fall(x, self._load.p[GROUND]):
            return self._hold(fall, "falls")

        contacts, ticks = self._contacts, number - self._updated
        if contacts is None or ticks >= self._stages:
            if not self._stepping.may_begin(t, x):
                return self.model.safe_input()
            contacts, ticks = self._take_over(t, x, number), 0
        self._updated = number
        for _ in range(ticks):
            contacts.advance()
        if self._soles is not None:
            np.copyto(horizon.feet, self._soles, where=contacts.rows[0, :, None])
        gait, urgent = self._stepping.gait(t, x, contacts.gait, horizon.feet)
        if gait != contacts.gait:
            contacts.change(gait, 0 if urgent else _GAIT_LEAD_TICKS)

        failure, age = plan.solve(x, ticks, contacts), number - self._planned
        if self.real_time and self._too_late(age):
            failure = failure or "it came too late"
        if not failure:
            plan.accept()
            self._planned, age, self.health.alarm = number, 0, ""
        elif age >= self._stages:
            return self._hold(f"no plan ({failure}); standing", "updates without a plan")
        else:
            self.health.alarm = f"a solve failed ({failure}); following the last plan"
            self.health.count("failed solves", self._stamp, self.health.alarm)
        u, start = np.empty(feet.INPUT_SIZE), number * self._tick + self._loop_delay
        _write_input(horizon.forces[age], horizon.feet, horizon.landings, start, self._tick, u)
        return u

    def _take_over(self, t: float, x: Array, number: int) -> ContactSchedule:
        """Begin on all feet, without any plan to fall back on."""
        gaits, stages = self.reference.gaits, self._stages
        self._contacts = ContactSchedule(list(gaits.values()), gaits["stand"], self._tick, stages)
        self.plan.begin(self._load.stance(t, x))
        self._planned = number - stages
        return self._contacts

    def _too_late(self, age: int) -> bool:
        """Tell whether to keep to the last plan, of this age in ticks, for want of time."""
        deadline = self.settings.deadline * self.period
        if time.perf_counter_ns() - self._began <= deadline:
            return False
        self.health.count("late updates", self._stamp, "an update missed its deadline")
        # On a busy machine all may be late, and then a late plan is better than a stale one.
        starved = time.thread_time_ns() - self._used < deadline
        return not (starved and age > _MAX_PLAN_AGE)

    def _hold(self, reason: str, what: str) -> Array:
        """Let the legs hold their pose; planning starts afresh from there."""
        if self._contacts or not self.health.alarm:
            self.health.count(what, self._stamp, reason)
        self._contacts, self.health.alarm = None, reason
        return self.model.safe_input()
