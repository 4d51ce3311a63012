"""What the legs do when: stand up, follow the MPC's plan, lie down, or only damp."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.control.commands import Command
from robot_dynamics.control.loop import ControlLaw
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Part
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.signals import SECOND, JointState, nanoseconds
from robot_dynamics.models.free_body import BODY_SIZE, FALLEN_TILT, ORIENTATION
from robot_dynamics.robots.legged.control.footing import footing_buffer
from robot_dynamics.robots.legged.control.leg_law import LegLaw
from robot_dynamics.robots.legged.models import feet
from robot_dynamics.robots.legged.models.quadruped import Quadruped
from robot_dynamics.robots.legged.models.quadruped_srb import FALLEN_HEIGHT

# These are in units of the time √(h / g), for the standing height h.
_TUCK_TIME, _RISE_TIME, _REST_TIME = 3.0, 4.0, 6.0  # how long each takes
_GROUND_LAG = 0.6


class _Move(Record):
    """A smooth move of the joints between two times [s], with a share of the weight on the legs."""

    start: float = -math.inf
    end: float = -math.inf
    before: Array
    after: Array
    load: float

    def __init__(self, after: Array, load: float) -> None:
        self.before, self.after, self.load = after.copy(), after, load

    def begin(self, before: Array, start: float, time: float) -> None:
        self.before[:], self.start, self.end = before, start, start + time


class LegSequence(ControlLaw):
    """The law of the part `legs`. It reports `footing`, which is empty until the robot is up."""

    plan: Array  # The MPC's last command,
    planned_at: float = -math.inf  # and when it came [s].
    delay: float  # [s] from an estimate until its command takes effect
    timeout: float  # [s] of the MPC's silence, after which the robot lies down
    _legs: LegLaw
    _period: float
    _time_unit: float
    _lowest: float  # [m] of the base, below which the robot has fallen
    _damping: Array  # [N·m·s/rad] of each joint
    _plane: Array  # The ground in `footing`.
    _joints: Array
    _t: float = -math.inf
    _is_up: bool
    _has_fallen: bool
    _is_rising: bool  # Whether these two moves are planned.
    _tucking: _Move
    _rising: _Move
    _lying_down: _Move
    _down_until: float = -math.inf  # [s] It rests after a silence, with an alarm.

    def __init__(
        self, part: Part, model: Quadruped, lift: float, bandwidth: float, damping: Array
    ) -> None:
        self._part, self._model, self.reports = part, model, (footing := footing_buffer(),)
        self._legs = LegLaw(model, lift, bandwidth, footing.values)
        self._period, self._time_unit = part.period / SECOND, model.lumped.time_unit
        self._lowest = FALLEN_HEIGHT * model.lumped.parameters.standing_height - model.center[2]
        self._damping, self._plane = damping, footing.values[feet.GROUND :]
        self.plan, self._joints = np.zeros(feet.INPUT_SIZE), np.zeros(model.own_inputs)
        self._tucking, self._rising = _Move(model.lying, 0.0), _Move(model.standing, 1.0)
        self._lying_down = _Move(model.lying, 1.0)

    @method
    def command(self, t: float, x: Array, command: Command) -> None:
        joints = self._joints
        for i in range(len(joints)):
            joints[i] = x[BODY_SIZE + i]
        dt, self._t = min(t - self._t, 1.0), t
        if dt > min(self.timeout, 0.5):  # The motors have let it down meanwhile.
            self._is_up = self._is_rising = False
        command.has_position = command.has_velocity = True
        if self._must_lie_down(t, x):
            self._lie_down(t, x, command)
            return
        if self._is_up and self.plan[feet.ACTIVE] != 0.0:
            self._is_rising = False
            self._legs.walk(x, self.plan, t + self.delay, self._period, command)
        else:
            if not self._is_rising:
                self._plan_rising(t)
            is_tucked = t >= self._tucking.end
            self._follow(self._rising if is_tucked else self._tucking, t, x, command)
            self._is_up |= is_tucked and t >= self._rising.end
        share = -math.expm1(-dt / (_GROUND_LAG * self._time_unit)) if self._is_up else 1.0
        self._legs.fit_ground(x, share)

    @method
    def report(self, stamp: int) -> None:
        footing = self.reports[0]
        if self._is_up:
            footing.stamp, footing.sent, footing.replaced = stamp, True, False
        else:
            self._report_no_footing(stamp)

    @method
    def _must_lie_down(self, t: float, x: Array) -> bool:
        """After a fall it stays down. After a silence it gets up again, once it has lain still."""
        qx, qy = x[ORIENTATION], x[ORIENTATION + 1]
        low = self._is_up and x[2] - feet.ground_under(self._plane, x) < self._lowest
        up = 1.0 - 2.0 * (qx * qx + qy * qy)  # The cosine of its tilt.
        if not self._has_fallen and (up < math.cos(FALLEN_TILT) or low):
            self._fall(t)
        if self._has_fallen or self.planned_at == -math.inf:  # Until the first plan, it stands.
            return self._has_fallen
        if t + self.delay - self.planned_at > self.timeout:
            if t > self._down_until:
                self._lose_plans(t)
            self._down_until = t + _REST_TIME * self._time_unit
        elif t > self._down_until > -math.inf:
            self._end_rest()
        return t <= self._down_until

    @method
    def _lie_down(self, t: float, x: Array, command: Command) -> None:
        """A robot that is still on its feet lies down first. Then its motors apply damping."""
        if self._is_up:
            self._plan_lying_down(t)
        self._is_up = self._is_rising = False
        if self._has_fallen or t > self._lying_down.end:
            count, command.has_position = len(self._joints), False
            for i in range(count):
                command.velocity[i] = 0.0
                command.u[i] = -self._damping[i] * x[BODY_SIZE + count + i]
        else:
            self._follow(self._lying_down, t, x, command)

    @method
    def _follow(self, move: _Move, t: float, x: Array, command: Command) -> None:
        time = move.end - move.start
        s = min((t - move.start) / time, 1.0)
        for i in range(len(move.before)):
            way = move.after[i] - move.before[i]
            command.position[i] = move.before[i] + s * s * (3.0 - 2.0 * s) * way
            command.velocity[i] = 6.0 * s * (1.0 - s) / max(time, 1e-3) * way
        self._legs.hold(x, move.load, command)

    def _plan_rising(self, t: float) -> None:
        """Go to the standing pose, by way of the lying one if the feet are not under the body."""
        model, joints, T = self._model, self._joints, self._time_unit
        now, standing = (model.feet(model.level(q)) for q in (joints, model.standing))
        if self._is_up or (now - standing)[:, 2].mean() < 0.3 * model.height:  # It is on its feet.
            lack = np.linalg.norm(now - standing, axis=1).max() / model.height
            self._tucking.end = -math.inf
            self._rising.begin(joints, t, _RISE_TIME * T * max(lack, 0.1))
        else:
            time = _TUCK_TIME * T * min(np.abs(joints - model.lying).max(), 1.0)
            self._tucking.begin(joints, t, time + 1e-3)
            self._rising.begin(model.lying, t + time, _RISE_TIME * T)
        self._is_rising = True

    def _plan_lying_down(self, t: float) -> None:
        self._lying_down.begin(self._joints, t, _RISE_TIME * self._time_unit)

    def _report_no_footing(self, stamp: int) -> None:
        self.reports[0].put(JointState(stamp, feet.FOOTING_NAMES))

    def _fall(self, t: float) -> None:
        self._has_fallen = True
        self._raise_alarm("falls", t, "the robot fell, so its motors are in damping mode")

    def _lose_plans(self, t: float) -> None:
        self._raise_alarm("lost plans", t, "the MPC has stopped sending plans; lying down")

    def _end_rest(self) -> None:
        self._down_until, self._part.health.alarm = -math.inf, ""

    def _raise_alarm(self, what: str, t: float, alarm: str) -> None:
        self._part.health.alarm = alarm
        self._part.health.count(what, nanoseconds(t), alarm)
