"""The sequence of an update of the quadruped's MPC, and what it does if that fails."""

from __future__ import annotations

import math
import time

import numpy as np

from robot_dynamics.control.commands import Command
from robot_dynamics.control.loop import ControlLaw
from robot_dynamics.core.geometry.rotations import about_z, put_quat
from robot_dynamics.core.geometry.vectors import put, vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.buffers import SignalBuffer
from robot_dynamics.core.parts.part import Part
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import method
from robot_dynamics.core.signals import SECOND, Poses, nanoseconds
from robot_dynamics.models.free_body import BODY_SIZE, GROUND
from robot_dynamics.robots.legged.control.contacts import ContactSchedule
from robot_dynamics.robots.legged.control.footing import Footing, KnownTerrain
from robot_dynamics.robots.legged.control.horizon import PREDICTED_YAW, Horizon
from robot_dynamics.robots.legged.control.load import LoadObserver
from robot_dynamics.robots.legged.control.plan import Plan
from robot_dynamics.robots.legged.control.stepping import Stepping
from robot_dynamics.robots.legged.models import feet
from robot_dynamics.robots.legged.models.quadruped_srb import (
    STANDING_HEIGHT,
    has_fallen,
    hip_in_body,
)
from robot_dynamics.robots.legged.references.walking import Walking
from robot_dynamics.robots.legged.references.walking_motion import BodyMotion, move_origin

_MAX_PLAN_AGE = 1  # The oldest plan, in updates, that is better than a late one.
_GAIT_LEAD_TICKS = 3  # ticks before a change of gait, so that the plan can prepare for it
_NO_POSES = np.empty((0, 7))


class _PathBuffer(SignalBuffer):
    poses: Matrix


class MpcLaw(ControlLaw):
    """The law of the part `quadruped_mpc`. It reports the path that it predicts."""

    plan: Plan
    contacts: ContactSchedule
    footing: Footing | None  # Only real legs send one.
    delay: float  # [s] from an estimate until its command takes effect
    _motion: BodyMotion
    _terrain: KnownTerrain | None
    _stepping: Stepping
    _payload: LoadObserver
    _path: _PathBuffer
    _center: Array  # of the body, in the base's frame
    _body: Array  # Its state, for when the command takes effect.
    _period: int
    _is_planning: bool  # Otherwise the legs just hold their pose.
    _updated: int  # The ticks of its last update,
    _planned: int  # and of its last plan.
    _has_alarm: bool
    _has_deadline: bool

    def __init__(self, part: Part, reference: Walking, stages: int, has_legs: bool) -> None:
        self._part, self._period, self._model = part, part.period, (model := reference.model)
        self._motion, self._center = reference.motion, reference.center
        self._stepping = Stepping(model, reference)
        self._payload = LoadObserver(model, reference.ground)
        self.footing = Footing() if has_legs else None
        ground = None if has_legs else reference.terrain
        uneven = ground and (reference.fixed or not ground.is_level)
        self._terrain = KnownTerrain(ground, reference.fixed) if ground and uneven else None
        hips = np.array([hip_in_body(model.p, i) for i in range(len(feet.FEET))])
        self.plan = Plan(Horizon(stages, part.period / SECOND, self._payload.p, hips))
        self.contacts = ContactSchedule(reference.limits.numbered, part.period / SECOND, stages)
        self._path = _PathBuffer(Poses(0, np.zeros((stages + 1, 7))))
        self._body, self.reports = np.zeros(BODY_SIZE), (self._path,)

    def start_clock(self, deadline: float) -> None:
        """Begin an update in real time, which is late after so long [ns]."""
        self._began, self._used = time.perf_counter_ns(), time.thread_time_ns()
        self._deadline, self._has_deadline = deadline, True
        self.plan.solver.stop_at = (self._used + deadline) / SECOND

    def stop_clock(self) -> int:
        """End that update, and return how long it took [ns]."""
        self._has_deadline, self.plan.solver.stop_at = False, math.inf
        return time.perf_counter_ns() - self._began

    @method
    def command(self, t: float, x: Array, command: Command) -> None:
        body, u, footing, horizon = self._body, command.u, self.footing, self.plan.horizon
        move_origin(x, self._center, body)
        for i in range(feet.INPUT_SIZE):  # With this input the legs hold their pose.
            u[i] = 0.0
        if footing and t > footing.valid_until:
            self._motion.follow(t, body, False)
            # Real legs say where their feet are, so there is no estimate to wait for.
            self._stepping.settled_at, self._is_planning = -math.inf, False
        else:
            if footing:
                put(self._motion.plane, 0, vec(footing.plane, 0))
                self._payload.stand_on(footing, body, horizon.landings)
            elif self._terrain:
                horizon.p[GROUND] = self._motion.plane[0] = self._terrain.under(body)
            self._payload.update(t, body, self.delay)
            self._motion.follow(t, body, True)
            self._motion.look_ahead(horizon.tick, horizon.reference)
            if has_fallen(body, horizon.p[GROUND], horizon.p[STANDING_HEIGHT]):
                self._fall(t)
            else:
                self._walk(t, u)
        self._payload.sent(t + self.delay, u)

    @method
    def report(self, stamp: int) -> None:
        if not self._is_planning:
            self._report_no_path(stamp)
            return
        path, prediction = self._path, self.plan.horizon.prediction
        for k in range(len(prediction)):
            put(path.poses[k], 0, vec(prediction[k], 0))
            put_quat(path.poses[k], 3, about_z(prediction[k, PREDICTED_YAW]))
        path.stamp, path.sent, path.replaced = stamp, True, False

    @method
    def _walk(self, t: float, u: Array) -> None:
        """Plan, and write the input, unless the legs are to go on holding their pose."""
        plan, horizon, contacts, body = self.plan, self.plan.horizon, self.contacts, self._body
        stages, footing = len(horizon.forces), self.footing
        number = round(t * SECOND) // self._period  # of this tick
        if not (self._is_planning and 0 <= number - self._updated < stages):
            if not self._stepping.may_begin(t, body):
                return
            self._take_over(t, number)
        ticks, self._updated = number - self._updated, number
        for _ in range(ticks):
            contacts.advance()
        for foot in range(len(horizon.feet)):
            if footing and contacts.rows[0, foot]:
                put(horizon.feet[foot], 0, vec(footing.soles[foot], 0))
        gait = self._stepping.gait(t, body, contacts, horizon.feet)
        if gait != contacts.gait:
            contacts.change(gait, 0 if self._stepping.is_urgent else _GAIT_LEAD_TICKS)

        is_solved = plan.solve(body, ticks, contacts)
        is_late = self._has_deadline and self._is_too_late(t, number - self._planned)
        if is_solved and not is_late:
            plan.accept()
            self._planned = number
            if self._has_alarm:
                self._clear_alarm()
        elif not self._fall_back(t, number - self._planned < stages):
            return
        forces, start = horizon.forces[number - self._planned], number * horizon.tick + self.delay
        u[feet.ACTIVE] = 1.0
        for foot in range(len(forces)):
            put(u, feet.FOOTHOLDS + 3 * foot, vec(horizon.feet[foot], 0))
            if horizon.landings[foot] > 0.0:
                u[feet.TOUCHDOWNS + foot] = start + horizon.landings[foot] * horizon.tick
            else:
                put(u, feet.FORCES + 3 * foot, vec(forces[foot], 0))

    def _take_over(self, t: float, number: int) -> None:
        """Begin on all feet, without any plan to fall back on."""
        self.contacts.stand()
        self.plan.horizon.begin(self._payload.stance(t, self._body))
        self._is_planning, self._updated = True, number
        self._planned = number - len(self.plan.horizon.forces)

    def _is_too_late(self, t: float, age: int) -> bool:
        """Tell whether to keep to the last plan, of this age in ticks, for want of time."""
        if time.perf_counter_ns() - self._began <= self._deadline:
            return False
        self._part.health.count("late updates", nanoseconds(t), "an update missed its deadline")
        # On a busy machine all may be late, and then a late plan is better than a stale one.
        starved = time.thread_time_ns() - self._used < self._deadline
        return not (starved and age > _MAX_PLAN_AGE)

    def _fall_back(self, t: float, has_plan: bool) -> bool:
        """Count a solve that cannot be used, and return `has_plan`."""
        health, failure = self._part.health, self.plan.solver.failure or "it came too late"
        if has_plan:
            health.alarm = f"a solve failed ({failure}); following the last plan"
            health.count("failed solves", nanoseconds(t), health.alarm)
            self._has_alarm = True
        else:
            self._hold(t, f"no plan ({failure}); standing", "updates without a plan")
        return has_plan

    def _fall(self, t: float) -> None:
        self._hold(t, self._model.fall(self._body, self._payload.p[GROUND]), "falls")

    def _hold(self, t: float, reason: str, what: str) -> None:
        """Let the legs hold their pose; planning starts afresh from there."""
        health = self._part.health
        if self._is_planning or not health.alarm:
            health.count(what, nanoseconds(t), reason)
        self._is_planning, self._has_alarm, health.alarm = False, True, reason

    def _clear_alarm(self) -> None:
        self._has_alarm, self._part.health.alarm = False, ""

    def _report_no_path(self, stamp: int) -> None:
        self._path.put(Poses(stamp, _NO_POSES))
