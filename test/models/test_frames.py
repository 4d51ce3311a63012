"""Frames against closed forms, and against the tree's own kinematics."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import robot_dynamics as rd
from robot_dynamics.core.errors import InputError


def test_a_point_beside_a_turning_vehicle_goes_round_a_wider_circle():
    model, speed, yaw_rate = rd.model("unicycle"), 0.4, 0.5
    frame = model.frame(position=[0, -1, 0.2], orientation=[0, 0, np.pi / 2])
    xs, u = model.state(position=[1, 2], heading=np.pi / 2)[None], np.array([speed, yaw_rate])
    radius = speed / yaw_rate + 1
    expected = [2, 2, 0.2, 0, 0, 1, 0, 0, -yaw_rate * radius, 0, 0, 0, yaw_rate]
    assert frame.odometries(xs, u, model.p)[0] == pytest.approx(expected)
    inwards = [yaw_rate**2 * radius, 0, 0, 0, 0, 0]
    assert frame.accelerations(xs, u, model.p)[0] == pytest.approx(inwards, abs=1e-8)


@pytest.mark.parametrize("floating", [False, True])
def test_links_move_as_the_trees_kinematics_say(floating):
    model = rd.model("urdf", floating=floating)
    steps = np.random.default_rng(0).normal(size=(40, model.space.tangent_size))
    xs, robot = model.space.plus(model.state(), 2 * steps), model.robot
    blocks = model.space.split(xs)
    q, v = xs[:, model.joints.positions], xs[:, model.joints.velocities]
    if floating:
        v_B = Rotation.from_quat(blocks["orientation"]).inv().apply(blocks["velocity"])
        q, v = np.hstack((xs[:, :7], q)), np.hstack((v_B, blocks["angular_velocity"], v))
    for link in model.tree.links:
        found = model.frame(link).odometries(xs, np.zeros(model.nu), model.p)
        T = robot.forward_kinematics(q, link)
        assert found[:, :3] == pytest.approx(T[:, :3, 3])
        assert Rotation.from_quat(found[:, 3:7]).as_matrix() == pytest.approx(T[:, :3, :3])
        twist = np.einsum("nij,nj->ni", robot.jacobian(q, link, "local"), v)
        assert found[:, 7:] == pytest.approx(twist, abs=1e-10)


def test_an_unknown_link_is_refused():
    with pytest.raises(InputError, match="only a URDF robot has links"):
        rd.model("unicycle").frame("mast")
    with pytest.raises(InputError, match="there is no link 'mast'"):
        rd.model("urdf").frame("mast")


def test_the_frames_of_a_large_team_are_built_once():
    true = rd.model("quadrotor")
    frames = [true.frame(position=(0.01 * i, 0, 0)) for i in range(400)]
    first = [true.same_frame(frame) for frame in frames]
    assert all(true.same_frame(frame) is found for frame, found in zip(frames, first, strict=True))
