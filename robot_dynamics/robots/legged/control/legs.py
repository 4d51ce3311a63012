"""The leg controller: it stands a quadruped up, follows the MPC's plan, and lets it down."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robot_dynamics.control.controller import Controller, ControllerSettings
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel, Outputs
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import EMPTY, SECOND, JointState, finite
from robot_dynamics.models.free_body import BODY_SIZE, FALLEN_TILT, ORIENTATION
from robot_dynamics.models.model import Model
from robot_dynamics.references.reference import Reference
from robot_dynamics.robots.legged.control import leg_law
from robot_dynamics.robots.legged.control.leg_law import POSITION, VELOCITY
from robot_dynamics.robots.legged.models import feet
from robot_dynamics.robots.legged.models.quadruped import Quadruped
from robot_dynamics.robots.legged.models.quadruped_srb import FALLEN_HEIGHT

# These are in units of the standing height h and the time √(h / g).
_TUCK_TIME, _RISE_TIME, _REST_TIME = 3.0, 4.0, 6.0  # how long each takes
_STEP_HEIGHT, _SWING_TIME = 0.27, 0.87  # the height of a step, and the time for it in a trot
_MIN_STEP_HEIGHT = 0.05  # the lowest step that is any use
_GROUND_LAG = 0.6
_TARGETS = ("effort", "position", "velocity")  # The rows of a command.
_MAX_SLOPE = 0.7  # [rad]
_BANDWIDTH = 40.0  # [rad/s]


class LegSettings(ControllerSettings):
    """The defaults come from the robot's size and motors."""

    swing_height: float | None = setting(
        None, "default: 0.27 standing heights, or what the motors' speed allows", "m", gt=0, le=10
    )
    bandwidth: float | None = setting(
        None, "of a swinging foot; default: 40, or what the delays allow", "rad/s", gt=0, le=1e3
    )
    timeout: float = setting(
        0.2, "silence of the MPC after which the robot lies down", "s", gt=0, le=1e6
    )


def refuse_weak_motors(model: Model) -> None:
    """Raise an InputError if a URDF's legs cannot carry it."""
    if weakness := model.weakness():
        raise InputError(f"{weakness}. Check the file's effort limits, or set model.max_effort.")


class Legs(Controller):
    """It also sends `footing`: where the soles and the ground are, once the robot is up."""

    name = "legs"
    Settings = LegSettings
    needs_motor_pid = False
    settings: LegSettings
    model: Quadruped

    def __init__(
        self, settings: Any, model: Model, reference: Reference, estimate: Channel
    ) -> None:
        if not isinstance(model, Quadruped):
            raise InputError("this is for a model of the type 'quadruped'. Choose another.", "type")
        super().__init__(settings, model, reference, estimate)
        refuse_weak_motors(model)
        self._ports = {port.name: port for port in feet.PORTS}
        plans = (Channel(port.name, port.signal, repeated=True) for port in feet.PORTS)
        self.inputs = (*(c for c in self.inputs if c not in reference.inputs), *plans)
        self.outputs += (Channel(feet.FOOTING, JointState, self.period, estimate.delay),)

        body, T = model.lumped.parameters, model.lumped.time_unit
        highest = 0.28 * _SWING_TIME * T * model.foot_speeds[2]  # [m] of a swing at top speed
        if (lack := _MIN_STEP_HEIGHT * body.standing_height / highest) > 1.0:
            raise InputError(
                f"the motors are too slow to walk: they lift a foot by {1e3 * highest:.2g} mm in a"
                f" step, and need at least {lack:.2g} times their speed. Check the file's velocity"
                " limits, or set model.max_velocity."
            )
        self._loop_delay += model.parameters.motor_lag
        lag = self._loop_delay + self.period / SECOND
        self._robot = np.array(
            (
                *(body.standing_height, T, body.mass, *body.inertia, *model.center),
                settings.swing_height or min(_STEP_HEIGHT * body.standing_height, highest),
                settings.bandwidth or min(_BANDWIDTH, 0.2 / lag),
            )
        )
        self._time_unit = T
        self._lowest = float(FALLEN_HEIGHT * body.standing_height - model.center[2])  # of the base
        # As much damping as a joint bears at this rate, for motors that only take torques.
        self._damping = 0.3 * model.inertias[0] / lag

    def prepare(self) -> None:
        super().prepare()
        self.reset()
        x = self.model.start({}, 0.0)
        self._hold(0.0, x, self.model.standing, self.model.standing, 0.0, 1.0)
        self._walk(0.0, x)
        leg_law.fit_ground(self._memory, x, 1.0, _MAX_SLOPE, self._footing)

    def reset(self) -> None:
        super().reset()
        self._plan, self._plan_time = np.zeros(feet.INPUT_SIZE), -math.inf
        self._memory = np.zeros((4, leg_law.FOOT_SIZE))
        self._footing = np.zeros(len(feet.FOOTING_NAMES))
        self._command = np.zeros((3, self.model.own_inputs))
        self._by_key = dict(zip(_TARGETS, self._command, strict=True))  # Views of its rows.
        self._up, self._fallen, self._t = False, False, -math.inf
        self._down_until, self._lying_down = -math.inf, (-math.inf, self.model.lying)
        self._moves: list[tuple[float, float, Array, Array, float]] | None = None

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if (port := self._ports.get(channel)) is None:
            super().receive(channel, signal, now)
        elif (values := port.read(signal)) is not None and finite(values):
            self._plan[port.inputs], self._plan_time = values, now / SECOND
        else:
            self.health.drop(channel, now)

    def update(self, now: int) -> Outputs:
        outputs = super().update(now)
        footing = self._footing.copy() if self._up else EMPTY
        return [*outputs, (feet.FOOTING, JointState(self._stamp, feet.FOOTING_NAMES, footing))]

    def command(self, t: float, x: Array) -> dict[str, Array]:
        dt, self._t = min(t - self._t, 1.0), t
        if dt > min(self.settings.timeout, 0.5):  # The motors have let it down meanwhile.
            self._up, self._moves = False, None
        if self._must_lie_down(t, x):
            return self._lie_down(t, x)
        if self._up and self._plan[feet.ACTIVE]:
            self._moves = None
            self._walk(t, x)
        else:
            self._stand(t, x)
        share = -math.expm1(-dt / (_GROUND_LAG * self._time_unit)) if self._up else 1.0
        leg_law.fit_ground(self._memory, x, share, _MAX_SLOPE, self._footing)
        return self._by_key

    def _lie_down(self, t: float, x: Array) -> dict[str, Array]:
        """A robot that is still on its feet lies down first. Then its motors apply damping."""
        joints, speeds = np.split(x[BODY_SIZE:], 2)
        if self._up:
            self._lying_down = t, joints.copy()
        self._up, self._moves, (start, before) = False, None, self._lying_down
        time = _RISE_TIME * self._time_unit
        if self._fallen or t > start + time:
            return {"velocity": 0.0 * speeds, "effort": -self._damping * speeds}
        self._hold((t - start) / time, x, before, self.model.lying, time, 1.0)
        return self._by_key

    def _must_lie_down(self, t: float, x: Array) -> bool:
        """After a fall it stays down. After a silence it gets up again, once it has lain still."""
        *position, qx, qy = x[: ORIENTATION + 2].tolist()
        ground = feet.ground_under(self._footing[feet.GROUND :], position)
        low = self._up and position[2] - ground < self._lowest
        up = 1.0 - 2.0 * (qx * qx + qy * qy)  # The cosine of its tilt.
        if not self._fallen and (up < math.cos(FALLEN_TILT) or low):
            self._fallen = True
            self.health.alarm = "the robot fell, so its motors are in damping mode"
            self.health.count("falls", self._stamp, self.health.alarm)
        if self._fallen or self._plan_time == -math.inf:  # Until the first plan, it stands.
            return self._fallen
        if t + self._loop_delay - self._plan_time > self.settings.timeout:
            if t > self._down_until:
                self.health.alarm = "the MPC has stopped sending plans; lying down"
                self.health.count("lost plans", self._stamp, self.health.alarm)
            self._down_until = t + _REST_TIME * self._time_unit
        elif t > self._down_until:
            self.health.alarm = ""
        return t <= self._down_until

    def _stand(self, t: float, x: Array) -> None:
        """Go to the standing pose, by way of the lying one if the feet are not under the body."""
        model, T = self.model, self._time_unit
        if self._moves is None:
            joints = x[BODY_SIZE : BODY_SIZE + model.own_inputs].copy()
            now, standing = (model.feet(model.level(q)) for q in (joints, model.standing))
            lack = np.linalg.norm(now - standing, axis=1).max() / model.height
            if self._up or (now - standing)[:, 2].mean() < 0.3 * model.height:  # It is on its feet.
                risen = t + _RISE_TIME * T * max(lack, 0.1)
                self._moves = [(t, risen, joints, model.standing, 1.0)]
            else:
                tucked = t + _TUCK_TIME * T * min(np.abs(joints - model.lying).max(), 1.0)
                self._moves = [
                    (t, tucked + 1e-3, joints, model.lying, 0.0),
                    (tucked, tucked + _RISE_TIME * T, model.lying, model.standing, 1.0),
                ]
        while len(self._moves) > 1 and t >= self._moves[0][1]:
            del self._moves[0]
        start, end, before, after, load = self._moves[0]
        self._hold(min((t - start) / (end - start), 1.0), x, before, after, end - start, load)
        self._up |= t >= end

    def _hold(
        self, s: float, x: Array, before: Array, after: Array, time: float, load: float
    ) -> None:
        command, model = self._command, self.model
        command[POSITION] = before + s * s * (3.0 - 2.0 * s) * (after - before)
        command[VELOCITY] = 6.0 * s * (1.0 - s) / max(time, 1e-3) * (after - before)
        leg_law.hold(model.tree.array, model.leg_table, self._robot, self._memory, x, load, command)

    def _walk(self, t: float, x: Array) -> None:
        model = self.model
        leg_law.walk(
            model.tree.array, model.leg_table, self._robot, self._memory, x, self._plan,
            model.standing, t + self._loop_delay, self.period / SECOND, self._command,
        )  # fmt: skip
