"""Ball joints, springs and armature, beside MuJoCo, finite differences and closed forms."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from urdf_text import DT, joint, link, origin, run, words, world_of, write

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


def pendulum(folder, extra="", **options):
    """Return the World and the Robot of 1 kg, 0.3 m below a ball joint."""
    bob = link("bob", 1.0, (0.02, 0.03, 0.01), origin((0, 0, -0.3)))
    path = write(folder, link("base"), bob, joint("j", "base", "bob", "ball", extra=extra))
    return world_of(path, False, **options)[0], rd.Robot.from_urdf(path)


@pytest.mark.parametrize(("rk4", "drift"), [(True, 1e-7), (False, 0.02)])
def test_a_ball_joint_tumbles_through_all_orientations_with_its_energy(tmp_path, rk4, drift):
    world, robot = pendulum(tmp_path, rk4=rk4)
    q, v = np.hsplit(run(world, np.array((0, 0, 0, 12.0, 1.0, 6.0)), 4.0), 2)
    assert 3.1 < np.linalg.norm(q, axis=1).max() <= np.pi
    assert np.ptp(robot.energy(q, v)) < drift * robot.kinetic_energy(q[0], v[0])
    turns = Rotation.from_rotvec(q[:-1]).inv() * Rotation.from_rotvec(q[1:])
    assert turns.as_rotvec() / DT == pytest.approx(v[1:], abs=0.1)


def test_a_ball_joint_slides_along_its_cone(tmp_path):
    world, robot = pendulum(tmp_path, '<limit upper="0.5"/>')
    q, v = np.hsplit(run(world, np.array((0.4, 0, 0, 1.0, 6.0, 0)), 2.0), 2)
    angles, energy = np.linalg.norm(q, axis=1), robot.energy(q, v)
    assert angles.max() < 0.5 + 1e-4
    assert (angles > 0.499).mean() > 0.3
    assert energy.max() < energy[0] + 0.01


def spring(folder, stiffness, **options):
    """Return a World of 0.01 kg·m² on a spring that is relaxed at 0.1 rad."""
    tags = f"<springStiffness>{stiffness}</springStiffness><springReference>0.1</springReference>"
    elements = link("base"), link("disc"), joint("j", "base", "disc")
    path = write(folder, *elements, f'<gazebo reference="j">{tags}</gazebo>')
    return world_of(path, False, **options)[0]


@pytest.mark.parametrize("rk4", [True, False])
def test_a_spring_swings_at_its_frequency_and_is_stable_however_stiff(tmp_path, rk4):
    q = run(spring(tmp_path, 1.0, rk4=rk4), np.zeros(2), 2.0)[:, 0]
    expected = 0.1 - 0.1 * np.cos(10.0 * DT * np.arange(len(q)))
    assert q == pytest.approx(expected, abs=1e-8 if rk4 else 1e-3)
    for stiffness in (1500.0, 1e5, 1e9):
        assert (
            np.abs(run(spring(tmp_path, stiffness, rk4=rk4), np.zeros(2), 2.0)[:, 0] - 0.1).max()
            < 0.15
        )


@pytest.mark.parametrize("controller", ["computed_torque", "joint_targets"])
def test_controllers_and_the_filter_follow_a_large_turn(tmp_path, controller):
    pendulum(tmp_path)
    goals = [{"at": 1, "position": {"j": [2.0, 0, 0]}}, {"at": 2, "position": {"j": [0, 2.2, 1.5]}}]
    log = rd.simulate({
        "model": {"type": "urdf", "path": str(tmp_path / "robot.urdf")},
        "controller": controller,
        "reference": {"type": "joint_trajectory", "points": goals},
        "duration": 2.5,
    })  # fmt: skip
    assert log.passed
    assert log.truth["joint_position"] == pytest.approx(log.reference["joint_position"], abs=0.01)
    assert log.truth["joint_velocity"] == pytest.approx(log.reference["joint_velocity"], abs=0.3)
