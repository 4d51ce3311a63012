"""Controllers on an external plant: how they take over, and what goes out when they cannot."""

import numpy as np
import pytest
from actuators.drones import drone, ring
from external_plant import EPOCH, Hardware, stack_of

import robot_dynamics as rd
from robot_dynamics.core.geometry.rotations import headings
from robot_dynamics.core.signals import SECOND, JointState, JointTrajectory, Pose

slow = pytest.mark.slow
POSE = np.array((1.0, 0.6, 0.8, 0.0, 0.2, 0.0))
AWAY = {"initial": {"position": [5, 3], "heading": 2}}


def arm(torques=False, pose=POSE, **ours):
    """Its motors hold it until it is enabled."""
    robot = Hardware(
        {"model": {"type": "urdf"}, **ours}, {"initial": {"joint_position": pose.tolist()}}, torques
    )
    hold(robot, pose)
    robot.run(0.1)
    return robot


def hold(robot, pose):
    gravity = robot.model.robot.gravity_torque(pose)
    robot.state["joint_position"][:], robot.state["joint_velocity"][:] = pose, 0.0
    command = JointState(0, robot.model.joint_names, pose, 0 * pose, gravity)
    robot.plant.receive("cmd_joints", command, robot.now)


@pytest.mark.parametrize(
    ("ours", "torques"),
    [
        ({}, False),
        ({"controller": "joint_targets"}, False),
        ({"controller": "joint_targets"}, True),
        ({"reference": "state", "controller": "lqr"}, False),
        pytest.param({"reference": "state", "controller": "mpc"}, False, marks=slow),
    ],
)
def test_an_arm_stays_where_it_is_at_each_enable(ours, torques):
    robot = arm(torques, **ours)
    assert not robot.sent["cmd_joints"]
    for pose in (POSE, -0.7 * POSE):
        hold(robot, pose)
        robot.run(0.1)
        robot.enable()
        assert np.abs(robot.run(0.5)["joint_position"] - pose).max() < 0.02
        robot.enable(False)


@pytest.mark.parametrize(
    "reference",
    [
        {"type": "state", "target": {"joint_position": {"waist": -1}}},
        {"type": "joint_trajectory", "points": [{"at": 0.2, "position": {"waist": -0.05}}]},
    ],
)
def test_an_arm_goes_gently_to_a_far_target_and_its_other_joints_stay(reference):
    robot = arm(reference=reference)
    robot.enable()
    states = robot.run(3.2)
    goal = -1 if reference["type"] == "state" else -0.05
    np.testing.assert_allclose(states["joint_position"][-1], (goal, *POSE[1:]), atol=0.01)
    assert np.abs(states["joint_velocity"]).max() < 1.1


def test_a_sweep_eases_in_from_the_measured_pose():
    robot = arm(reference="sweep")
    robot.enable()
    assert np.abs(robot.run(0.3)["joint_position"] - POSE).max() < 0.05


@pytest.mark.parametrize(
    ("model", "ours"),
    [
        ("unicycle", {}),
        pytest.param("unicycle", {"reference": "state"}, marks=slow),
        pytest.param("unicycle", {"reference": "cmd_vel"}, marks=slow),
        pytest.param("kinematic_bicycle", {}, marks=slow),
        pytest.param("dynamic_bicycle", {}, marks=slow),
    ],
)
def test_a_vehicle_stays_where_it_is_at_each_enable(model, ours):
    robot = Hardware({"model": {"type": model}, **ours}, AWAY)
    for place in ((5, 3), (-4, 1)):
        robot.state["position"][:] = place
        robot.run(1.5)
        robot.enable()
        states = robot.run(1)
        assert np.abs(states["position"] - place).max() < 0.05
        assert np.abs(states["heading"] - 2).max() < 0.05
        robot.enable(False)


@slow
def test_the_controller_before_a_filter_starts_afresh_too():
    chain = [{"type": "lqr"}, {"type": "barrier", "bounds": {"position.x": [None, 50]}}]
    robot = Hardware({"model": {"type": "double_integrator"}, "controller": chain})
    for place in ((5, 3), (-4, 1)):
        robot.state["position"][:] = place
        robot.run(1.5)
        robot.enable()
        assert np.abs(robot.run(1)["position"] - place).max() < 0.05
        robot.enable(False)


@slow
def test_a_cart_pole_is_balanced_where_its_cart_is():
    ours = {"model": {"type": "cart_pole"}, "controller": "lqr", "reference": "state"}
    robot = Hardware(ours, {"initial": {"joint_position": [1.0, 0.2]}})
    robot.run(0.1)
    robot.enable()
    np.testing.assert_allclose(robot.run(6)["joint_position"][-1], (1.0, 0.0), atol=0.05)


@slow
def test_a_quadrotor_takes_off_straight_up_and_keeps_its_heading():
    place = {"position": [5, 3, 0], "orientation": [0, 0, 2]}
    robot = Hardware({"model": {"type": "quadrotor"}}, {"initial": place})
    robot.run(0.5)
    robot.enable()
    states = robot.run(4)
    assert np.abs(states["position"][:, :2] - (5, 3)).max() < 0.1
    assert states["position"][-1, 2] == pytest.approx(1, abs=0.05)
    assert np.abs(headings(states["orientation"]) - 2).max() < 0.1


@slow
def test_a_quadruped_walks_on_from_where_it_is_on_torques_alone():
    ours = {"model": {"type": "quadruped"}, "reference": {"type": "velocity", "linear": [0.5, 0]}}
    robot = Hardware(ours, torques=True)
    robot.run(1)
    robot.enable()
    velocity = robot.run(5)["velocity"][-1000:]
    assert velocity[:, 0].mean() == pytest.approx(0.5, abs=0.1)
    robot.silent = {"joint_states"}
    robot.run(0.3)
    assert not robot.sent["cmd_torques"][-1].effort.any()
    assert "joint_states of" in robot.controllers[-1].health.alarm


@slow
def test_a_floating_robot_stands_on_its_targets_through_cmd_torques():
    standing = rd.model("quadruped")
    model = {"type": "urdf", "path": standing.parameters.path, "floating": True}
    model["rotor_inertia"] = 0.005
    initial = {"joint_position": standing.standing.tolist()}
    robot = Hardware({"model": model}, {"initial": initial}, torques=True)
    height = robot.state["position"][2]
    robot.enable()
    states = robot.run(3)
    assert states["position"][-1, 2] > 0.85 * height
    assert np.abs(states["joint_velocity"][-500:]).max() < 0.5


def test_cmd_torques_has_the_pid_with_the_gains_that_are_given():
    model = {"type": "urdf", "gravity": 0, "kp": 0.5, "kd": 0, "ki": 0}
    robot = arm(True, controller="joint_targets", model=model)
    robot.enable()
    robot.run(0.004)
    robot.state["joint_position"][0] += 0.4
    robot.run(0.02)
    np.testing.assert_allclose(robot.sent["cmd_torques"][-1].effort, -0.2 * np.eye(6)[0], atol=0.01)


def test_torques_for_only_some_motors_are_refused():
    plant = {"type": "external", "torques": ["waist", "shoulder", "elbow"]}
    with pytest.raises(rd.InputError, match=r"plant.torques: this leaves out \w+, \w+, \w+, which"):
        stack_of({"model": {"type": "urdf"}, "plant": plant})


def test_a_base_stops_when_samples_do_and_starts_afresh_when_they_return():
    robot = Hardware({"model": {"type": "unicycle"}}, AWAY)
    robot.send("goal_pose", Pose(0, np.array((0.0, 0, 0, 0, 0, 0, 1))))
    robot.run(0.2)
    robot.enable()
    robot.send("goal_pose", Pose(0, np.array((3.0, 7.4, 0, 0, 0, 0.84, 0.54))))
    robot.run(1.5)
    assert robot.sent["cmd"][-1].position[0] > 0.5 and robot.counts["ignored goal_pose"] == 1
    robot.silent = {"odom"}
    robot.run(0.27)
    assert not robot.sent["cmd"][-1].position.any() and robot.counts["sample timeouts"] == 1
    stopped = robot.run(1)["position"][0]
    robot.silent = set()
    assert np.abs(robot.run(1)["position"] - stopped).max() < 0.1
    assert not robot.controllers[0].health.alarm


@pytest.mark.parametrize("given", [None, [1.0, 2, 3, 0, 0, 0]])
def test_an_arm_gets_the_safe_input_when_samples_stop(given):
    robot = arm(True, plant={"safe_input": given})
    robot.enable()
    robot.run(0.1)
    robot.silent = {"joint_states"}
    robot.run(0.27)
    for topic in ("cmd_torques", "cmd_joints"):
        assert robot.sent[topic][-1].effort.tolist() == (given or [0] * 6)
    assert robot.sent["cmd_joints"][-1].velocity.tolist() == ([] if given else [0] * 6)
    assert robot.sent["cmd_joints"][-1].stamp > EPOCH


@slow
@pytest.mark.parametrize("cause", ["silence", "disable"])
@pytest.mark.parametrize("model", ["kinematic_bicycle", "dynamic_bicycle"])
def test_a_car_is_braked_and_does_not_reverse(model, cause):
    reference = {"type": "velocity", "linear": 5}
    robot = Hardware({"model": {"type": model}, "reference": reference})
    robot.enable()
    robot.run(4)
    robot.silent = {"odom"} if cause == "silence" else robot.enable(False) or set()
    speed = np.diff(robot.run(3)["position"][:, 0]) * 1000
    assert speed[0] > 4.5 and speed.min() > -0.1 and abs(speed[-1]) < 0.1
    assert not robot.sent["cmd"][-1].position.any()


def test_a_trajectory_starts_at_its_stamp_on_the_plants_clock():
    robot = arm()
    robot.enable()
    start = EPOCH + robot.now + SECOND // 2
    robot.send("joint_trajectory", JointTrajectory(start, ("waist",), (SECOND,), np.array([[0.5]])))
    assert np.abs(robot.run(0.5)["joint_position"] - POSE).max() < 0.01
    assert robot.run(1)["joint_position"][-1, 0] == pytest.approx(0.5, abs=0.01)


FAN = {"type": "urdf", "actuators": {"fan": {"type": "rotor", "link": "tool"}}}


@pytest.mark.parametrize("cause", ["disable", "silence"])
def test_the_safe_input_stops_rotors_beside_joints(tmp_path, cause):
    model = {"type": "urdf", "path": str(drone(tmp_path, arm=True)), "actuators": ring(4)}
    robot = Hardware({"model": model})
    robot.enable()
    robot.run(0.3)
    assert robot.sent["cmd_actuators"][-1].position.min() > 1
    if cause == "disable":
        robot.enable(False)
    else:
        robot.silent |= {"imu", "odom", "joint_states"}
        robot.run(0.4)
    assert robot.sent["cmd_actuators"][-1].position.tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("ours", "torques"),
    [({"controller": "joint_targets"}, True), ({"reference": "state"}, False)],
)
def test_an_arm_with_an_actuator_stays_where_it_is_and_is_held_there(ours, torques):
    robot = arm(torques, model=FAN | {"on_timeout": "hold"}, **ours)
    robot.enable()
    assert np.abs(robot.run(0.3)["joint_position"] - POSE).max() < 0.02
    robot.enable(False)
    np.testing.assert_allclose(robot.sent["cmd_joints"][-1].position, POSE, atol=0.02)
