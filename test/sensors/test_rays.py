"""Lidars, depth cameras and height scans, against MuJoCo and against closed forms."""

import math

import numpy as np
import pytest
from helpers import plant_outputs, stack
from ray_scenes import against_mujoco, carrier
from rosbags.typesys import Stores, get_typestore
from urdf_text import joint, link, origin, write

import robot_dynamics as rd
from robot_dynamics.core.errors import InputError
from robot_dynamics.recording.folder import save_scenario
from robot_dynamics.scenario.source import load
from robot_dynamics.view.scene.playback import Playback

WALL = {"center": [4.5, 0, 1], "size": [1, 100, 2]}  # Its face is at x = 4.
FAN = {"type": "lidar", "beams": 11, "angle_min": -0.5, "angle_max": 0.5, "std": 0}
ANGLES = np.linspace(-0.5, 0.5, 11)


def adrift(folder, sensors, model=None, **more):
    """Return a scenario in which a weightless body floats before the wall."""
    return {
        "model": (model or carrier(folder)) | {"gravity": 0},
        "world": {"ground": {"boxes": [WALL]}},
        "initial": {"position": [0, 0, 1]},
        "sensors": sensors,
        "controller": "none",
        "duration": 0.5,
    } | more


def measured(folder, sensor, **more):
    return rd.simulate(adrift(folder, {"own": sensor}, **more)).measurements["own"]


def test_rays_match_mujoco_on_every_kind_of_shape(tmp_path):
    pytest.importorskip("mujoco")
    ours, theirs, geoms = against_mujoco(tmp_path, 60)
    assert set(geoms) == set(range(-1, 12))
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6)


def test_each_beam_starts_from_the_pose_at_its_own_time(tmp_path):
    start = {"position": [0, 0, 1], "velocity": [2, 0, 0], "angular_velocity": [0, 0, 0.7]}
    scans = measured(tmp_path, FAN | {"rate": 5}, initial=start)
    t = scans["time"][:, None] + (ANGLES + 0.5) / math.tau / 5
    assert scans["time"] == pytest.approx([0, 0.2, 0.4])
    assert scans["ranges"] == pytest.approx((4 - 2 * t) / np.cos(ANGLES + 0.7 * t), abs=1e-6)


def test_each_beam_meets_an_object_where_that_is_at_its_time(tmp_path):
    plate = {"box": [0.2, 9, 1], "position": [3.1, 0, 1], "mass": 1}
    start = {"position": [0, 0, 1], "plate_velocity": [-3, 0, 0]}
    scans = measured(tmp_path, FAN, initial=start, world={"objects": {"plate": plate}})
    t = scans["time"][:, None] + (ANGLES + 0.5) / math.tau / 10
    assert scans["ranges"] == pytest.approx((3 - 3 * t) / np.cos(ANGLES), abs=1e-6)


def test_a_scan_arrives_after_its_sweep_and_its_delay(tmp_path):
    sim = rd.Simulation(adrift(tmp_path, {"lidar": {"beams": 100, "delay": 0.03}}))
    sim.advance(0.128)
    assert math.isnan(sim.measurements["lidar"]["time"])
    sim.advance(0.001)
    assert sim.measurements["lidar"]["time"] == 0


def test_noise_never_makes_a_reading_of_what_is_out_of_range(tmp_path):
    limits = {"range_min": 4.05, "range_max": 4.4, "std": 0.5, "rate": 200}
    ranges, true = measured(tmp_path, FAN | limits)["ranges"], 4 / np.cos(ANGLES)
    assert (ranges[:, true < 4.05] == -np.inf).all() and (ranges[:, true > 4.4] == np.inf).all()
    valid = ranges[:, (true > 4.05) & (true < 4.4)]
    assert (valid.min(), valid.max()) == (4.05, 4.4)


def test_the_noise_is_white(tmp_path):
    camera = {"type": "depth_camera", "horizontal_fov": 0.3, "std": 0.02}
    errors = measured(tmp_path, camera)["depth"].reshape(8, -1) - 4
    assert errors.std() == pytest.approx(0.02, rel=0.01) and abs(errors.mean()) < 2e-4
    assert np.abs(np.corrcoef(errors) - np.eye(8)).max() < 0.03


def test_a_lidar_sees_the_robot_but_not_its_housing_or_a_stand_in(tmp_path):
    path = write(
        tmp_path,
        link("body", shape='<box size="0.4 0.4 0.1"/>'),
        link("laser", shape='<cylinder radius="0.05" length="0.04"/>'),
        link("mast", shape='<box size="0.1 0.1 1"/>'),
        link("cover", mass=50, inertia=(1, 1, 1), shape='<mesh filename="missing.stl"/>'),
        joint("a", "body", "laser", "fixed", extra=origin((0, 0, 0.2))),
        joint("b", "body", "mast", "fixed", extra=origin((0.55, 0, 0))),
        joint("c", "body", "cover", "fixed", extra=origin((0.5, 0.3, 0.2))),
    )
    model = {"type": "urdf", "path": str(path), "floating": True}
    start = {"position": [0, 0, 1], "velocity": [0, 3, 0]}
    ranges = measured(tmp_path, FAN | {"link": "laser"}, model=model, initial=start)["ranges"]
    expected = np.where(np.abs(ANGLES) < 0.05, 0.5, 4) / np.cos(ANGLES)
    assert ranges == pytest.approx(np.tile(expected, (len(ranges), 1)), abs=1e-9)
    blind = measured(tmp_path, FAN | {"link": "laser", "sees_robot": False}, model=model)
    assert blind["ranges"][0] == pytest.approx(4 / np.cos(ANGLES))


def test_a_lidar_sees_a_door_swing(tmp_path):
    leaf = link("leaf", at=origin((0, 0.5, 0)), shape='<box size="1e-4 4 1"/>')
    hinge = joint("hinge", "post", "leaf", axis=(0, 0, 1))
    door = {"path": str(write(tmp_path, link("post"), leaf, hinge, name="door.urdf"))}
    world = {"objects": {"door": door | {"position": [2, 0, 1]}}}
    start = {"position": [0, 0, 1], "door_joint_velocity": 0.5}
    scans = measured(tmp_path, FAN | {"sweep": False}, world=world, initial=start)
    turn = 0.5 * scans["time"][:, None]
    assert scans["ranges"] == pytest.approx(2 * np.cos(turn) / np.cos(ANGLES - turn), abs=2e-4)


def test_a_height_scan_stays_level_and_turns_with_the_heading(tmp_path):
    stairs = {"stairs": {"start": 0.25, "rise": 0.1, "run": 0.5, "count": 3}, "boxes": [WALL]}
    start = {"position": [2, 0, 0.6], "orientation": [0.3, 0.2, math.pi]}
    scan = {"type": "height_scan", "size": [4.2, 0], "resolution": 0.7, "std": 0}
    heights = measured(tmp_path, scan, world={"ground": stairs}, initial=start)["heights"]
    terrain = stack(None, adrift(tmp_path, {}, world={"ground": stairs})).plant.physics.geometry
    tops = [max(b[11] + b[14] for b in terrain.boxes if abs(x - b[9]) < b[12]) for x in (1.3, 0.6)]
    assert heights.shape[1:] == (7, 1) and tops == pytest.approx([0.3, 0.1])
    assert heights[0, [0, 4, 5, 6], 0] == pytest.approx([0.5, -0.3, -0.5, -0.6])  # First, the wall.


def test_the_messages_are_what_another_library_reads(tmp_path):
    sensors = {
        "scan": FAN | {"rate": 15},
        "cloud": FAN | {"planes": 3, "elevation_min": -0.5, "elevation_max": 0.5},
        "camera": {"type": "depth_camera", "std": 0, "dropout": 0.5, "position": [1, 0, 0]},
    }
    scenario = adrift(tmp_path, sensors)
    heard = plant_outputs(None, 1, scenario=scenario)[0]

    def read(topic):
        signal, store = heard[topic][0], get_typestore(Stores.ROS2_JAZZY)
        data = signal.pack("frame")
        assert type(signal).unpack(data).pack("frame") == data
        return store.deserialize_cdr(data, signal.layout.message.replace("/", "/msg/"))

    scan, period = read("scan"), heard["scan"][1].stamp / 1e9
    assert scan.ranges == pytest.approx(4 / np.cos(ANGLES))
    assert (scan.angle_min, scan.angle_max, scan.angle_increment) == pytest.approx((-0.5, 0.5, 0.1))
    assert (scan.scan_time, scan.time_increment) == pytest.approx((period, period * 0.1 / math.tau))

    cloud = read("points")
    points = cloud.data.view("<f4").reshape(cloud.height, cloud.width, -1)
    assert [field.name for field in cloud.fields] == ["x", "y", "z", "range", "time"]
    assert points[0, :, 2] == pytest.approx(-1) and points[1, :, 0] == pytest.approx(4)
    assert np.isnan(points[2, :, :3]).all() and np.isposinf(points[2, :, 3]).all()

    image, info = read("depth/image_raw"), read("depth/camera_info")
    depth = image.data.view("<f4").reshape(image.height, image.width)
    (_, _, _), (_, fy, cy), _ = info.k.reshape(3, 3)
    assert (image.encoding, image.step, info.width, info.height) == ("32FC1", 640, 160, 120)
    assert depth[60] == pytest.approx(3) and np.isposinf(depth[0]).all()
    assert depth[-1] == pytest.approx(fy / (119 - cy))  # The floor, 1 m below.
    stamps = [[s.stamp for s in heard[f"depth/{topic}"]] for topic in ("image_raw", "camera_info")]
    assert stamps[0] == stamps[1] and 2 < len(stamps[0]) < 13


@pytest.mark.parametrize("scenario", ["quadrotor_hover", "unicycle_path"])
def test_ray_sensors_change_nothing_else_in_a_run(scenario):
    short = {"duration": 1, "expect": {}}
    more = {"sensors.lidar": {"rate": 333}, "sensors.depth_camera": {"width": 8, "height": 6}}
    plain, seeing = rd.simulate(scenario, short), rd.simulate(scenario, short | more)
    assert len(seeing.measurements["lidar"]["time"]) > 300
    assert np.array_equal(plain.estimate["position"], seeing.estimate["position"], equal_nan=True)
    estimator = stack(more, scenario).estimator_and_controllers[0]
    assert not {"scan", "depth/image_raw"} & {channel.name for channel in estimator.inputs}


def test_a_users_sensor_casts_rays_and_no_filter_gets_it():
    class Sonar(rd.Sensor):
        outputs = ("down [m]", "up [m]")

        def measure(self, states):
            return states.cast(self.frame, [[0, 0, -2], [0, 0, 1]])

    overrides = {"sensors.sonar": {"type": Sonar, "std": 0, "rate": 50}, "duration": 1}
    log = rd.simulate("quadrotor_hover", overrides | {"expect": {}})
    assert log.measurements["sonar"]["down"][:, 0] == pytest.approx(
        log.truth["position"][:, 2], 0.02
    )
    assert np.isposinf(log.measurements["sonar"]["up"]).all()
    assert "measurements/sonar" not in {
        c.name for c in stack(overrides).estimator_and_controllers[0].inputs
    }


def test_the_log_thins_images_evenly_to_its_limit(tmp_path):
    camera = {"depth_camera": {"width": 50, "height": 25, "rate": 100, "log_megabytes": 0.1}}
    log = rd.simulate(adrift(tmp_path, camera))
    assert log.measurements["depth_camera"]["time"] == pytest.approx(0.08 * np.arange(7))
    assert any("one in 8 samples of depth_camera" in warning for warning in log.warnings)
    log.save(tmp_path)
    assert rd.Log.load(tmp_path).measurements["depth_camera"]["depth"].shape == (7, 25, 50)


def test_a_restored_simulation_repeats_a_scan_that_was_under_way(tmp_path):
    start = {"position": [0, 0, 1], "velocity": [2, 0, 0]}
    sim = rd.Simulation(adrift(tmp_path, {"lidar": {}}, initial=start))
    sim.advance(0.15)
    saved, runs = sim.save(), []
    for _ in range(2):
        sim.restore(saved)
        sim.advance(0.2)
        runs.append(sim.log().measurements["lidar"]["ranges"])
    assert len(runs[0]) == 3 and np.array_equal(*runs)


def test_a_policy_observes_finite_ranges(tmp_path):
    pytest.importorskip("gymnasium")
    scenario = {"model": "quadrotor", "sensors": {"scan": FAN | {"orientation": [0, 0.3, 0]}}}
    scenario["sensors"]["scan"] |= {"range_max": 3.6}
    scenario["initial"] = {"position": [0, 0, 1]}
    env = rd.make_env(scenario, observations="scan")
    expected = np.minimum(1 / (math.sin(0.3) * np.cos(ANGLES)), 3.6)
    assert env.reset(seed=0)[0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("block", "problem"),
    [
        ({"type": "lidar", "range_min": 40}, "range_max: 30 m is not above range_min"),
        ({"type": "lidar", "angle_max": -4}, "angle_max: got -4"),
        ({"type": "lidar", "elevation_min": 0.2}, "elevation_min: a single plane is level"),
        ({"type": "lidar", "topic": "odom"}, "topic: the topic odom is in use"),
        ({"type": "lidar", "topic": "a b"}, "topic: 'a b' is no topic's name"),
        ({"type": "depth_camera", "width": 9000, "height": 9000}, "limit of 1,000,000"),
        ({"type": "depth_camera", "width": 999, "rate": 999}, "rays a second"),
        ({"type": "height_scan", "resolution": 1e-4}, "limit of 1,000,000"),
    ],
)
def test_bad_settings_are_refused(block, problem):
    with pytest.raises(InputError, match=problem):
        stack({"sensors.own": block})


def test_a_skewed_scan_is_drawn_on_the_wall_that_it_met(tmp_path):
    start = {"position": [0, 0, 1], "velocity": [2, 0, 0], "angular_velocity": [0, 0, 1]}
    sensors = {"scan": FAN | {"rate": 5}, "depth_camera": {"std": 0, "horizontal_fov": 0.2}}
    scenario = adrift(tmp_path, sensors, initial=start)
    (tmp_path / "run").mkdir()
    save_scenario(load(scenario), tmp_path / "run")
    rd.simulate(scenario).save(tmp_path / "run")
    playback = Playback(tmp_path / "run")
    playback.seek(0.3)
    drawn = {s.group: s.points for s in playback.scene.shapes() if s.kind == "points"}
    assert len(drawn["lidar"]) == 11 and 1000 < len(drawn["depth_camera"]) <= 5000
    assert np.vstack(list(drawn.values()))[:, 0] == pytest.approx(4, abs=1e-3)


def test_a_lidar_sees_another_robot():
    ball = {"type": "quadrotor", "collision": {"sphere": 0.5}}
    robots = {"a": {"initial": {"position": [0, 0, 2]}}, "b": {"initial": {"position": [3, 0, 2]}}}
    beam = {"type": "lidar", "beams": 2, "std": 0}
    scenario = {"model": ball, "robots": robots, "sensors": {"scan": beam}, "controller": "none"}
    found = rd.simulate(scenario, {"duration": 0.1, "sensors.scan.sweep": False}).measurements
    assert found["a/scan"]["ranges"] == pytest.approx(np.array([[np.inf, 2.5]] * 2))
    assert found["b/scan"]["ranges"] == pytest.approx(np.array([[2.5, np.inf]] * 2))
