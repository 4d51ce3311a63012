"""A user's controller reads the reference and its preview."""

import numpy as np
import pytest

import robot_dynamics as rd
from robot_dynamics.core.files.shipped import shipped_scenarios
from robot_dynamics.core.signals import SECOND, Pose
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load


class Reader(rd.Controller):
    def command(self, t, x):
        self.wanted(t)
        return self.model.safe_input()


def reader(scenario, overrides=None):
    stack = build(load(scenario, {"controller": Reader, "twin": None, **(overrides or {})}))
    part = next(
        p
        for p in next(iter(stack.robots.values())).estimator_and_controllers
        if isinstance(p, Reader)
    )
    part.reset()
    return part


def test_a_flight_path_with_its_derivatives_and_thrust():
    circle = {"type": "circle", "center": [0, 0, 2], "radius": 1}
    start = {"position": [1, 0, 2], "velocity": [0, 1, 0]}
    part = reader({"model": "quadrotor", "reference": circle, "initial": start})
    t = np.array((3.0, 3.7, 9.0))
    wanted = part.wanted(t)
    outward = np.column_stack((np.cos(t), np.sin(t), 0 * t))
    assert wanted["position"] == pytest.approx(np.add(outward, (0, 0, 2)))
    assert wanted["acceleration"] == pytest.approx(-outward)
    assert wanted.x.shape == (3, 13)
    assert wanted.u[:, 0] == pytest.approx(part.model.parameters.mass * np.hypot(9.81, 1), rel=0.02)
    assert part.wanted(3.7)["velocity"] == pytest.approx((-np.sin(3.7), np.cos(3.7), 0))


def test_a_quadrupeds_preview_has_the_commands_to_come():
    commands = [{"at": 1, "linear": [0.3, 0]}, {"at": 4, "linear": [0, 0], "angular": 0.4}]
    part = reader(
        {"model": "quadruped_srb", "reference": {"type": "schedule", "commands": commands}}
    )
    for _ in range(2):  # A preview changes nothing.
        wanted = part.wanted([0.5, 3, 7])
        assert wanted["velocity"][:, 0] == pytest.approx((0, 0.3, 0), abs=1e-9)
        assert wanted["angular_velocity"][:, 2] == pytest.approx((0, 0, 0.4))
        assert wanted["position"][2, 0] == pytest.approx(0.9, abs=0.1)


def test_it_follows_a_live_goal():
    for model in ("quadrotor", "unicycle", "double_integrator"):
        part = reader({"model": model})
        part.receive("goal_pose", Pose(0, np.array((3.0, 2, 1, 0, 0, 0, 1))), SECOND // 10)
        assert part.wanted(30)["position"][:2] == pytest.approx((3, 2))


def test_a_preview_is_what_comes_and_leaves_the_run_as_it_is():
    foreseen = {}

    class Feedforward(rd.Controller):
        def command(self, t, x):
            return self.wanted(t + 0.5 * self.period / SECOND).u

    class Curious(Feedforward):
        def command(self, t, x):
            if t == 1:
                foreseen.update(self.wanted(t + 0.1 * np.arange(21)))
                self.wanted(t + 50)
            return super().command(t, x)

    scenario = {"model": "unicycle", "reference": "circle", "estimator": "truth", "duration": 3}
    plain, log = (rd.simulate(scenario, {"controller": kind}) for kind in (Feedforward, Curious))
    assert np.array_equal(plain.truth["position"], log.truth["position"])
    assert foreseen["position"][-1] == pytest.approx(log.reference["position"][-1], abs=1e-6)
    assert log.metrics["position_error_max"] < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n in shipped_scenarios() if not n.startswith("external")])
def test_every_shipped_reference_can_be_read(name):
    part = reader(name)
    now, ahead = part.wanted(0), part.wanted(0.1 * np.arange(10))
    assert now.x.shape == part.updater.x.shape and now.u.shape == (part.model.nu,)
    np.testing.assert_allclose(ahead.x[0], now.x, atol=1e-9)
    np.testing.assert_allclose(ahead.x[5], part.wanted(0.5).x, atol=1e-9)


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda part, t: part.wanted(t - 1), "pass that time or one up to 1000 s later"),
        (lambda part, t: part.wanted(np.nan), "wanted got nan"),
        (lambda part, t: part.wanted(t)["position"], "Choose from: joint_position, joint_velocity"),
        (lambda part, t: part.reference.at(t), "with self.wanted(t)"),
    ],
)
def test_mistakes(read, message):
    kind = type("Mine", (rd.Controller,), {"command": lambda self, t, x: read(self, t)})
    assert message in rd.simulate({"model": "pendulum", "controller": kind}).failure
