"""The quadruped's MPC part: when to step, the update's sequence, and what to do if it fails."""

from __future__ import annotations

import math
import time
from typing import Any

import numpy as np

from robot_dynamics.control import footholds, mpc_problem
from robot_dynamics.control.contacts import ContactSchedule
from robot_dynamics.control.controller import Controller, ControllerSettings
from robot_dynamics.control.load import LoadObserver
from robot_dynamics.control.mpc_problem import CONSTRAINTS, PREDICTED_YAW, VARIABLES, MpcProblem
from robot_dynamics.control.qp import Solver
from robot_dynamics.errors import InputError
from robot_dynamics.geometry.rotations import about_z, put_quat
from robot_dynamics.geometry.vectors import put, vec
from robot_dynamics.jit import Array, kernel
from robot_dynamics.models import feet
from robot_dynamics.models.free_body import BODY_SIZE, GROUND, SPIN, VELOCITY
from robot_dynamics.models.model import Model
from robot_dynamics.models.quadruped import Quadruped, as_rigid_body
from robot_dynamics.models.quadruped_srb import FRICTION, QuadrupedSrb
from robot_dynamics.parts.durations import Durations
from robot_dynamics.parts.part import PREDICTION, Channel, Outputs
from robot_dynamics.references.gaits import Gait
from robot_dynamics.references.reference import Reference
from robot_dynamics.references.walking import Walking
from robot_dynamics.references.walking_motion import AT_ANGLES, ROW_SIZE
from robot_dynamics.settings import NonNegative, Settings, setting
from robot_dynamics.signals import SECOND, JointState, Poses, by_name, finite, nanoseconds

Three = tuple[NonNegative, NonNegative, NonNegative]
Two = tuple[NonNegative, NonNegative]

# These are in units of the standing height h and the time √(h / g).
_HORIZON = 2.3
_PUSHED = 0.25  # distance of the capture point from the middle of the feet at which it steps
_CALM, _CALM_FOR = 0.06, 2.0  # speed below which, for this long, it stands again
_SETTLING = 1.2  # time for the estimate to settle, before the feet are placed by it
_FRESH = 1  # The oldest plan, in updates, that is better than a late one.
_NOTICE = 3  # ticks before a change of gait, so that the plan can prepare for it
_STALE = 0.25  # [s] after which real legs count as gone
_SOLVER = {
    "scaling": 0,
    "eps_abs": 2e-4,
    "eps_rel": 2e-4,
    "check_dualgap": False,
    "alpha": 1.25,  # From a good start, the usual 1.6 overshoots and takes twice the iterations.
    "check_termination": 5,
    "adaptive_rho_interval": 25,  # The default goes by the clock, and would not repeat.
}


class Weights(Settings):
    """Q and R, for errors in units of the standing height h, the time √(h / g) and the weight."""

    orientation: Three = setting((2.0, 2.0, 10.0), "roll, pitch and yaw", live=True)
    angular_velocity: Three = setting((0.1, 0.1, 2.0), "about x, y and z", live=True)
    position: Two = setting((1.0, 20.0), "horizontal and vertical", live=True)
    velocity: Two = setting((2.0, 1.0), "horizontal and vertical", live=True)
    force: float = setting(0.1, "R, of each component of each force", live=True, gt=0)


class MpcSettings(ControllerSettings):
    """The defaults suit any size of robot."""

    rate: float = setting(
        40.0, "updates a second, and so the length of a stage", "Hz", ge=10, le=250
    )
    horizon: float | None = setting(
        None, "default: 0.4 s, and more for a robot taller than a Go2", "s", ge=0.1, le=2
    )
    weights: Weights = setting(Weights(), "a block of weights")
    friction_margin: float = setting(0.9, "share of the model's μ to use", live=True, gt=0, le=1)
    max_iterations: int = setting(
        1000, "a solve that needs more has failed", live=True, ge=1, le=10**6
    )
    deadline: float = setting(
        0.8,
        "in real time, share of the period after which an update is late",
        live=True,
        gt=0,
        le=1,
    )


@kernel
def _write_poses(prediction: Array, poses: Array) -> None:
    for k in range(len(poses)):
        put(poses[k], 0, vec(prediction[k], 0))
        put_quat(poses[k], 3, about_z(prediction[k, PREDICTED_YAW]))


@kernel
def _write_input(
    forces: Array, footholds: Array, landings: Array, start: float, tick: float, u: Array
) -> None:
    """`landings` counts ticks from `start` [s]. It is zero for a foot that stands."""
    u[feet.ACTIVE] = 1.0
    for foot in range(4):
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
        if self._has_legs and (weakness := model.weakness()):
            raise InputError(
                f"{weakness}. Check the file's effort limits, or set model.max_effort."
            )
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
        self._footing = JointState(0, feet.FOOTING_NAMES, np.append(soles, self.reference.plane))
        for k in range(2):
            self.command(k * self._tick, x)
        self.fire(0)
        self.real_time = real_time

    def reset(self) -> None:
        super().reset()
        n = self._stages
        self._ref = np.zeros((n + 1, ROW_SIZE))
        self._prediction = np.zeros((n + 1, mpc_problem.PREDICTION_SIZE))
        self._footholds, self._shares = np.zeros((n, 4, 3)), np.zeros((n, 4))
        self._forces, self._landings = np.zeros((n, 4, 3)), np.zeros(4)
        self._durations = Durations()
        self._number = 0  # Of the tick in which it last planned.
        self._began, self._used = time.perf_counter_ns(), time.thread_time_ns()
        self._first: float | None = None  # When the first estimate came [s].
        self._contacts: ContactSchedule | None = None  # None while the legs just hold their pose.
        self._load = LoadObserver(self.model, self.reference.ground)
        self._weights: Weights | None = None
        self._footing = None
        self._soles: Array | None = None  # (4, 3), if real legs say where they are
        self.retune(self.settings)

    def retune(self, settings: MpcSettings) -> None:
        self.settings, w = settings, settings.weights
        if w != self._weights:
            (p_xy, p_z), (v_xy, v_z) = w.position, w.velocity
            Q = np.array((*w.orientation, *w.angular_velocity, p_xy, p_xy, p_z, v_xy, v_xy, v_z))
            self.problem = MpcProblem(self._stages, self._tick, Q, w.force)
            self.solver, self._weights = Solver(self.problem, **_SOLVER), w
        deadline = settings.deadline * self._tick if self.real_time else math.inf
        self.solver.limit(settings.max_iterations, deadline)
        self._load.p[FRICTION] = settings.friction_margin * self.model.parameters.friction

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if channel == feet.FOOTING:
            self._footing = signal
        else:
            super().receive(channel, signal, now)

    def fire(self, now: int) -> Outputs:
        self._began, self._used = time.perf_counter_ns(), time.thread_time_ns()
        outputs = super().fire(now)
        poses = np.empty((len(self._prediction) if self._contacts else 0, 7))
        _write_poses(self._prediction, poses)
        if self.real_time:
            self._durations.add(time.perf_counter_ns() - self._began)
            if self._stamp % SECOND < self.period:
                self.health.metrics |= self._durations.metrics("mpc_update")
        return [*outputs, (PREDICTION, Poses(self._stamp, poses))]

    def command(self, t: float, x: Array) -> Array:
        x = self.reference.centered(x)
        if self._has_legs and not self._find_footing(t, x):
            self.reference.wait(t, x)
            self._contacts, self._first, u = None, -math.inf, self.model.safe_input()
        else:
            u = self._update(t, self._load.update(t, x, self._loop_delay))
        self._load.sent(t + self._loop_delay, u)
        return u

    def _find_footing(self, t: float, x: Array) -> bool:
        """Take the ground and the soles from real legs. False while they are not up, or silent."""
        signal = self._footing
        values = by_name(signal.position, signal.name, feet.FOOTING_NAMES) if signal else None
        if not signal or values is None or not finite(values) or t - signal.stamp / SECOND > _STALE:
            return False
        self.reference.plane, self._soles = (
            values[feet.GROUND :],
            values[: feet.GROUND].reshape(4, 3),
        )
        height = feet.ground_under(self.reference.plane, x)
        self._load.stand_on(height, values[feet.SLOPE :], self._soles, self._landings == 0)
        return True

    def _update(self, t: float, x: Array) -> Array:
        number = nanoseconds(t) // self.period
        self.reference.follow(t, x)
        self.reference.look_ahead(self._tick, self._ref)
        if fall := self.model.fall(x, self._load.p[GROUND]):
            return self._hold(fall, "falls")

        if self._contacts and number - self._number < self._stages:
            ticks = number - self._number
            for _ in range(ticks):
                self._contacts.advance()
        elif self._ready(t, x):
            ticks = 0
            self._take_over(t, x, number)
        else:
            return self.model.safe_input()
        self._number = number
        assert self._contacts
        contacts, p = self._contacts, self._load.p
        if self._soles is not None:
            self._feet[contacts.rows[0]] = self._soles[contacts.rows[0]]

        gait, urgent = self._gait(t, x)
        if gait != contacts.gait:
            contacts.change(gait, 0 if urgent else _NOTICE)
        footholds.carry_over(self._prediction, ticks, x, self._ref, self._tick)
        footholds.place_feet(
            contacts.rows, contacts.mean_contacts, self._ref, self._prediction, p, self._tick,
            self._feet, self._landings, self._footholds, self._shares,
        )  # fmt: skip
        failure = self._solve(x, ticks)
        if not failure:
            self._planned, self.health.alarm = number, ""
        elif number - self._planned >= self._stages:
            return self._hold(f"no plan ({failure}); standing", "updates without a plan")
        else:
            self.health.alarm = f"a solve failed ({failure}); following the last plan"
            self.health.count("failed solves", self._stamp, self.health.alarm)

        u = np.empty(feet.INPUT_SIZE)
        forces, start = self._forces[number - self._planned], number * self._tick + self._loop_delay
        _write_input(forces, self._feet, self._landings, start, self._tick, u)
        return u

    def _solve(self, x: Array, ticks: int) -> str:
        """Renew the forces and the prediction, or return why that failed."""
        p, solver = self._load.p, self.solver
        self.problem.update(x, self._ref, self._prediction, self._footholds, self._shares, p)
        solver.shift(ticks * VARIABLES, ticks * CONSTRAINTS)
        failure = solver.solve()
        deadline = self.settings.deadline * self.period
        if self.real_time and time.perf_counter_ns() - self._began > deadline:
            self.health.count("late updates", self._stamp, "an update missed its deadline")
            # On a busy machine all may be late, and then a late plan is better than a stale one.
            starved = time.thread_time_ns() - self._used < deadline
            if not (starved and self._number - self._planned > _FRESH):
                failure = failure or "it came too late"
        if not failure:
            mpc_problem.read_solution(
                solver.z, self._ref, self._shares, p, self._forces, self._prediction
            )
        return failure

    def _ready(self, t: float, x: Array) -> bool:
        """The feet are taken to be under the hips, which needs a settled estimate, or steps."""
        self._first = t if self._first is None else self._first
        unit = self.model.parameters.standing_height / self.model.time_unit
        hurried = self.reference.moving or math.hypot(*vec(x, VELOCITY)) > _PUSHED * unit
        return hurried or t - self._first > _SETTLING * self.model.time_unit

    def _take_over(self, t: float, x: Array, number: int) -> None:
        gaits = self.reference.gaits
        self._contacts = ContactSchedule(
            list(gaits.values()), gaits["stand"], self._tick, self._stages
        )
        self._feet = self._load.stance(t, x)
        self._prediction[:, :6] = self._ref[:, :6]
        self._prediction[:, PREDICTED_YAW] = self._ref[:, AT_ANGLES + 2]
        self._planned = number - self._stages
        self._restless = -math.inf  # When it was last asked to step, or was not calm [s].

    def _gait(self, t: float, x: Array) -> tuple[Gait, bool]:
        """Return the gait to use now, and whether it is wanted because of a push."""
        assert self._contacts
        reference, present = self.reference, self._contacts.gait
        h, T = self.model.parameters.standing_height, self.model.time_unit
        if reference.gait.duty < 1 and (reference.moving or reference.settings.step_in_place):
            self._restless = t
            return reference.gait, False

        vx, vy = x[VELOCITY : VELOCITY + 2].tolist()
        if present.duty < 1:
            if max(math.hypot(vx, vy) * T / h, abs(x[SPIN + 2]) * T) > _CALM:
                self._restless = t
            # Only the trot comes to rest between steps, so every gait stops by way of it.
            calm = t - self._restless > _CALM_FOR * T
            return reference.gaits["stand" if calm else "trot"], False

        middle = self._feet.sum(axis=0) / 4
        pushed = math.hypot(x[0] + T * vx - middle[0], x[1] + T * vy - middle[1]) > _PUSHED * h
        if pushed or abs(x[SPIN + 2]) * T > _PUSHED:
            self._restless = t
            return reference.gaits["trot"], True
        return present, False

    def _hold(self, reason: str, what: str) -> Array:
        """Let the legs hold their pose; planning starts afresh from there."""
        if self._contacts or not self.health.alarm:
            self.health.count(what, self._stamp, reason)
        self._contacts, self.health.alarm = None, reason
        return self.model.safe_input()
