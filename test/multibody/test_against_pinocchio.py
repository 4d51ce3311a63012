"""Every algorithm beside Pinocchio's, on real robots."""

import functools

import numpy as np
import pytest
from helpers import ROBOTS, public_data
from pinocchio_twin import Twin, pin, random_states

import robot_dynamics as rd

SHARED = ["ur5", "panda", "iiwa14", "baxter", "double_pendulum_continuous", "go2", "a1", "solo12"]
SHARED = [f"{name}.urdf" for name in (*SHARED, "anymal_c", "g1_29dof")]
OURS = ["arm.urdf", "ragdoll.urdf.xacro"]

pytestmark = [
    pytest.mark.parametrize("name", [*OURS, *SHARED, "ur3e_cylinders_collision.urdf.xacro"]),
    pytest.mark.parametrize("floating", [False, True]),
]


@functools.cache
def both(name, floating):
    path = ROBOTS / name if name in OURS else public_data(f"urdf/{name}")
    robot = rd.Robot.from_urdf(path, floating)
    return robot, Twin(path, robot), *random_states(robot, 100)


def assert_close(ours, theirs):
    """To 1e-9 of the largest entry, in each state."""
    theirs = np.reshape(theirs, (len(ours), -1))
    error = np.abs(np.reshape(ours, theirs.shape) - theirs).max(axis=1)
    assert (error <= 1e-9 * np.abs(theirs).max(axis=1) + 1e-14).all(), error.max()


def test_dynamics_singly_and_in_a_batch(name, floating):
    robot, twin, q, v, w = both(name, floating)
    for ours, theirs, arguments in (
        (robot.inverse_dynamics, twin.rnea, (q, v, w)),
        (robot.mass_matrix, twin.crba, (q,)),
        (robot.forward_dynamics, twin.aba, (q, v, w)),
        (functools.partial(robot.forward_dynamics, method="cholesky"), twin.aba, (q, v, w)),
    ):
        expected = list(map(theirs, *arguments))
        assert_close(list(map(ours, *arguments)), expected)
        assert_close(ours(*arguments), expected)


def test_derivatives(name, floating):
    robot, twin, *states = both(name, floating)
    for ours, theirs in (
        (robot.inverse_dynamics_derivatives, twin.rnea_derivatives),
        (robot.forward_dynamics_derivatives, twin.aba_derivatives),
    ):
        expected = zip(*map(theirs, *states), strict=True)
        for found, wanted in zip(ours(*states), expected, strict=True):
            assert_close(found, wanted)


def test_poses_and_jacobians(name, floating):
    robot, twin, qs, _, _ = both(name, floating)
    for i, (q, poses) in enumerate(zip(qs, robot.forward_kinematics(qs), strict=True)):
        link = robot.link_names[-1 - i % len(poses)]
        pin.framesForwardKinematics(twin.model, twin.data, twin.q(q))
        assert_close(poses, [twin.data.oMf[twin.frame(n)].homogeneous for n in robot.link_names])
        for frame in ("world", "local"):
            assert_close([robot.jacobian(q, link, frame)], twin.jacobian(q, link, frame))


def test_each_term_on_its_own(name, floating):
    robot, twin, qs, vs, _ = both(name, floating)
    model, data, G = twin.model, twin.data, twin.G
    for q, v in zip(qs[:20], vs, strict=False):
        state = twin.q(q), G @ v
        for ours, theirs in (
            (robot.coriolis_matrix(q, v), G.T @ pin.computeCoriolisMatrix(model, data, *state) @ G),
            (robot.gravity_torque(q), G.T @ pin.computeGeneralizedGravity(model, data, state[0])),
            (robot.kinetic_energy(q, v), pin.computeKineticEnergy(model, data, *state)),
            (robot.potential_energy(q), pin.computePotentialEnergy(model, data, state[0])),
            (robot.center_of_mass(q), pin.centerOfMass(model, data, state[0]).copy()),
            (robot.momentum(q, v), pin.computeCentroidalMomentum(model, data, *state).vector),
        ):
            assert_close([ours], theirs)


def test_external_forces(name, floating):
    robot, twin, q, v, a = both(name, floating)
    random, (first, second) = np.random.default_rng(1), robot.link_names[-2:]
    forces = {first: random.normal(size=(100, 6)), second: random.normal(size=3)}
    expected = [
        twin.rnea(q[i], v[i], a[i])
        - twin.jacobian(q[i], first, "world").T @ forces[first][i]
        - twin.jacobian(q[i], second, "world")[:3].T @ forces[second]
        for i in range(100)
    ]
    assert_close(robot.inverse_dynamics(q, v, a, forces), expected)
    np.testing.assert_allclose(robot.forward_dynamics(q, v, expected, forces=forces), a, atol=1e-7)
