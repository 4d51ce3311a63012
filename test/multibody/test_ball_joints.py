"""Ball joints, springs and armature, beside MuJoCo, finite differences and closed forms."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from urdf_text import joint, link, origin, words, write

import robot_dynamics as rd

KINDS = "ball", "continuous", "spherical", "ball"
PARENTS = 0, 1, 2, 1


def branched(folder, floating):
    """Return a Robot with three ball joints and a hinge, and the same in MJCF."""
    random, elements = np.random.default_rng(0), [link("l0", 2.0, (0.1, 0.2, 0.25))]
    bodies = ['<body><inertial pos="0 0 0" mass="2" diaginertia=".1 .2 .25"/>']
    bodies[0] += "<freejoint/>" * floating
    for i, (kind, parent) in enumerate(zip(KINDS, PARENTS, strict=True), 1):
        place, turn, center = random.uniform(-0.4, 0.4, (3, 3))
        elements.append(link(f"l{i}", i, (0.02, 0.03, 0.04), origin(center)))
        elements.append(joint(f"j{i}", f"l{parent}", f"l{i}", kind, extra=origin(place, 5 * turn)))
        quat = np.roll(Rotation.from_euler("xyz", 5 * turn).as_quat(), 1)
        bodies.append(
            f'<body pos="{words(place)}" quat="{words(quat)}">'
            f'<inertial pos="{words(center)}" mass="{i}" diaginertia=".02 .03 .04"/>'
            f'<joint type="{"hinge" if i == 2 else "ball"}" axis="0 1 0" armature="0.01"/>'
        )
    text = "".join(bodies[:4]) + "</body>" * 2 + bodies[4] + "</body>" * 3
    robot = rd.Robot.from_urdf(write(folder, *elements), floating, rotor_inertia=0.01)
    return robot, f"<mujoco><worldbody>{text}</worldbody></mujoco>"


def random_state(robot, seed):
    change, v, a = np.random.default_rng(seed).uniform(-2, 2, (3, robot.nv))
    return robot.integrate(robot.neutral, change), v, a


@pytest.mark.parametrize("angle", [0.0, 1e-9, 1.0, np.pi, 7.0])
def test_mass_matrix_and_bias_are_mujocos(tmp_path, angle):
    mujoco = pytest.importorskip("mujoco")
    robot, text = branched(tmp_path, False)
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(text))
    q, v, _ = random_state(robot, 1)
    q[:3] *= angle / np.linalg.norm(q[:3])
    a, b, c = (np.roll(Rotation.from_rotvec(q[i : i + 3]).as_quat(), 1) for i in (0, 4, 7))
    data.qpos[:], data.qvel[:] = np.hstack((a, q[3], b, c)), v
    mujoco.mj_forward(model, data)
    M = np.zeros((robot.nv, robot.nv))
    for column, unit in zip(M, np.eye(robot.nv), strict=True):
        mujoco.mj_mulM(model, data, column, unit)
    assert robot.mass_matrix(q) == pytest.approx(M, abs=1e-12)
    assert robot.inverse_dynamics(q, v, 0 * v) == pytest.approx(data.qfrc_bias, abs=1e-11)
    assert robot.forward_dynamics(q, v, 0 * v) == pytest.approx(data.qacc, abs=1e-9)


@pytest.mark.parametrize("floating", [False, True])
def test_derivatives_match_finite_differences(tmp_path, floating):
    robot = branched(tmp_path, floating)[0]
    (q, v, a), steps = random_state(robot, 2), 1e-6 * np.eye(robot.nv)

    def slope(function):
        return np.transpose([function(step) - function(-step) for step in steps]) / 2e-6

    by_q, by_v, _ = robot.inverse_dynamics_derivatives(q, v, a)
    moved = slope(lambda d: robot.inverse_dynamics(robot.integrate(q, d), v, a))
    assert by_q == pytest.approx(moved, abs=1e-6)
    assert by_v == pytest.approx(slope(lambda d: robot.inverse_dynamics(q, v + d, a)), abs=1e-6)
    C = robot.coriolis_matrix(q, v)
    assert C @ v == pytest.approx(robot.inverse_dynamics(q, v, 0 * v) - robot.gravity_torque(q))
    after, before = (robot.mass_matrix(robot.integrate(q, h * v)) for h in (1e-6, -1e-6))
    assert pytest.approx((after - before) / 2e-6, abs=1e-6) == C + C.T


def test_a_batch_gives_what_single_states_do(tmp_path):
    robot = branched(tmp_path, True)[0]
    states = np.array([np.hstack(random_state(robot, seed)) for seed in range(5)])
    states = np.split(states, (robot.nq, robot.nq + robot.nv), axis=1)
    singly = np.array(list(map(robot.inverse_dynamics, *states)))
    assert robot.inverse_dynamics(*states) == pytest.approx(singly, abs=1e-11)


def test_states_differ_by_the_turn_between_them(tmp_path):
    branched(tmp_path, False)
    model = rd.model("urdf", path=str(tmp_path / "robot.urdf"))
    x, y = (model.state(joint_position={"j1": r}) for r in ([0, 3.1, 0.2], [0.1, -3.1, 0]))
    turn = Rotation.from_rotvec(y[:3]).inv() * Rotation.from_rotvec(x[:3])
    assert model.space.minus(x, y)[0, :3] == pytest.approx(turn.as_rotvec())
    assert model.space.plus(y, model.space.minus(x, y))[0] == pytest.approx(x)
