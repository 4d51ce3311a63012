import sqlite3
from contextlib import closing

import numpy as np
import pytest
from helpers import robot
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import robot_dynamics as rd
from robot_dynamics.recording.readers.reading import read_recording

KIND, EVENT = "sensor_msgs/msg/JointState", "example_interfaces/srv/AddTwoInts_Event"
TIME = 1000.0 + 0.01 * np.arange(300)


def write(folder, storage, times, other=None):
    """Write joint_states, stamped and recorded at these times, and a topic of another type."""
    old = storage == "ros1"
    store = get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_JAZZY)
    types, path = store.types, folder / ("a.bag" if old else "a")
    plugin = rosbag2.StoragePlugin[storage.upper()] if not old else None
    with (
        rosbag1.Writer(path)
        if old
        else rosbag2.Writer(path, version=9, storage_plugin=plugin) as bag
    ):
        joints = bag.add_connection("/joint_states", KIND, typestore=store)
        if other:
            digest = {"md5sum": "0" * 32} if old else {"rihs01": "RIHS01_" + "0" * 64}
            bag.write(
                bag.add_connection("/other", other[0], msgdef=other[1], **digest), 10**12, bytes(8)
            )
        for k, time in enumerate(np.rint(times * 1e9).astype(int).tolist()):
            stamp = types["builtin_interfaces/msg/Time"](*divmod(time, 10**9))
            header = types["std_msgs/msg/Header"](*[k] * old, stamp, "")
            message = types[KIND](header, ["pivot"], np.array([k], float), np.empty(0), np.empty(0))
            serialize = store.serialize_ros1 if old else store.serialize_cdr
            bag.write(joints, time, serialize(message, KIND))
    return path


def positions(path, *mapping):
    recording = read_recording(path, robot(None, "pendulum_swingup"), mapping)
    return recording.series["joint_states"].fields["position"].ravel().tolist()


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
@pytest.mark.parametrize("step", [0.505, 50.0])
def test_a_step_of_the_recorders_own_clock_is_not_sorted_away(tmp_path, storage, step):
    path = write(tmp_path, storage, TIME - step * (np.arange(300) >= 200))
    with pytest.raises(rd.InputError, match=f"goes back by {step - 0.01:g} s after sample 200"):
        positions(path)


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
@pytest.mark.parametrize("definition", ["int64 a\n---\nint64 sum\n", "missing/Type inner\n"])
def test_a_topic_of_an_unknown_type_stops_only_its_own_use(tmp_path, storage, definition):
    kind = EVENT.replace("srv", "msg") if storage == "ros1" else EVENT
    path = write(tmp_path, storage, TIME, (kind, definition))
    assert positions(path) == list(range(300))
    with pytest.raises(rd.InputError, match=r"/other has the type .* no usable definition"):
        positions(path, "input=/other.a")


def test_definitions_that_the_recorder_did_not_find(tmp_path):
    """rosbag2 then stores an empty one, in the encoding "unknown"."""
    path = write(tmp_path, "sqlite3", TIME, (EVENT, "int64 a"))
    with closing(sqlite3.connect(path / "a.db3")) as database, database:
        database.execute(
            "UPDATE message_definitions SET encoding = 'unknown', encoded_message_definition = ''"
        )
    assert positions(path) == list(range(300))
    (tmp_path / "m").mkdir()
    file = write(tmp_path / "m", "mcap", TIME, (EVENT, "int64 a")) / "a.mcap"
    file.write_bytes(file.read_bytes().replace(b"ros2msg", b"unknown"))
    assert positions(file) == list(range(300))


def test_a_type_whose_name_is_no_identifier_is_not_turned_into_code(tmp_path):
    path = write(tmp_path, "sqlite3", TIME, ("my_msgs/msg/Plain(object)", "float64 a"))
    with pytest.raises(rd.InputError, match="no usable definition"):
        positions(path, "input=/other.a")
