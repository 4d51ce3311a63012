"""The transform buffer and what goes through it, against SciPy's rotations and a real robot."""

import numpy as np
import pytest
from helpers import public_data, stack
from numpy.testing import assert_allclose
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from rover import EPOCH, WHEELS, Filtered, Rover, merged
from scipy.spatial.transform import Rotation, Slerp

from robot_dynamics.analysis.filtering.feed import Feed
from robot_dynamics.analysis.filtering.replay import filtered
from robot_dynamics.core.signals import (
    EMPTY,
    SECOND,
    Odometry,
    Pose,
    Trajectory,
    UncertainPose,
    Wrench,
)
from robot_dynamics.core.tf.reframing import Reframer
from robot_dynamics.core.tf.transforms import TransformBuffer
from robot_dynamics.recording.readers.reading import read_recording

TYPES = get_typestore(Stores.ROS2_HUMBLE)
ANGLES, PLACE = (np.pi / 2, 0.3, 1.0), (0.4, -0.3, 0.2)
FORCES = ["angular_velocity", "linear_acceleration"]


def pose(position, angles):
    return np.array((*position, *Rotation.from_euler("xyz", angles).as_quat()))


def matrix(values):
    T = np.eye(4)
    T[:3, :3], T[:3, 3] = Rotation.from_quat(values[3:]).as_matrix(), values[:3]
    return T


def flat(T):
    return np.array((*T[:3, 3], *Rotation.from_matrix(T[:3, :3]).as_quat()))


def test_a_lookup_goes_up_one_branch_and_down_another_at_its_stamp():
    a, b, c, d, e = (pose(*x) for x in np.random.default_rng(0).normal(size=(5, 2, 3)))
    buffer = TransformBuffer()
    buffer.add("/map", "odom", b, 3 * SECOND)
    buffer.add("map", "/odom", a, SECOND)
    buffer.add("odom", "base", c)
    buffer.add("map", "dock", d)
    buffer.add("dock", "plug", e)
    buffer.add("dock", "plug", np.full(7, np.nan))
    turn = Slerp([1, 3], Rotation.from_quat([a[3:], b[3:]]))(1.5).as_quat()
    between = np.append(0.75 * a[:3] + 0.25 * b[:3], turn)
    for stamp, T_MO in ((3 * SECOND // 2, between), (0, b), (9 * SECOND, b), (1, a)):
        wanted = np.linalg.inv(matrix(T_MO) @ matrix(c)) @ matrix(d) @ matrix(e)
        assert_allclose(buffer.lookup("base", "plug", stamp), wanted, atol=1e-12)
    assert buffer.lookup("base", "plug", None) is None and buffer.lookup("base", "moon", 0) is None
    buffer.add("base", "map", c)  # A loop must not hang it.
    assert buffer.lookup("base", "moon", 0) is None


def test_a_live_buffer_follows_time_back():
    buffer = TransformBuffer(10 * SECOND)
    for x, stamp in ((1, 500), (2, 1)):
        buffer.add("map", "odom", pose((x, 0, 0), (0, 0, 0)), stamp * SECOND)
    assert buffer.lookup("map", "odom", 0)[0, 3] == 2


def test_goals_in_the_map_are_moved_into_odom_or_refused():
    buffer, goal = TransformBuffer(), Pose(0, pose((3, 1, 0), (0, 0, 2)))
    reframer = Reframer(buffer, "odom", "base_link")
    assert reframer.goal(goal, "map") is None and reframer.goal(goal, "") is goal
    buffer.add("map", "odom", pose((1, 1, 0), (0, 0, np.pi / 2)), SECOND)
    wanted = matrix(pose((0, -2, 0), (0, 0, 2 - np.pi / 2)))
    assert_allclose(matrix(reframer.goal(goal, "map").pose), wanted, atol=1e-12)
    path = Trajectory(0, ("",), (0,), goal.pose[None, None], np.eye(6)[None, :1], EMPTY)
    moved = reframer.goal(path, "map")
    assert_allclose(matrix(moved.poses[0, 0]), wanted, atol=1e-12)
    assert_allclose(moved.velocities[0, 0], (0, -1, 0, 0, 0, 0), atol=1e-12)
    assert_allclose(reframer.goal(Wrench(0, *np.eye(3)[:2]), "map").torque, (1, 0, 0), atol=1e-12)
    assert reframer.goal(UncertainPose(0, goal.pose, np.eye(6)), "map") is None


def test_the_twist_of_a_cameras_odometry_is_the_slope_of_the_bodys_pose():
    buffer, dt = TransformBuffer(), 1e-6
    buffer.add("base_link", "camera", pose(PLACE, ANGLES))
    buffer.add("odom", "camera_start", pose((1, 2, 3), (0.1, 0.2, 0.3)))
    twist, T = np.array((1, 2, 3, 0.4, 0.5, 0.6)), matrix(pose((4, 5, 6), (1, 0, -1)))
    step = matrix((*dt * twist[:3], *Rotation.from_rotvec(dt * twist[3:]).as_quat()))
    first, second = (
        Reframer(buffer, "odom", "base_link").odometry(
            Odometry(0, flat(each), twist, np.eye(6), np.eye(6)), "camera_start", "camera"
        )[0]
        for each in (T, T @ step)
    )
    wanted = (
        buffer.lookup("odom", "camera_start", 0) @ T @ np.linalg.inv(matrix(pose(PLACE, ANGLES)))
    )
    assert_allclose(matrix(first.pose), wanted, atol=1e-12)
    moved = np.linalg.solve(matrix(first.pose), matrix(second.pose))
    slope = np.append(moved[:3, 3], Rotation.from_matrix(moved[:3, :3]).as_rotvec()) / dt
    assert_allclose(first.twist, slope, atol=1e-5)


def test_a_mount_that_arrives_late_is_taken_up():
    rover, buffer = Rover(6), TransformBuffer()
    reframer, arrivals = (
        Reframer(buffer, "odom", "base_link"),
        merged(rover.odometry(10), rover.imu(25, ANGLES, PLACE)),
    )
    for arrival in (a for a in arrivals if a.channel == "imu"):
        if arrival.time > SECOND // 2:
            buffer.add("base_link", "imu_link", pose(PLACE, ANGLES))
        arrival.signal = reframer.imu(arrival.signal, "imu_link")
    run = Filtered(rover, arrivals, imu_fields=FORCES)
    assert np.abs(run.errors).max() < 0.06 and run.nees < 3 and not run.health.counts


def message(name, *fields):
    return TYPES.types[name.replace("/", "/msg/")](*fields)


def header(stamp, frame):
    return message(
        "std_msgs/Header", message("builtin_interfaces/Time", *divmod(stamp, SECOND)), frame
    )


def transforms(stamp, *edges):
    def stamped(parent, child, T):
        values = flat(T).tolist()
        parts = (
            message("geometry_msgs/Vector3", *values[:3]),
            message("geometry_msgs/Quaternion", *values[3:]),
        )
        return message(
            "geometry_msgs/TransformStamped",
            header(stamp, parent),
            child,
            message("geometry_msgs/Transform", *parts),
        )

    return message("tf2_msgs/TFMessage", [stamped(*edge) for edge in edges])


def sample(signal, frame):
    return TYPES.deserialize_cdr(signal.pack(frame), signal.layout.message.replace("/", "/msg/"))


@pytest.mark.parametrize("named", [False, True])
def test_a_bags_imu_and_odometry_go_through_its_transforms(tmp_path, named):
    """The odometry is in a map that drifts. A mount that the user names beats a wrong one in tf."""
    rover, T_BS = Rover(5), matrix(pose(PLACE, (0, 0, 0) if named else ANGLES))
    T_BP, messages = matrix(pose((0.1, 0, 0.3), (0, 0.5, 2))), []
    for arrival in merged(rover.odometry(10), rover.imu(25, ANGLES, PLACE, north=1.0)):
        signal = arrival.signal
        if arrival.channel == "odom":
            T_MO = matrix(pose((7, arrival.time / SECOND, 0), (0, 0, 1)))
            signal.pose = flat(T_MO @ matrix(signal.pose))
            messages.append(("/tf", transforms(signal.stamp, ("map", "odom", T_MO))))
        frame = "map" if arrival.channel == "odom" else "imu_link"
        messages.append((f"/{arrival.channel}", sample(signal, frame)))
    chain = ("base_link", "plate", T_BP), ("plate", "imu_link", np.linalg.solve(T_BP, T_BS))
    messages += [("/tf_static", transforms(0, edge)) for edge in chain]
    with Writer(tmp_path / "bag", version=8) as bag:
        kinds = {topic: each.__msgtype__ for topic, each in messages}
        links = {t: bag.add_connection(t, kind, typestore=TYPES) for t, kind in kinds.items()}
        for k, (topic, each) in enumerate(messages):
            bag.write(links[topic], EPOCH + k, TYPES.serialize_cdr(each, kinds[topic]))

    settings = {"estimator.imu_fields": [*FORCES, "orientation"]}
    if named:
        settings |= {
            "estimator.imu_orientation": list(ANGLES),
            "estimator.imu_position": list(PLACE),
        }
    robot = stack(settings, WHEELS).robots[""]
    feed = Feed(robot, read_recording(tmp_path / "bag", robot))
    done = filtered(feed, feed.block, lambda task, share: None)
    last = max(
        each.header.stamp.sec * SECOND + each.header.stamp.nanosec
        for t, each in messages
        if "tf" not in t
    )
    assert np.abs(rover.errors([last], done.states[-1:, :7])).max() < 0.06
    assert not (done.ekf.health.counts or feed.notes)
    assert max(done.innovations["imu"].sizes) == 4  # The gyro, two forces and the heading.


def test_a_turtlebots_odometry_in_the_map_is_where_its_localiser_put_it():
    path, robot = (
        public_data("bags/nav2_turtlebot.mcap"),
        stack({"ros.world_frame": "map"}, WHEELS).robots[""],
    )
    odom = read_recording(path, robot).series["odom"]
    with AnyReader([path]) as bag:
        topics = [c for c in bag.connections if c.topic == "/amcl_pose"]
        poses = [bag.deserialize(data, c.msgtype) for c, _, data in bag.messages(topics)]
    times = [p.header.stamp.sec + p.header.stamp.nanosec / SECOND - 928.8 for p in poses]
    theirs = [(p.pose.pose.position.x, p.pose.pose.position.y) for p in poses]
    ours = np.transpose(
        [np.interp(times, odom.time, odom.fields["position"][:, i]) for i in (0, 1)]
    )
    # AMCL stamps each correction a second ahead, so tf has the one before.
    assert np.median(np.linalg.norm(ours - theirs, axis=1)) < 0.1
