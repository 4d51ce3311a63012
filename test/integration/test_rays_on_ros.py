"""Ray sensors on real rclpy and DDS."""

import numpy as np
from helpers import stack
from rosbags.highlevel import AnyReader
from rviz_files import manager, topics
from scipy.spatial.transform import Rotation
from test_rviz_nodes import profile

from robot_dynamics.scenario.source import parse_overrides

SENSORS = (
    "sensors.lidar={orientation: [0, 0.5, 0]}",
    "sensors.cloud={type: lidar, planes: 4}",
    "sensors.depth_camera={position: [0.1, 0, 0]}",
    "sensors.height_scan={}",
    "duration=3",
    "expect={}",
)


def test_rviz_gets_each_sensor_in_a_frame_that_tf_and_the_bag_have(run, probe, tmp_path):
    displays = manager(stack(parse_overrides(SENSORS)), tmp_path)["Displays"]
    wanted = [entry for entry in topics(displays) if entry[1].startswith("sensor_msgs")]
    heard = {name: probe.listen(name, kind, profile(block)) for name, kind, block in wanted}
    heard["info"] = probe.listen("depth/camera_info", "sensor_msgs/CameraInfo")
    program = run("quadrotor_hover", *SENSORS)
    probe.until(lambda: all(heard.values()), "all sensors")
    assert {name: messages[0].header.frame_id for name, messages in heard.items()} == {
        "scan": "lidar_frame",
        "points": "base_link",
        "depth/image_raw": "depth_camera_optical_frame",
        "info": "depth_camera_optical_frame",
        "height_scan": "base_link",
    }
    log, scan = program.wait().log(), heard["scan"][0]
    index = round(10 * (scan.header.stamp.sec + 1e-9 * scan.header.stamp.nanosec))
    assert np.array_equal(log.measurements["lidar"]["ranges"][index], scan.ranges)
    assert len(log.measurements["depth_camera"]["depth"]) == 45

    with AnyReader([program.out / "bag"]) as bag:
        counts = {connection.topic: connection.msgcount for connection in bag.connections}
        ((connection, _, data),) = bag.messages([c for c in bag.connections if "static" in c.topic])
        frames = {t.child_frame_id: t for t in bag.deserialize(data, connection.msgtype).transforms}
    assert counts["/depth/image_raw"] == counts["/depth/camera_info"] == 45
    assert connection.ext.offered_qos_profiles[0].durability.name == "TRANSIENT_LOCAL"
    optical = frames["depth_camera_optical_frame"]
    turn = Rotation.from_quat([getattr(optical.transform.rotation, axis) for axis in "xyzw"])
    assert (optical.header.frame_id, optical.transform.translation.x) == ("base_link", 0.1)
    assert np.allclose(turn.apply(np.eye(3)), [[0, -1, 0], [0, 0, -1], [1, 0, 0]])
