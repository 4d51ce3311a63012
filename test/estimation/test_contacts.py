"""Leg odometry on robots that are only a URDF: no family, no gait plan, no odometry."""

import numpy as np
import pytest
from faults import listen
from helpers import public_data, stack
from scipy.spatial.transform import Rotation
from urdf_text import joint, link, origin, write

import robot_dynamics as rd
from robot_dynamics.core.signals import SECOND

slow = pytest.mark.slow
LIMIT = '<limit lower="-2" upper="2" effort="300" velocity="20"/>'
BALL, SOLE = '<sphere radius="0.02"/>', '<box size="0.24 0.1 0.04"/>'


def hinge(parent, child, xyz, axis=(0, 1, 0), rpy=(0, 0, 0)):
    return joint(child, parent, child, "revolute", axis, origin(xyz, rpy) + LIMIT)


def biped(folder):
    """Two legs with box soles, and an arm that ends in a ball."""
    parts = [link("trunk", 10, (0.2, 0.2, 0.2), shape='<box size="0.2 0.3 0.2"/>')]
    parts += [link("arm", 0.5, shape=BALL, shape_at=origin((0.3, 0, 0)))]
    parts += [hinge("trunk", "arm", (0.1, 0, 0))]
    for side, y in (("left", 0.1), ("right", -0.1)):
        thigh, shin, foot = (f"{side}_{name}" for name in ("thigh", "shin", "foot"))
        parts += [link(thigh), link(shin), link(foot, shape=SOLE, shape_at=origin((0, 0, -0.04)))]
        parts += [hinge("trunk", thigh, (0, y, -0.1)), hinge(thigh, shin, (0, 0, -0.3))]
        parts += [hinge(shin, foot, (0, 0, -0.3))]
    return write(folder, *parts)


def hexapod(folder):
    parts = [link("trunk", 4, (0.05, 0.05, 0.1))]
    for i, yaw in enumerate(np.arange(6) * np.pi / 3):
        hip = 0.15 * np.array((np.cos(yaw), np.sin(yaw), 0))
        parts += [link(f"thigh{i}", 0.2), hinge("trunk", f"thigh{i}", hip, rpy=(0, 0, yaw))]
        parts += [link(f"shin{i}", 0.2, shape=BALL, shape_at=origin((0, 0, -0.25)))]
        parts += [hinge(f"thigh{i}", f"shin{i}", (0.15, 0, 0))]
    return write(folder, *parts)


def on_legs_alone(path, **more):
    model = {"type": "urdf", "path": str(path), "floating": True}
    blank = {"initial": {}, "plant": {}, "controller": "joint_targets", "allow": [], "expect": {}}
    return blank | {"model": model, "sensors": {"odom": None}, "duration": 4} | more


def errors(overrides):
    """Return the final position errors [m] of the filter and of the IMU's plain integral.

    Also return the largest error of any coordinate in units of its reported std, and the mean NEES.
    """
    heard = {}
    for arrival in listen("ragdoll", overrides)[1]:
        heard.setdefault(arrival.channel, {})[arrival.signal.stamp] = arrival.signal
    truth, estimates, rows = heard["ground_truth/odom"], heard["odometry/filtered"], []
    for stamp in (stamp for stamp in truth if stamp in estimates and stamp > SECOND // 2):
        ours, true = estimates[stamp], truth[stamp]
        turn = Rotation.from_quat(ours.pose[3:]) * Rotation.from_quat(true.pose[3:]).inv()
        error = np.r_[
            ours.pose[:3] - true.pose[:3], turn.as_rotvec(), (ours.twist - true.twist)[:3]
        ]
        variances = np.r_[ours.pose_covariance.diagonal(), ours.twist_covariance.diagonal()[:3]]
        rows.append(error**2 / variances)

    position, R_WB, v_W = truth[0].pose[:3].copy(), Rotation.from_quat(truth[0].pose[3:]), 0.0
    samples = list(heard["imu"].values())
    dt = samples[1].stamp / SECOND
    for imu in samples[1:]:
        R_WB *= Rotation.from_rotvec(dt * imu.angular_velocity)
        v_W += dt * (R_WB.apply(imu.linear_acceleration.copy()) - (0, 0, 9.81))
        position += dt * v_W
    distances = np.linalg.norm((ours.pose[:3] - true.pose[:3], position - true.pose[:3]), axis=1)
    return *distances, np.sqrt(np.max(rows)), np.mean(rows)


def assert_honest_and_better_than_the_imu(overrides):
    ours, integrated, sigmas, nees = errors(overrides)
    assert ours < 0.01 and ours < integrated / 20
    assert sigmas < 5 and 0.03 < nees < 2


def test_the_corners_of_soles_are_found_and_a_hand_is_not(tmp_path):
    points = rd.model("urdf", path=str(biped(tmp_path)), floating=True).contact_points(needed=True)
    assert [name[:-2] for name in points.names] == ["left_foot"] * 4 + ["right_foot"] * 4
    assert points.size == pytest.approx(0.64)


@pytest.mark.parametrize("robot", [biped, hexapod])
def test_a_standing_robot_is_estimated_from_its_imu_and_encoders(tmp_path, robot):
    assert_honest_and_better_than_the_imu(on_legs_alone(robot(tmp_path)))


def there_and_back(position):
    places = ({}, position, dict.fromkeys(position, 0))
    points = [{"at": at, "position": place} for at, place in enumerate(places, 1)]
    return {"type": "joint_trajectory", "points": points}


def test_a_biped_may_squat_and_wave(tmp_path):
    angles = {"thigh": -0.5, "shin": 1.0, "foot": -0.5}
    squat = {f"{side}_{name}": angles[name] for side in ("left", "right") for name in angles}
    reference = there_and_back(squat | {"arm": 0.1})
    assert_honest_and_better_than_the_imu(on_legs_alone(biped(tmp_path), reference=reference))


def test_feet_that_are_lifted_too_slowly_to_seem_to_slip_do_not_count(tmp_path):
    """They stay up, so a filter that trusted them would end 3 cm too low."""
    lifted = {f"thigh{i}": -0.4 for i in (0, 2, 4)}
    reference = {"type": "joint_trajectory", "points": [{"at": 3, "position": lifted}]}
    assert_honest_and_better_than_the_imu(on_legs_alone(hexapod(tmp_path), reference=reference))


def test_a_robot_without_legs_needs_another_sensor(tmp_path):
    wheel = link("wheel", shape=BALL), joint("axle", "trunk", "wheel", extra=origin((0, 0, -0.1)))
    with pytest.raises(rd.InputError, match="the EKF needs odometry"):
        stack(on_legs_alone(write(tmp_path, link("trunk"), *wheel)), "ragdoll")


@pytest.mark.parametrize("name", ["g1_12dof", pytest.param("g1_29dof_rev_1_0", marks=slow)])
def test_a_standing_g1_is_estimated_from_its_imu_and_encoders(name):
    overrides = on_legs_alone(public_data(f"humanoid/{name}.urdf"))
    assert_honest_and_better_than_the_imu(overrides)
    log = rd.simulate("ragdoll", overrides)
    assert log.passed and "ekf" not in log.counts and 0.15 < log.metrics["nees"] < 2
