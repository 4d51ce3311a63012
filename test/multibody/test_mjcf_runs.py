"""Simulating MJCF robots: their actuators against MuJoCo's, their scenes, and copies of them."""

import shutil

import numpy as np
import pytest
from helpers import ROOT, public_data
from mjcf_twin import STEPS, TEN, mujoco, servo_error, step_responses
from PIL import Image

import robot_dynamics as rd
from robot_dynamics.scenario.files.snapshot import Snapshot
from robot_dynamics.scenario.source import load

SCENE = ROOT / "examples" / "mjcf" / "scene.xml"
ROD = '<geom type="capsule" size="0.02" fromto="0 0 0 0.2 0 0"/>'
TWO_LINKS = f"""<compiler angle="radian"/><default><joint axis="0 1 0" damping="0.05"/></default>
<worldbody><body name="a"><joint name="a"/>{ROD}
  <body name="b" pos="0.2 0 0"><joint name="b" armature="0.002"/>{ROD}</body></body></worldbody>
<tendon><fixed name="t"><joint joint="a" coef="0.5"/><joint joint="b" coef="-1"/></fixed></tendon>
"""
# Each has the file's actuators, our command, and the `ctrl` that means the same.
ACTUATORS = {
    "a geared servo that saturates": (
        '<position joint="a" gear="2" kp="5" kv="0.2" forcerange="-0.8 0.8"/>',
        {"position": [0.6]},
        [1.2],
    ),
    "a target beyond its range": (
        '<general joint="a" gainprm="2" biastype="affine" biasprm="1 -20 -1" ctrlrange="-1 1"/>',
        {"position": [1.0]},
        [9.5],
    ),
    "a velocity servo": (
        '<velocity joint="a" gear="-3" kv="0.1" ctrlrange="-3 6"/>',
        {"velocity": [-5.0]},
        [15.0],
    ),
    "motors that only push, or lag": (
        '<motor joint="a" gear="2" ctrlrange="0 1"/>'
        '<general joint="b" dyntype="filter" dynprm="0.05"/>',
        {"effort": [-1.0, -0.2]},
        [-0.5, -0.2],
    ),
    "a servo on a tendon": (
        '<position tendon="t" kp="10" kv="0.3" forcerange="-2 2"/>',
        {"position": [0.2, -0.4]},
        [0.5],
    ),
}


def write(folder, text):
    (folder / "robot.xml").write_text(f"<mujoco>{text}</mujoco>")
    return folder / "robot.xml"


def scenario(path, duration, **blocks):
    return {"model": {"type": "urdf", "path": str(path)}, "duration": duration, **blocks}


def moving(*points):
    points = [{"at": at, "position": position} for at, position in points]
    return {"type": "joint_trajectory", "points": points}


@pytest.mark.parametrize("case", ACTUATORS)
def test_an_actuator_answers_a_step_as_in_mujoco(tmp_path, case):
    actuators, *targets = ACTUATORS[case]
    path = write(tmp_path, f"{TWO_LINKS}<actuator>{actuators}</actuator>")
    ours, theirs = step_responses(path, mujoco.MjModel.from_xml_path(str(path)), targets, 0.4)
    # Our step is ten times as long, and its feedback is of first order.
    assert np.abs(ours - theirs).max() < 0.01 * np.abs(theirs).max()


def test_the_arm_of_the_example_lifts_its_cube_by_friction():
    points = (0.5, {"lift": -0.14}), (1.0, {"left_finger": 0}), (1.5, {"lift": 0})
    log = rd.simulate(scenario(SCENE, 2, reference=moving(*points)), {"model.keyframe": "above"})
    assert log.truth["joint_position"][0] == pytest.approx([0, 0, -0.05, 0.04, 0.04])
    assert log.truth["cube_position"][25] == pytest.approx([0.5, 0, 0.14], abs=1e-4)
    assert log.truth["cube_position"][-1] == pytest.approx([0.5, 0, 0.28], abs=2e-3)
    assert log.truth["joint_position"][-1, 3:] == pytest.approx([0.02, 0.02], abs=1e-4)


def test_a_scene_gives_the_floor_gravity_objects_and_velocities(tmp_path):
    text = f"""<option gravity="0 0 -2"/><worldbody><geom type="plane" size="0 0 1" pos="0 0 -1"/>
      <body name="arm" pos="0 3 0"><joint name="j"/>{ROD}</body>
      <body name="ball"><freejoint/><geom size="0.1"/></body>
      <body name="door" pos="0 -3 0"><joint name="hinge"/>{ROD}</body></worldbody>
      <actuator><motor joint="j"/></actuator>
      <keyframe><key qpos="0.1  0 0 0 1 0 0 0  0.2" qvel="0.5  1 0 0 0 0 0  0.3"/></keyframe>"""
    truth = rd.simulate(scenario(write(tmp_path, text), 2, controller="none")).truth
    assert truth["ball_position"][25] == pytest.approx([0.5, 0, -0.25], abs=1e-3)
    assert truth["ball_position"][-1, 2] == pytest.approx(-0.9, abs=1e-4)
    assert truth["joint_velocity"][0] == pytest.approx([0.5])
    assert truth["door_base_joint_position"][50] == pytest.approx([0.5])


def test_a_robot_is_lifted_out_of_a_height_field_that_its_run_folder_keeps(tmp_path):
    (folder := tmp_path / "mine").mkdir()
    Image.fromarray(np.uint8([[0, 0, 0, 0], [0, 255, 255, 0], [0, 255, 255, 0], [0] * 4])).save(
        folder / "hill.png"
    )
    (folder / "hill.xml").write_text(
        '<mujoco><asset><hfield file="hill.png" size="3 3 0.5 0.1"/></asset><worldbody>'
        '<geom type="hfield" hfield="hill" pos="0 0 -2"/></worldbody></mujoco>'
    )
    box = '<body pos="0 0 -1.6"><freejoint/><geom type="box" size="0.1 0.1 0.1"/></body>'
    path = write(folder, f'<include file="hill.xml"/><worldbody>{box}</worldbody>')
    Snapshot(load(scenario(path, 0.2))).save(tmp_path)
    shutil.rmtree(folder)
    heights = rd.simulate(tmp_path / "scenario.yaml").truth["position"][:, 2]
    assert heights == pytest.approx(-1.4, abs=1e-4)


@pytest.mark.parametrize(
    ("world", "height"),
    [('<geom type="plane" size="0 0 1"/>', 3), ('<geom type="box" size="1 1 1"/>', 3), ("", 0.1)],
)
def test_a_robot_starts_at_its_height_in_a_file_that_has_a_world(tmp_path, world, height):
    ball = '<body pos="0 0 3"><freejoint/><geom size="0.1"/></body>'
    path = write(tmp_path, f"<worldbody>{world}{ball}</worldbody>")
    assert rd.simulate(scenario(path, 0.1)).truth["position"][0, 2] == pytest.approx(height)


def test_a_format_is_no_type_of_model():
    with pytest.raises(rd.InputError, match="An MJCF file goes in the path of the model 'urdf'"):
        rd.simulate({"model": {"type": "mjcf", "path": str(SCENE)}})


def test_a_geom_whose_masks_miss_the_floor_falls_through_it(tmp_path):
    text = """<worldbody><geom type="plane" size="0 0 1" contype="2" conaffinity="2"/>
      <body><freejoint/><geom size="0.5"/><geom size="0.1" contype="2"/></body></worldbody>"""
    heights = rd.simulate(scenario(write(tmp_path, text), 0.2)).truth["position"][:, 2]
    assert heights == pytest.approx(0.1, abs=1e-6)


def test_sensors_read_what_mujocos_do(tmp_path):
    text = """<worldbody><geom type="plane" size="0 0 1"/>
      <body pos="0 0 1"><joint name="j"/><geom size="0.1" pos="0.2 0 0"/>
        <site name="s" pos="0.1 0.1 0" euler="160 20 30"/></body></worldbody>
      <actuator><position joint="j"/></actuator>
      <sensor><force site="s"/><torque site="s"/><rangefinder site="s"/></sensor>"""
    model = mujoco.MjModel.from_xml_path(str(path := write(tmp_path, text)))
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    found = rd.simulate(scenario(path, 1)).measurements
    wrench = [found["force_torque_s"][name].mean(axis=0) for name in ("force", "torque")]
    assert np.concatenate(wrench) == pytest.approx(data.sensordata[:6], abs=0.1)
    assert found["lidar_s"]["ranges"].mean() == pytest.approx(data.sensordata[6], abs=0.02)


def test_the_files_imu_is_the_usual_one_and_takes_the_scenarios_keys(tmp_path):
    text = """<worldbody><body><freejoint/><geom type="box" size="1 1 1"/>
      <site name="s" euler="180 0 0"/></body></worldbody>
      <sensor><accelerometer site="s" noise="0.5"/></sensor>"""
    log = rd.simulate(scenario(write(tmp_path, text), 1, sensors={"imu": {"rate": 500}}))
    upward = log.measurements["imu"]["linear_acceleration"][:, 2]
    assert (len(upward), upward.mean(), upward.std()) == pytest.approx((500, -9.81, 0.5), rel=0.1)


def test_an_object_may_be_an_mjcf_file(tmp_path):
    objects = {"cell": {"path": str(SCENE), "position": [2, 0, 0]}}
    log = rd.simulate({"model": "urdf", "duration": 0.3, "world": {"objects": objects}})
    assert log.truth["cell/cube_position"][-1] == pytest.approx([2.5, 0, 0.14], abs=1e-4)


def test_an_unknown_keyframe_lists_the_others():
    with pytest.raises(rd.InputError, match=r"keyframe: .* no keyframe 'abov'.*home"):
        rd.model("urdf", path=str(SCENE), keyframe="abov")


@pytest.mark.slow
@pytest.mark.parametrize("name", TEN)
def test_a_real_robot_holds_its_starting_pose(name):
    log = rd.simulate(scenario(public_data(f"mjcf/{name}.xml"), 0.5))
    joints = log.truth["joint_position"]
    assert log.passed and np.abs(joints - joints[0]).max() < (
        0.2 if "position" in log.truth else 5e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", STEPS)
def test_a_real_robots_servos_answer_a_step_as_in_mujoco(name):
    assert servo_error(public_data(f"mjcf/{name}.xml"), *STEPS[name]) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("name", ["unitree_go2/go2", "unitree_go1/go1", TEN[1]])
def test_a_real_quadruped_trots(name):
    assert rd.simulate(
        "quadruped_trot", {"model.path": str(public_data(f"mjcf/{name}.xml"))}
    ).passed


@pytest.mark.parametrize(("integrator", "tolerance"), [("rk4", 1e-6), ("semi_implicit", 0.02)])
@pytest.mark.parametrize("resistance", ["armature", "damping"])
def test_a_free_joint_resists_a_throw_as_in_mujoco(tmp_path, resistance, integrator, tolerance):
    box = '<geom type="box" size="0.1 0.2 0.3" pos="0.1 0 0" mass="1"/>'
    body = f'<body pos="0 0 50"><joint type="free" {resistance}="0.5"/>{box}</body>'
    option = '<option integrator="RK4" timestep="0.001"/>'
    (path := tmp_path / "box.xml").write_text(
        f"<mujoco>{option}<worldbody>{body}</worldbody></mujoco>"
    )
    initial = {"position": [0, 0, 50], "velocity": [2, 0, 0], "angular_velocity": [0, 3, 4]}
    model = {"type": "urdf", "path": str(path), "integrator": integrator}
    limp = {"controller": "none", "estimator": "truth", "duration": 1}
    log = rd.simulate(limp | {"model": model, "initial": initial})
    data = mujoco.MjData(theirs := mujoco.MjModel.from_xml_path(str(path)))
    data.qvel = 2, 0, 0, 0, 3, 4
    mujoco.mj_step(theirs, data, 1000)
    np.testing.assert_allclose(log.truth["position"][-1], data.qpos[:3], rtol=0, atol=tolerance)
