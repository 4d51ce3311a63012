import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import robot_dynamics as rd
from robot_dynamics.core.signals import EMPTY, Trajectory, Wrenches
from robot_dynamics.robots.legged.models import feet

DOG = rd.model("quadruped_srb", preset="go2", friction=0.5)
INERTIA = np.diag(DOG.parameters.inertia)


def command(forces, touchdowns=(0, 0, 0, 0), footholds=(0,) * 12):
    return np.concatenate((np.broadcast_to(forces, (4, 3)).ravel(), [1], footholds, touchdowns))


def parts(x):
    blocks = DOG.space.split(x)
    return blocks["foot_position"].reshape(4, 3), blocks["foot_force"].reshape(4, 3)


@pytest.mark.parametrize("seed", range(3))
def test_it_obeys_the_world_frame_equations(seed):
    random = np.random.default_rng(seed)
    moving = {name: random.normal(size=3) for name in ("velocity", "angular_velocity")}
    x = DOG.start({"orientation": random.uniform(-0.2, 0.2, 3) + np.array([0, 0, 2]), **moving}, 0)
    forces = random.uniform([-10, -10, 30], [10, 10, 60], (4, 3))
    slope, R = DOG.f(x, command(forces)), Rotation.from_quat(x[3:7]).as_matrix()
    I_w, w = R @ INERTIA @ R.T, R @ x[10:13]
    assert_allclose(slope[7:10], forces.sum(axis=0) / 15 - [0, 0, 9.81])
    assert_allclose(
        I_w @ R @ slope[10:13],
        np.cross(parts(x)[0] - x[:3], forces).sum(axis=0) - np.cross(w, I_w @ w),
    )


@given(st.integers(0, 10_000))
def test_physics_holds_whatever_it_is_sent(seed):
    random = np.random.default_rng(seed)
    x = DOG.start({"velocity": random.normal(size=3)}, 0)
    for _ in range(4):
        touchdowns = x[-1] + random.choice([-1, 0.01, 0.05], 4)
        u = command(random.normal(0, 200, (4, 3)), touchdowns, random.normal(0, 0.5, 12))
        for before, x in zip(xs := DOG.rollout(x, [u] * 30, 1e-3), xs[1:], strict=False):  # noqa: B020
            positions, forces = parts(x)
            hips = x[:3] + Rotation.from_quat(x[3:7]).apply(
                np.c_[feet.FORWARD, feet.LEFT, [0] * 4] * [0.193, 0.142, 0]
            )
            idle = (
                (x[-1] < touchdowns - 1e-6)
                | (positions[:, 2] > 0)
                | (np.linalg.norm(positions - hips, axis=1) > 0.426)
            )
            assert not forces[idle].any() and positions[:, 2].min() >= 0
            assert (np.hypot(forces[:, 0], forces[:, 1]) <= 0.5 * forces[:, 2] + 1e-9).all()
            assert forces[:, 2].max() <= 300 and np.abs(positions - parts(before)[0]).max() < 0.014


@pytest.mark.parametrize(("sideways", "given", "slips"), [(19, 19, False), (30, 20, True)])
def test_beyond_the_cone_the_force_is_capped_and_the_foot_slips_backwards(sideways, given, slips):
    x0 = DOG.start({}, 0)
    x = DOG.rollout(x0, [command([0.6 * sideways, 0.8 * sideways, 40])] * 20, 1e-3)[-1]
    assert_allclose(x[7:9], 0.02 * 4 * given / 15 * np.array([0.6, 0.8]))
    assert ((parts(x)[0] - parts(x0)[0])[:, :2] < 0).all() == slips


def test_feet_cannot_pull_or_push_from_out_of_reach():
    assert_allclose(DOG.f(DOG.start({}, 0), command([0, 0, -50]))[7:10], [0, 0, -9.81])
    assert_allclose(
        DOG.f(DOG.start({"position": [0, 0, 0.43]}, 0), command([0, 0, 50]))[7:10], [0, 0, -9.81]
    )


def test_a_swinging_foot_lifts_and_lands_on_time_at_its_foothold():
    x0 = DOG.start({}, 0)
    target = parts(x0)[0] + [0.2, -0.05, -1]
    xs = DOG.rollout(x0, [command([0, 0, 49], [0.15, 0, 0, 0], target.ravel())] * 150, 1e-3)
    assert parts(xs[75])[0][0, 2] > 0.05 and parts(xs[-2])[0][0, 2] > 0
    assert_allclose(parts(xs[-1])[0], [[*target[0, :2], 0], *parts(x0)[0][1:]], atol=1e-6)


def test_without_commands_it_stands_and_a_fall_is_reported_with_its_time():
    overrides = {"controller": "none", "duration": 3, "events": [{"at": 1, "push": [2, 2, 0]}]}
    assert rd.simulate("quadruped_teleop", overrides).truth["position"][-1] == pytest.approx(
        [0, 0, 0.29], abs=0.01
    )
    log = rd.simulate("quadruped_teleop", overrides | {"plant.safe_input": command([0, 0, 0])})
    assert not log.passed
    assert "the robot fell" in log.failure and "t = 0.200 s" in log.failure  # √(2 · 0.65 h / g)


def test_commands_pass_through_their_signals_and_feet_are_matched_by_name():
    forces, plan = feet.PORTS
    u = command(np.arange(12).reshape(4, 3), [0, 1.25, 1.1, 0], np.arange(12) / 7)
    for port in feet.PORTS:
        assert_allclose(port.read(port.write(10**9, u[port.inputs])), u[port.inputs])
    sent = forces.write(0, u[forces.inputs])
    assert_allclose(forces.read(Wrenches(0, sent.name[::-1], sent.wrench[::-1])), u[forces.inputs])
    assert forces.read(Wrenches(0, ("a", "b", "c", "d"), sent.wrench)) is None
    assert plan.read(Trajectory(0, feet.FEET, (0,), EMPTY, EMPTY, EMPTY)) is None
    assert plan.read(Trajectory(0, (), (), EMPTY, EMPTY, EMPTY)).tolist() == [0] * 16
