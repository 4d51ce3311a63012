"""A user's `rd.Reference`, on each family. The truth is compared with the function itself."""

import math

import numpy as np
import pytest
from helpers import ROOT

import robot_dynamics as rd
from robot_dynamics.core.parts.part import Health
from robot_dynamics.core.signals import SECOND, Pose
from robot_dynamics.references.differences import MARGIN, derivatives
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load

ARM = {"type": "urdf", "path": ROOT / "config/robots/arm.urdf"}
BOAT = f"{ROOT}/examples/boat/boat.py:Boat"
slow = pytest.mark.slow


def reference(function, **members):
    return type("Mine", (rd.Reference,), {"at": lambda _, t: function(t), **members})


def follower(model, function, **members):
    stack = build(load({"model": model, "reference": reference(function, **members)}))
    return stack.robots[""].reference


def horizon(task, t, dt=0.1, steps=0):
    return task.horizon(t, task.x0, task.model.p, dt, steps)


def differentiated(function):
    times = np.arange(-MARGIN, 400 + MARGIN) / 200
    samples = np.where(times < 0, np.nan, function(times))[:, None]
    return times[MARGIN:-MARGIN], derivatives(samples, 1 / 200)[..., 0]


def test_derivatives_of_a_sine():
    t, found = differentiated(lambda t: np.sin(3 * t))
    for order, tolerance in enumerate((0, 1e-6, 1e-4, 1e-2, 0.2)):
        exact = 3**order * np.sin(3 * t + order * math.pi / 2)
        assert np.abs(found[order] - exact).max() <= tolerance * 3**order


def test_steps_corners_and_coarse_tables_give_no_spikes():
    t, found = differentiated(lambda t: t**2 + 5.0 * (t >= 0.7) + np.abs(t - 1.3021))
    assert found[1] == pytest.approx(2 * t + np.sign(t - 1.3021), abs=1e-6)
    assert found[2] == pytest.approx(2, abs=1e-4)
    for rate in (30, 70, 100):
        rows = np.arange(4 * rate) / rate
        t, found = differentiated(lambda t, rows=rows: np.interp(t, rows, np.sin(rows)))
        assert found[1] == pytest.approx(np.cos(t), abs=0.02)
        # At a corner, plain differences give up to 1 / (rate · 0.005ⁿ): 7, 1e3 and 3e5 at 30 Hz.
        assert (np.abs(found[2:]).max(axis=1) < (2, 20, 200)).all()


def test_a_pendulums_feedforward_is_its_inverse_dynamics():
    model = {"type": "pendulum", "mass": 2, "length": 0.5, "damping": 0.1}
    xs, us = horizon(follower(model, lambda t: 0.3 * math.sin(2 * t)), 0.9512, steps=20)
    t = 0.9512 + 0.1 * np.arange(21)
    q, v = 0.3 * np.sin(2 * t), 0.6 * np.cos(2 * t)
    assert xs == pytest.approx(np.column_stack((q, v)), abs=1e-6)
    assert us[:, 0] == pytest.approx(0.5 * -4 * q + 0.1 * v + 9.81 * np.sin(q), abs=1e-4)


def test_a_unicycles_feedforward_is_the_speed_and_turn_rate():
    xs, us = horizon(
        follower("unicycle", lambda t: (2 * math.cos(t / 2), 2 * math.sin(t / 2))), 7.3
    )
    assert us[0] == pytest.approx((1, 0.5), abs=1e-5)
    assert xs[0, 2] == pytest.approx(7.3 / 2 + math.pi / 2, abs=2e-3)


def test_a_vehicle_backs_up_at_a_cusp():
    xs, us = horizon(follower("unicycle", lambda t: (math.sin(t), 0)), 3.0)
    assert (xs[0, 2], *us[0]) == pytest.approx((0, math.cos(3), 0), abs=1e-6)


def test_a_rotation_gives_the_angular_velocity():
    task = follower("rigid_body", lambda t: {"orientation": (0.5, 0, 0.1 * t**2)})
    assert horizon(task, 2.0)[0][0, 4:] == pytest.approx(
        0.4 * np.array((0, math.sin(0.5), math.cos(0.5))), abs=1e-6
    )


def helix(t):
    return math.sin(t), 1 - math.cos(t), 1 + 0.1 * t


def bend(t):
    return 0.6 * t, math.sin(0.4 * t)


def swing(t):
    return 0.3 * np.sin(t + np.arange(6))


@pytest.mark.parametrize(
    ("model", "controller", "function", "tolerance"),
    [
        ("quadrotor", "cascade", helix, 0.02),
        ("unicycle", "lqr", bend, 0.01),
        ("pendulum", "lqr", lambda t: 0.2 * math.sin(t), 0.002),
        (ARM, "computed_torque", swing, 0.005),
        # LQR has no integrator, and lags by 4 cm on the shipped circle too.
        pytest.param("quadrotor", "lqr", helix, 0.06, marks=slow),
        pytest.param("quadrotor", "mpc", helix, 0.03, marks=slow),
        pytest.param("unicycle", "mpc", bend, 0.01, marks=slow),
        pytest.param("single_integrator", "lqr", bend, 0.01, marks=slow),
        pytest.param("double_integrator", "mpc", bend, 0.05, marks=slow),
        pytest.param(
            "kinematic_bicycle", "mpc", lambda t: (3 * t, math.sin(t / 2)), 0.2, marks=slow
        ),
        pytest.param("dynamic_bicycle", "mpc", lambda t: (t * t / 2, t**3 / 90), 0.2, marks=slow),
        pytest.param(BOAT, "mpc", bend, 0.1, marks=slow),
        pytest.param("pendulum", "mpc", lambda t: 0.2 * math.sin(t), 0.002, marks=slow),
        pytest.param(ARM, "joint_targets", swing, 0.02, marks=slow),
        pytest.param(ARM, "mpc", swing, 0.02, marks=slow),
        pytest.param(
            "quadruped_srb", "quadruped_mpc", lambda t: (0.3 * t, 0.02 * t), 0.1, marks=slow
        ),
        pytest.param("quadruped", "quadruped_mpc", lambda t: (0.02 * t * t, 0), 0.1, marks=slow),
    ],
)
def test_our_controllers_follow_it(model, controller, function, tolerance):
    scenario = {"model": model, "controller": controller, "estimator": "truth", "duration": 6}
    log = rd.simulate(scenario, {"reference": reference(function)})
    assert log.passed, log.failure
    name, late = "position" if "position" in log.truth else "joint_position", log.time > 5
    wanted = np.array([np.ravel(function(t)) for t in log.time[late]])
    for group in (log.truth, log.reference):
        assert np.abs(group[name][late, : wanted.shape[1]] - wanted).max() < tolerance
    assert f"{name}_rmse" in log.metrics


@pytest.mark.parametrize(
    ("model", "initial", "function"),
    [
        (ARM, {}, lambda t: np.full(6, 0.3 * (1 - math.cos(2 * t)))),
        ("quadrotor", {"position": [0, 0, 1]}, lambda t: (1 - math.cos(t), 0, 1)),
        (
            "quadrotor",
            {"position": [1, 0, 1], "velocity": [0, 1, 0]},
            lambda t: (math.cos(t), math.sin(t), 1),
        ),
    ],
)
def test_a_robot_that_starts_on_it_is_asked_for_exactly_it(model, initial, function):
    scenario = {"model": model, "initial": initial, "estimator": "truth", "duration": 1}
    log = rd.simulate(scenario, {"reference": reference(function)})
    name = "position" if initial else "joint_position"
    wanted = np.array([function(t) for t in log.time])
    assert log.reference[name] == pytest.approx(wanted, abs=1e-4)
    assert log.truth[name] == pytest.approx(wanted, abs=0.02)


def test_it_is_drawn_and_a_goal_takes_over():
    for model, function in (("quadrotor", helix), ("unicycle", bend)):
        task = follower(model, function)
        points = task.preview(0.0)
        assert points[20, :2] == pytest.approx(function(1.0)[:2])
        task.receive("goal_pose", Pose(SECOND, np.array((3.0, 2, 1, 0, 0, 0, 1))), SECOND, Health())
        assert horizon(task, 1.0, 30.0, 1)[0][1, :2] == pytest.approx((3, 2))


def test_one_with_memory_gives_the_same_values_whatever_is_asked_first():
    class Wander(rd.Reference):
        def reset(self):
            self.random, self.angle = np.random.default_rng(1), self.x0[0]

        def at(self, t):
            self.angle += 1e-3 * self.random.normal()
            return self.angle

    scenario = {"model": "pendulum", "initial": {"joint_position": 0.2}, "reference": Wander}
    task = build(load(scenario)).robots[""].reference
    walk = 0.2 + 1e-3 * np.cumsum(np.random.default_rng(1).normal(size=1001))
    for t in (5, 1, 3):
        assert horizon(task, t)[0][0, 0] == pytest.approx(walk[200 * t])


def test_it_holds_after_its_end_which_sets_the_duration():
    def ramp(t):
        assert t <= 1.5
        return 0.1 * t

    log = rd.simulate({"model": "pendulum", "reference": reference(ramp, end_time=1.5)})
    assert log.time[-1] == 4
    assert log.reference["joint_position"][-1] == pytest.approx(0.15)


def test_on_hardware_it_starts_from_the_measured_state():
    task = follower(ARM, swing)
    x = np.append(np.full(6, 0.7), np.zeros(6))
    restarted = task.restarted(x)
    assert restarted.target(0.0, x, task.model.p) == pytest.approx(x)
    assert restarted.target(9.0, x, task.model.p)[:6] == pytest.approx(swing(9.0))


@pytest.mark.parametrize(
    ("model", "function", "warning"),
    [
        ("unicycle", lambda t: (3 * t, 0), "faster than the vehicle's 1.5 m/s"),
        ("pendulum", lambda t: 3 * math.sin(9 * t), "beyond its limits"),
        ("quadrotor", lambda t: (0, 0, 1 - t), "goes below the ground"),
    ],
)
def test_what_the_robot_cannot_do_is_a_warning(model, function, warning):
    task = follower(model, function)
    task.check(5.0)
    assert warning in " ".join(task.warnings)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (type("Mine", (rd.Reference,), {}), r"reference.type: Mine needs a method at\(self, t\)"),
        (type("Mine", (), {}), "Mine is not derived from rd.Reference"),
        (reference(lambda t: None), r"Mine.at\(0\) returned null; return a dict with some of"),
        (reference(lambda t: (1, 2)), r"returned \(1, 2\); .* position \(3\)"),
        (reference(lambda t: {"postion": (0, 0, 1)}), "Did you mean 'position'"),
        (reference(lambda t: {"heading": 0}), "returns no 'position'"),
        (reference(lambda t: {"position": (0, 1)}), r"should be 3 finite numbers, \[x, y, z\]"),
        (reference(lambda t: (0, 0, 1 if t < 3 else math.nan)), r"Mine.at\(3\) .* nan"),
        (reference(lambda t: (0, 0, 1, 0)[: 3 + (t > 2)]), r"at\(2.005\) .* the keys of t = 0"),
        (
            reference(lambda t: (0, 0, 1 / (t < 2))),
            r"at\(2\) failed with ZeroDiv.*reference.py:\d+",
        ),
        (reference(helix, end_time="soon"), "end_time is 'soon'"),
    ],
)
def test_mistakes_are_refused_before_the_run(kind, message):
    with pytest.raises(rd.InputError, match=message):
        rd.simulate("quadrotor_hover", {"reference": kind})
