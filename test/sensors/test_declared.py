"""The sensors that a URDF declares under <gazebo>."""

import re

import numpy as np
import pytest
from helpers import public_data, stack
from urdf_text import joint, link, origin, write

import robot_dynamics as rd

SCAN = """<scan><horizontal><samples>5</samples><min_angle>-0.4</min_angle>
<max_angle>0.4</max_angle></horizontal>{}</scan><range><min>0.2</min><max>9</max></range>"""
FLAT = SCAN.format("")
TALL = SCAN.format(
    "<vertical><samples>4</samples><min_angle>-.1</min_angle><max_angle>.2</max_angle></vertical>"
)
CAMERA = "<camera><image><width>8</width><height>6</height></image></camera>"
ROS_2 = (
    "<plugin><ros><namespace>/rear</namespace><remapping>~/out:=laser</remapping></ros></plugin>"
)
ROS_1 = (
    "<plugin><cameraName>eye</cameraName><depthImageTopicName>d/raw</depthImageTopicName></plugin>"
)


def scenario(folder, kind, body, reference="head", **more):
    sensor = f'<sensor name="the sensor" type="{kind}">{body}</sensor>'
    path = write(
        folder,
        link("body"),
        link("head"),
        joint("neck", "body", "head", "fixed", extra=origin((1, 0, 0))),
        f'<gazebo reference="{reference}">{sensor}</gazebo>',
    )
    return {
        "model": {"type": "urdf", "path": str(path), "floating": True, "gravity": 0},
        "world": {"ground": {"boxes": [{"center": [0, 4.5, 1], "size": [99, 1, 2]}]}},
        "initial": {"position": [0, 0, 1]},
        "controller": "none",
        "duration": 0.3,
    } | more


def test_a_key_implies_a_type_before_the_name_does():
    sensors = {"lidar": {"measures": ["position"]}}
    log = rd.simulate({"model": "double_integrator", "sensors": sensors, "duration": 0.1})
    assert "position" in log.measurements["lidar"]


def test_a_lidar_has_the_files_pose_rate_and_range_unless_the_scenario_differs(tmp_path):
    body = f"<pose>0 1 0 0 0 {np.pi / 2}</pose><update_rate>20</update_rate><ray>{FLAT}</ray>"
    given, expected = scenario(tmp_path, "ray", body), 3 / np.cos(np.linspace(-0.4, 0.4, 5))
    scans = rd.simulate(given).measurements["the_sensor"]
    assert scans["ranges"][0] == pytest.approx(expected) and scans["time"][1] == 0.05
    changed = rd.simulate(given, {"sensors.the_sensor.range_max": 3.1}).measurements["the_sensor"]
    assert changed["ranges"][0] == pytest.approx(np.where(expected < 3.1, expected, np.inf))
    removed = rd.simulate(given | {"sensors": {"the_sensor": None}})
    assert "the_sensor" not in removed.measurements
    assert not any("the_sensor" in warning for warning in removed.warnings)


@pytest.mark.parametrize(
    ("kind", "body", "topics"),
    [
        ("gpu_ray", f"<ray>{FLAT}</ray>{ROS_2}", {"rear/laser"}),
        ("gpu_lidar", f"<topic>/top</topic><lidar>{TALL}</lidar>", {"top/points"}),
        ("lidar", f"<topic>__default__</topic><lidar>{FLAT}</lidar>", {"scan"}),
        ("lidar", f"<topic>imu</topic><lidar>{FLAT}</lidar>", {"measurements/the_sensor"}),
        ("depth", CAMERA + ROS_1, {"eye/d/raw", "eye/d/camera_info"}),
        ("depth", f"{CAMERA}<plugin><cameraName>a</cameraName></plugin>", {"a/depth/image_raw"}),
        ("depth_camera", CAMERA, {"depth/image_raw", "depth/camera_info"}),
        ("rgbd_camera", f"<topic>a</topic>{CAMERA}", {"a/depth_image", "a/camera_info"}),
    ],
)
def test_each_dialect_gives_its_topics(tmp_path, kind, body, topics):
    assert topics <= stack(None, scenario(tmp_path, kind, body)).channels.keys()


@pytest.mark.parametrize(
    ("kind", "body", "reference", "notice"),
    [
        ("camera", CAMERA, "head", "no sensor of the type 'camera'"),
        ("ray", f"<ray>{FLAT}</ray>", "hat", "'hat', which is no link"),
        ("ray", "", "head", "it has no <ray>"),
        ("ray", f"<pose>1 2</pose><ray>{FLAT}</ray>", "head", "<pose> is '1 2'"),
        ("ray", f"<ray>{FLAT.replace('>9<', '>0.1<')}</ray>", "head", "not above range_min"),
        ("depth", CAMERA.replace(">8<", ">1e12<"), "head", "width"),
    ],
)
def test_what_cannot_be_used_gives_a_notice(tmp_path, kind, body, reference, notice):
    log = rd.simulate(scenario(tmp_path, kind, body, reference))
    assert log.measurements.keys() == {"odom", "imu"}
    (warning,) = (warning for warning in log.warnings if notice in warning)
    assert re.search(r"robot\.urdf:\d+: ", warning)


@pytest.mark.parametrize(
    ("tags", "depth"),
    [
        ("<min_depth>0.1</min_depth><max_depth>50</max_depth>", 4),
        ("<pointCloudCutoff>4.5</pointCloudCutoff>", -np.inf),
        ("<pointCloudCutoffMax>3</pointCloudCutoffMax>", np.inf),
    ],
)
def test_a_cameras_plugin_narrows_its_range_and_never_widens_it(tmp_path, tags, depth):
    camera = CAMERA.replace("</image>", "</image><clip><near>2.5</near><far>9</far></clip>")
    body = f"<pose>0 0 0 0 0 {np.pi / 2}</pose>{camera}<plugin>{tags}</plugin>"
    image = rd.simulate(scenario(tmp_path, "depth", body)).measurements["the_sensor"]["depth"][0]
    assert image[3, 4] == pytest.approx(depth)
    low = rd.simulate(scenario(tmp_path, "depth", body.replace("0 0 0 0", "0 2 0 0")))
    assert low.measurements["the_sensor"]["depth"][0, 3, 4] == -np.inf


def test_a_sensor_takes_no_frame_of_the_world(tmp_path):
    given = scenario(
        tmp_path, "ray", f"<ray>{FLAT}</ray><plugin><frameName>/odom</frameName></plugin>"
    )
    channel = stack(None, given).channels["scan"]
    assert (channel.link, channel.mount) == ("head", None)
    with pytest.raises(rd.InputError, match="'odom' is a frame of the world"):
        rd.simulate(given, {"sensors.the_sensor.frame_id": "odom"})


@pytest.mark.parametrize(
    "tags",
    [
        "<jointName>neck</jointName><updateRate>50</updateRate><topicName>arm/ft</topicName>",
        "<joint_name>neck</joint_name><update_rate>50</update_rate>"
        "<ros><namespace>/arm</namespace><remapping>wrench:=ft</remapping></ros>",
    ],
)
def test_classics_force_torque_plugin_reads_the_weight_beyond_its_joint(tmp_path, tags):
    plugin = (
        f'<gazebo><plugin name="ft" filename="libgazebo_ros_ft_sensor.so">{tags}</plugin></gazebo>'
    )
    path = write(tmp_path, link("body"), link("head"), joint("neck", "body", "head"), plugin)
    given = {"model": {"type": "urdf", "path": str(path)}, "controller": "none", "duration": 0.1}
    assert "arm/ft" in stack(None, given).channels
    found = rd.simulate(given).measurements["ft"]
    assert found["time"][1] == 0.02 and found["force"][0] == pytest.approx([0, 0, -9.81])


@pytest.mark.parametrize(
    ("file", "name", "topic", "frame", "clear"),
    [
        ("wheeled/jackal.urdf", "front_laser", "front/scan", "front_laser", 1.0),
        ("wheeled/turtlebot4.urdf", "rplidar", "scan", "rplidar_link", 0.8),
    ],
)
def test_real_robots_see_a_room(file, name, topic, frame, clear):
    walls = [
        {"center": [2 * x, 2 * y, 1], "size": [5 * abs(y) + 0.1, 5 * abs(x) + 0.1, 2]}
        for x, y in ((1, 0), (0, 1), (-1, 0), (0, -1))
    ]
    model = {"type": "urdf", "path": str(public_data(file)), "floating": True}
    given = {"model": model, "world": {"ground": {"boxes": walls}}, "controller": "none"}
    channel = stack(None, given).channels[topic]
    assert (channel.link, channel.mount) == (frame, None)
    ranges = rd.simulate(given, {"duration": 0.3}).measurements[name]["ranges"][-1]
    assert np.mean((ranges > 1.7) & (ranges < 3)) >= clear


def test_a_declared_imu_is_the_robots_own(tmp_path):
    log = rd.simulate(scenario(tmp_path, "imu", ""))
    assert log.measurements.keys() == {"odom", "imu"}
    assert not any("the_sensor" in text or "<gazebo>" in text for text in log.warnings)
