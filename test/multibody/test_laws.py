"""What must hold on any tree, and how `Robot` takes its arguments."""

import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import ROBOTS
from hypothesis import given
from hypothesis import strategies as st
from urdf_text import DT, chain, joint, link, origin, random_tree, write

import robot_dynamics as rd
from robot_dynamics.actuators import motor
from robot_dynamics.core.geometry.poses import flat_pose, pose_of
from robot_dynamics.core.geometry.rotations import exp
from robot_dynamics.core.lanes import cosine_sine
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.reading.urdf import read_urdf
from robot_dynamics.multibody.state import at_rest, split
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.world.world import World

trees = given(st.integers(0, 2**32), st.integers(1, 12), st.booleans(), st.booleans())


def sample(seed, count, floating, mimics):
    """Return a random robot with rotor inertia, and its q, v and a."""
    random = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        path = write(Path(folder), *random_tree(random, count, mimics))
        robot = rd.Robot.from_urdf(path, floating, rotor_inertia=0.02)
    return robot, random.normal(size=robot.nq), *random.normal(size=(2, robot.nv))


def moved(robot, q, d):
    """Return q ⊕ d, to first order."""
    bodies = robot.nq - robot.nv
    poses = [
        flat_pose(pose_of(p[:3], p[3:] / np.linalg.norm(p[3:])) @ pose_of(e[:3], exp(tuple(e[3:]))))
        for p, e in zip(q[: 7 * bodies].reshape(-1, 7), d[: 6 * bodies].reshape(-1, 6), strict=True)
    ]
    return np.concatenate((*poses, q[7 * bodies :] + d[6 * bodies :]))


def slope(f, direction):
    return (f(1e-6 * direction) - f(-1e-6 * direction)) / 2e-6


@trees
def test_aba_undoes_rnea_and_equals_the_cholesky_route(seed, count, floating, mimics):
    robot, q, v, a = sample(seed, count, floating, mimics)
    tau = robot.inverse_dynamics(q, v, a)
    for method in ("aba", "cholesky"):
        np.testing.assert_allclose(robot.forward_dynamics(q, v, tau, method), a, atol=1e-8)
    terms = robot.mass_matrix(q) @ a + robot.coriolis_matrix(q, v) @ v + robot.gravity_torque(q)
    np.testing.assert_allclose(terms, tau, atol=1e-9)


@trees
def test_derivatives_and_jacobians_are_slopes(seed, count, floating, mimics):
    robot, q, v, a = sample(seed, count, floating, mimics)
    d, tip = np.random.default_rng(seed + 1).normal(size=robot.nv), robot.link_names[-1]
    for f, derivatives in (
        (robot.inverse_dynamics, robot.inverse_dynamics_derivatives),
        (robot.forward_dynamics, robot.forward_dynamics_derivatives),
    ):
        expected = (
            slope(lambda e, f=f: f(moved(robot, q, e), v, a), d),
            slope(lambda e, f=f: f(q, v + e, a), d),
            slope(lambda e, f=f: f(q, v, a + e), d),
        )
        for found, wanted in zip(derivatives(q, v, a), expected, strict=True):
            np.testing.assert_allclose(found @ d, wanted, atol=1e-5, rtol=1e-5)
    velocity = slope(lambda e: robot.forward_kinematics(moved(robot, q, e), tip)[:3, 3], d)
    np.testing.assert_allclose(robot.jacobian(q, tip)[:3] @ d, velocity, atol=1e-7)


@trees
def test_energy_follows_the_power(seed, count, floating, mimics):
    robot, q, v, _ = sample(seed, count, floating, mimics)
    M, C = robot.mass_matrix(q), robot.coriolis_matrix(q, v)
    assert robot.kinetic_energy(q, v) == pytest.approx(0.5 * v @ M @ v)
    rise = slope(lambda e: robot.potential_energy(moved(robot, q, e)), v)
    assert rise == pytest.approx(robot.gravity_torque(q) @ v, abs=1e-6)
    change = slope(lambda e: robot.mass_matrix(moved(robot, q, e)), v)
    np.testing.assert_allclose(change, C + C.T, atol=1e-6)


def test_a_two_link_urdf_is_the_acrobot(tmp_path):
    rods = [
        link(n, m, (J, J, 1e-3), origin((0, 0, -c)))
        for n, m, J, c in (("a", 1.2, 0.1, 0.4), ("b", 0.7, 0.3, 0.9))
    ]
    damping = '<dynamics damping="0.1"/>'
    shoulder = joint("shoulder", "base", "a", axis=(0, -1, 0), extra=damping)
    elbow = joint("elbow", "a", "b", axis=(0, -1, 0), extra=origin((0, 0, -1)) + damping)
    path = write(tmp_path, link("base", 0), *rods, shoulder, elbow)
    ours = rd.model("urdf", path=path, passive=["shoulder"])
    theirs = rd.model(
        "acrobot", masses=(1.2, 0.7), centers=(0.4, 0.9), inertias=(0.1, 0.3), damping=(0.1, 0.1)
    )
    xs, us = np.hsplit(np.random.default_rng(0).uniform(-4, 4, (100, 5)), [4])
    np.testing.assert_allclose(ours.f(xs, us), theirs.f(xs, us), rtol=1e-11, atol=1e-11)
    for found, wanted in zip(
        ours.linearize(xs, us, 0.05), theirs.linearize(xs, us, 0.05), strict=True
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-6)


def test_a_planar_joint_moves_across_its_axis(tmp_path):
    path = write(
        tmp_path,
        link("floor", 0),
        link("puck", 2, (1, 1, 1.5)),
        joint("j", "floor", "puck", "planar", (0, 0, 1)),
    )
    robot = rd.Robot.from_urdf(path)
    assert robot.joint_names == ["j_x", "j_y", "j_yaw"]
    np.testing.assert_allclose(robot.mass_matrix([1, 2, 3]), np.diag([2, 2, 1.5]), atol=1e-14)
    expected = pose_of((1, 2, 0), (0, 0, 3))
    np.testing.assert_allclose(robot.forward_kinematics([1, 2, 3], "puck"), expected, atol=1e-15)


@pytest.mark.parametrize("floating", [False, True])
def test_a_floating_joint_on_the_world_is_the_floating_base(tmp_path, floating):
    declared = write(
        tmp_path, link("world", 0), joint("free", "world", "l0", "floating"), *chain(3)
    )
    ours = rd.Robot.from_urdf(declared, floating)
    asked = rd.Robot.from_urdf(write(tmp_path, *chain(3), name="other.urdf"), True)
    q, v = np.linspace(0.1, 1, 10), np.linspace(-1, 1, 9)
    np.testing.assert_array_equal(ours.forward_dynamics(q, v, v), asked.forward_dynamics(q, v, v))


@pytest.mark.parametrize("mimics", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_step_with_damping_and_stuck_joints_solves_the_dense_equations(tmp_path, seed, mimics):
    random = np.random.default_rng(seed)
    tree = Tree(read_urdf(write(tmp_path, *random_tree(random, 12, mimics))), seed % 2, 9.81)
    stuck = np.isin(range(tree.nv), (tree.first_joint, tree.nv - 1))
    tree.of_joints[:, at.DAMPING], tree.dofs[stuck, at.FRICTION] = 30.0, 1e6
    robot, world = rd.Robot(tree), World(tree, DT, rk4=False)
    q, tau = robot.neutral, np.zeros(tree.nv)
    tau[tree.first_joint :] = random.normal(size=len(tree.joints))
    world.drives[:, motor.FEED_FORWARD], x = tau[tree.first_joint :], at_rest(tree, q)
    world.advance(x, DT)
    M = (robot.mass_matrix(q) + DT * np.diag(tree.dofs[:, at.DAMPING]))[np.ix_(~stuck, ~stuck)]
    expected = np.zeros(tree.nv)
    expected[~stuck] = np.linalg.solve(M, DT * (tau - robot.gravity_torque(q))[~stuck])
    joints = slice(tree.first_joint, None)
    np.testing.assert_allclose(split(tree, x)[1][joints], expected[joints], atol=1e-6)


def test_far_from_the_origin_no_digits_are_lost():
    robot = rd.Robot.from_urdf(ROBOTS / "arm.urdf", True)
    q, v = np.linspace(0.1, 1, 13), np.linspace(-1, 1, 12)
    far = q + 1e6 * (np.arange(13) < 3)
    np.testing.assert_array_equal(
        robot.forward_dynamics(far, v, v), robot.forward_dynamics(q, v, v)
    )


def test_a_deep_chain_needs_no_recursion(tmp_path):
    robot = rd.Robot.from_urdf(write(tmp_path, *chain(3000)))
    q, v, a = np.random.default_rng(0).normal(size=(3, 3000)) * [[1], [0.1], [1]]
    tau = robot.inverse_dynamics(q, v, a)
    np.testing.assert_allclose(robot.forward_dynamics(q, v, tau), a, atol=1e-4)
    with pytest.raises(rd.InputError, match="limit of 2000"):
        robot.mass_matrix(q)


@given(st.floats(-1e7, 1e7))
def test_our_sine_is_the_librarys(angle):
    np.testing.assert_allclose(
        cosine_sine(angle), (np.cos(angle), np.sin(angle)), atol=1e-15, rtol=0
    )


@pytest.fixture(scope="module")
def arm():
    return rd.Robot.from_urdf(ROBOTS / "arm.urdf")


def test_any_kind_of_array_will_do(arm):
    q = np.arange(6.0)
    expected, frozen = arm.inverse_dynamics(q, q, q), q.copy()
    frozen.flags.writeable = False
    for other in (
        list(range(6)),
        q.astype(np.float32),
        np.repeat(q, 2)[::2],
        frozen,
        q.astype(">f8"),
        q.astype(np.int64),
        q.astype(object),
        np.ma.array(q),
        np.frombuffer(b" " + q.tobytes(), offset=1),
        pickle.loads(pickle.dumps(q)),
    ):
        np.testing.assert_array_equal(arm.inverse_dynamics(other, other, other), expected)
        np.testing.assert_array_equal(arm.inverse_dynamics(q, q, other), expected)
        np.testing.assert_array_equal(arm.jacobian(other, "tool"), arm.jacobian(q, "tool"))
    for count in (0, 1, 5):
        found = arm.inverse_dynamics(np.asfortranarray(np.tile(q, (count, 1))), q, q)
        np.testing.assert_allclose(found, np.tile(expected, (count, 1)), rtol=1e-12)


def test_a_nan_stays_in_its_own_state(arm):
    qs = np.zeros((6, 6))
    qs[2, 1] = np.nan
    assert np.isnan(arm.forward_dynamics(qs, qs, qs)).any(axis=1).tolist() == [0, 0, 1, 0, 0, 0]


def test_threads_can_share_a_robot(arm):
    qs = np.random.default_rng(0).normal(size=(200, 6))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(
            list(pool.map(arm.mass_matrix, qs)), arm.mass_matrix(qs), atol=1e-14
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r, q: r.mass_matrix(q[:5]), r"q has shape \(5,\); pass \(6,\).*waist, shoulder"),
        (lambda r, q: r.inverse_dynamics(q, np.zeros(7), q), r"v has shape \(7,\)"),
        (lambda r, q: r.forward_dynamics(q, q, np.zeros((2, 2, 6))), "tau has shape"),
        (lambda r, q: r.inverse_dynamics(q, None, q), "v is null"),
        (lambda r, q: r.inverse_dynamics(q, q, "fast"), "pass an array of numbers"),
        (lambda r, q: r.inverse_dynamics([q, q], [q, q, q], q), "2 for q, 3 for v"),
        (lambda r, q: r.forward_dynamics(q, q, q, method="abba"), "Did you mean 'aba'"),
        (lambda r, q: r.jacobian(q[:5], "tool"), r"q has shape \(5,\)"),
        (lambda r, q: r.jacobian(q.reshape(6, 1), "tool"), r"q has shape \(6, 1\)"),
        (lambda r, q: r.inverse_dynamics(q, q, q[:0]), r"a has shape \(0,\)"),
        (lambda r, q: r.jacobian(q, "tool", ["world"]), "unknown frame"),
        (lambda r, q: r.jacobian(q, "tol"), "Did you mean 'tool'"),
        (lambda r, q: r.inverse_dynamics(q, q, q, {"tool": [1, 2]}), "force on tool has shape"),
        (
            lambda r, q: rd.Robot.from_urdf(ROBOTS / "ball.urdf", True).mass_matrix([0] * 7),
            "zero quat",
        ),
    ],
)
def test_a_wrong_argument_is_named(arm, call, message):
    with pytest.raises(rd.InputError, match=message):
        call(arm, np.zeros(6))
