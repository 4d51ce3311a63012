import csv
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import yaml
from helpers import robot, simulation, stack
from rosbags.convert import convert
from rosbags.highlevel import AnyReader
from rosbags.interfaces import Nodetype
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

import robot_dynamics as rd
from robot_dynamics.core.parts.part import Health
from robot_dynamics.core.signals import JointState, Pose
from robot_dynamics.recording.readers.reading import read_recording
from robot_dynamics.recording.writers.bag_writer import BagWriter
from robot_dynamics.recording.writers.csv_export import export_csv
from robot_dynamics.results.log import Log

JAZZY = get_typestore(Stores.ROS2_JAZZY)
EIGHT = "quadrotor_figure8"


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    folder, run = tmp_path_factory.mktemp("flight"), simulation({"duration": 2.5}, EIGHT)
    run.record(folder)
    run.advance(2.4)
    run.send("goal_pose", Pose(run.now, np.array([0, 0, 1, 0, 0, 0, 1.0])))
    run.advance()
    return folder, run.log()


def read(path, *mapping):
    return read_recording(path, robot(None, EIGHT), mapping)


def assert_same(found, wanted):
    for name in ("imu", "odom", "joint_states", "input"):
        assert found.series[name].time == pytest.approx(wanted.series[name].time)
        for field, values in found.series[name].fields.items():
            assert np.array_equal(values, wanted.series[name].fields[field]), (name, field)


def test_the_mcap_library_reads_what_the_run_logged(flight):
    decoder = pytest.importorskip("mcap_ros2.decoder")
    from mcap.reader import make_reader

    folder, log = flight
    with (folder / "bag" / "bag.mcap").open("rb") as file:
        reader = make_reader(file, decoder_factories=[decoder.DecoderFactory()])
        topics = {channel.topic for channel in reader.get_summary().channels.values()}
        truth = [m for *_, m in reader.iter_decoded_messages("/ground_truth/odom")]
        imu = next(iter(reader.iter_decoded_messages("/imu")))[3]
    assert {
        "/odom",
        "/cmd_wrench",
        "/odometry/filtered",
        "/reference",
        "/goal_pose",
        "/tf",
    } < topics
    heights = [message.pose.pose.position.z for message in truth]
    assert heights == log.truth["position"][:, 2].tolist()
    assert (truth[0].header.frame_id, truth[0].child_frame_id) == ("odom", "base_link")
    assert imu.header.frame_id == "base_link" and imu.orientation_covariance[0] == -1


def test_ros_reads_every_message(flight):
    serialization = pytest.importorskip("rclpy.serialization")
    from robot_dynamics.ros.environment import message_type

    with AnyReader([flight[0] / "bag"]) as bag:
        for connection in (c for c in bag.connections if c.topic != "/tf"):
            _, now, data = list(bag.messages([connection]))[-1]
            message = serialization.deserialize_message(data, message_type(connection.msgtype))
            assert message.header.stamp.sec * 10**9 + message.header.stamp.nanosec == now


@pytest.mark.parametrize(("name", "storage"), [("old.bag", "mcap"), ("sqlite", "sqlite3")])
def test_other_bag_formats_read_the_same(flight, tmp_path, name, storage):
    convert(
        [flight[0] / "bag"], tmp_path / name, storage, 8, None, "file", None, None, (), (), (), ()
    )
    assert_same(read(tmp_path / name), read(flight[0]))


def test_csv_files_read_the_same(flight):
    folder, log = flight
    export_csv(log, folder)
    assert_same(read(folder / "csv"), read(folder))
    table = np.genfromtxt(folder / "csv" / "log.csv", delimiter=",", skip_header=1)
    assert np.array_equal(table[:, 1:4], log.truth["position"])


def test_csv_files_keep_a_field_that_the_first_message_lacks(tmp_path):
    arm = stack(None, "arm_tracking")
    writer, names, ones = BagWriter(arm, tmp_path / "bag"), arm.model.joint_names, np.ones(6)
    writer.write("cmd_joints", JointState(0, names, effort=ones), 0, Health())
    writer.write("cmd_joints", JointState(10**6, names, 2 * ones, effort=ones), 10**6, Health())
    writer.close()
    export_csv(Log("arm", np.zeros(1), {}, {}, {}, {}), tmp_path)
    with (tmp_path / "csv" / "cmd_joints.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row[f"position.{names[0]}"] for row in rows] == ["", "2.0"]
    assert [row[f"effort.{names[0]}"] for row in rows] == ["1.0", "1.0"]


def test_a_bag_cut_anywhere_gives_what_came_before(flight, tmp_path):
    whole = (flight[0] / "bag" / "bag.mcap").read_bytes()
    (tmp_path / "cut.mcap").write_bytes(whole[: len(whole) // 2])
    found = read(tmp_path / "cut.mcap")
    assert found.counts == {"file cut off": 1} and 0.9 < found.series["imu"].time[-1] < 2.0
    (tmp_path / "junk.db3").write_bytes(whole[:5000])
    with pytest.raises(rd.InputError, match=r"cannot read the bag .*junk.db3"):
        read(tmp_path / "junk.db3")


def test_a_killed_run_leaves_a_bag_that_others_open(tmp_path):
    script = f"""
import os, signal
from pathlib import Path
from helpers import simulation
run = simulation()
run.record(Path({str(tmp_path)!r}))
run.advance(2.3)
os.kill(os.getpid(), signal.SIGKILL)
"""
    path = os.pathsep.join(sys.path)
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": path})
    assert done.returncode == -signal.SIGKILL
    about = yaml.safe_load((tmp_path / "bag" / "metadata.yaml").read_text())
    with AnyReader([tmp_path / "bag"]) as bag:
        times = [now for _, now, _ in bag.messages()]
    assert len(times) == about["rosbag2_bagfile_information"]["message_count"]
    assert 1.99e9 < times[-1] <= 2e9


def test_a_reset_keeps_the_earlier_bag(tmp_path):
    run = simulation({"duration": 0.3})
    run.record(tmp_path)
    run.advance()
    run.reset()
    run.advance(0.1)
    run.log()
    ends = [read(tmp_path / name).series["imu"].time[-1] for name in ("bag_before_reset_1", "bag")]
    assert ends == pytest.approx([0.3, 0.1])


def test_a_full_disk_loses_the_bag_and_not_the_run(tmp_path):
    run = simulation({"duration": 2.5, "expect": {}})
    run.record(tmp_path)
    run.advance(0.5)
    (tmp_path / "bag" / ".metadata.yaml").symlink_to("/dev/full")
    run.advance()
    log = run.log()
    assert log.passed and "the bag ends early (No space left on device)" in log.warnings[0]
    assert read(tmp_path).series["imu"].time[-1] > 0.9


def foreign_bag(path, messages):
    """Write (topic, type, time, message) as another recorder would."""
    store, connections = get_typestore(Stores.ROS2_HUMBLE), {}
    with Writer(path, version=8) as writer:
        for topic, kind, time, message in messages:
            kind = kind.replace("/", "/msg/")
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            writer.write(connections[topic], round(time * 1e9), store.serialize_cdr(message, kind))
    return path


def blank_message(name):
    """Return a message of zeros. rosbags' classes have no defaults."""
    name = name if "/msg/" in name else name.replace("/", "/msg/")
    values = []
    fields = JAZZY.fielddefs[name][1]
    for field, (kind, about) in fields:
        if kind == Nodetype.NAME:
            values.append(blank_message(about))
        elif kind == Nodetype.BASE:
            one = name.endswith("Quaternion") and field == "w"
            values.append("" if about[0] == "string" else int(one))
        else:
            (inner, element), size = about
            numbers = inner == Nodetype.BASE and element[0] != "string"
            values.append(np.zeros(size, element[0]) if numbers else [])
    return JAZZY.types[name](*values)


def stamped(kind, time):
    message = blank_message(kind)
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(round(time * 1e9), 10**9)
    return message


def test_joints_go_by_name_from_any_number_of_publishers(tmp_path):
    arm, messages = robot(None, "arm_tracking"), []
    names = arm.model.joint_names
    for k in range(20):
        for own in (names[3::-1], names[4:], ("gripper",)):
            message = stamped("sensor_msgs/JointState", 1.7e9 + 0.01 * k)
            message.name = list(own)
            message.position = np.array([k + 0.1 * (*names, "gripper").index(n) for n in own])
            messages.append(("/arm/joint_states", "sensor_msgs/JointState", 1.7e9 + k, message))
    found = read_recording(foreign_bag(tmp_path / "b", messages), arm)
    wanted = np.arange(20)[:, None] + 0.1 * np.arange(6)
    assert found.series["joint_states"].fields["position"] == pytest.approx(wanted)
    assert found.counts == {"joint_states: messages with joints in another order": 20}
    with pytest.raises(rd.InputError, match=r"no effort of joint_states.*/arm/joint_states"):
        found.require("joint_states", "effort")


def test_a_mapping_takes_values_from_any_message(tmp_path):
    messages = []
    for k in range(20):
        time, twist = 1.7e9 + 0.1 * k, blank_message("geometry_msgs/Twist")
        pose = stamped("geometry_msgs/PoseStamped", time)
        pose.pose.position.x, twist.linear.x, twist.angular.z = 0.5 * k, 2.0, 90.0
        messages.append(("/mocap", "geometry_msgs/PoseStamped", time + 0.02, pose))
        messages.append(("/cmd_vel", "geometry_msgs/Twist", time + 0.07, twist))
    bag, base = foreign_bag(tmp_path / "b", messages), robot(None, "unicycle_path")
    mapping = ["odom=/mocap", "input=/cmd_vel.linear.x [1], /cmd_vel.angular.z [deg/s]"]
    series = read_recording(bag, base, mapping).series
    assert series["odom"].fields["position"][-1].tolist() == [9.5, 0, 0]
    assert series["input"].fields["input"][0] == pytest.approx([2, np.pi / 2])
    assert series["input"].time[0] == pytest.approx(0.05, abs=1e-5)
    for wrong, message in (
        ("odom=/mocab", "no topic /mocab. Did you mean '/mocap'"),
        ("odom=/cmd_vel", "is a geometry_msgs/Twist"),
        ("input.speed=/cmd_vel.linear.w", "cannot take numbers from /cmd_vel.linear.w"),
    ):
        with pytest.raises(rd.InputError, match=message):
            read_recording(bag, base, [wrong])


def test_an_array_is_an_input_and_unknown_joints_are_named(tmp_path):
    messages, kind = [], "std_msgs/Float64MultiArray"
    for k in range(5):
        joints, torques = stamped("sensor_msgs/JointState", k), blank_message(kind)
        joints.name, joints.position, torques.data = ["axis_a"], np.ones(1), k + np.arange(6.0)
        messages += [("/js", "sensor_msgs/JointState", k, joints), ("/torques", kind, k, torques)]
    bag, arm = foreign_bag(tmp_path / "b", messages), robot(None, "arm_tracking")
    found = read_recording(bag, arm, ["input=/torques"])
    assert found.series["input"].fields["input"][-1].tolist() == [4, 5, 6, 7, 8, 9]
    with pytest.raises(rd.InputError, match="joints that the model lacks: axis_a"):
        found.require("joint_states", "position")


@pytest.mark.parametrize(("storage", "mode"), [("mcap", "file"), ("sqlite3", "message")])
def test_a_compressed_bag_reads_the_same_with_or_without_its_metadata(
    flight, tmp_path, storage, mode
):
    bag, wanted = tmp_path / "packed", read(flight[0])
    convert([flight[0] / "bag"], bag, storage, 8, "zstd", mode, None, None, (), (), (), ())
    (bag / "._packed.mcap").write_text("what macOS leaves on a memory stick")
    assert_same(read(bag), wanted)
    (bag / "metadata.yaml").write_text("")
    assert_same(read(bag), wanted)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\na: 2", "metadata.yaml:2: a: given twice.* remove it"),
        (
            "rosbag2_bagfile_information: {relative_file_paths: [b.mcap, c.mcap]}",
            "'c.mcap' is miss",
        ),
    ],
)
def test_a_fault_in_a_bags_metadata_is_named(flight, tmp_path, text, message):
    (tmp_path / "b.mcap").symlink_to(flight[0] / "bag" / "bag.mcap")
    (tmp_path / "metadata.yaml").write_text(text)
    with pytest.raises(rd.InputError, match=message):
        read(tmp_path)


def test_a_quadrupeds_feet_come_last_in_log_csv_so_that_the_other_columns_keep_their_numbers(
    tmp_path,
):
    export_csv(rd.simulate("quadruped_trot", {"duration": 0.1}), tmp_path)
    names = (tmp_path / "csv" / "log.csv").read_text().splitlines()[0].split(",")
    feet = [i for i, name in enumerate(names) if name.startswith("truth.foot_")]
    assert feet == list(range(len(names) - 24, len(names)))
