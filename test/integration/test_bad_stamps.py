"""Bad stamps, bad measurements and jumps in time, on real rclpy and DDS."""

import json
import struct

import numpy as np
import pytest
from faults import later
from probe import diagnosed, seconds
from rover import EPOCH, Rover, merged

from robot_dynamics.core.messages.objects import write_time
from robot_dynamics.core.signals import SECOND, Odometry, UncertainPose
from robot_dynamics.ros.environment import message_type

serialization = pytest.importorskip("rclpy.serialization")

ANGLES = [np.pi, 0.3, 1.0]
TOPICS = {"odom": "/base/wheel_odom", "imu": "/sensors/imu", "initialpose": "/initialpose"}
OUTSIDE = (
    f"plant.remap={json.dumps(TOPICS)}",
    f"estimator.imu_orientation={ANGLES}",
    "ros={world_frame: floor, body_frame: chassis}",
)


def message_of(signal, frame=""):
    return serialization.deserialize_message(
        signal.pack(frame), message_type(signal.layout.message)
    )


def test_a_bad_stamp_resets_no_node_and_the_reset_service_resets_each(run, probe):
    program = run("quadrotor_hover", "duration=null", "expect={}", lockstep=False)
    diagnostics = probe.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")
    commands = probe.listen("cmd_wrench", "geometry_msgs/WrenchStamped")
    probe.until(lambda: commands and seconds(commands[-1].header.stamp) > 1, "commands")
    triggers = {
        "ekf": ("imu", "sensor_msgs/Imu"),
        "quadrotor_controller": ("odometry/filtered", "nav_msgs/Odometry"),
        "monitor": ("ground_truth/state", "sensor_msgs/JointState"),
    }

    def count(node, fault):
        """As its last diagnostics say. A reset clears them."""
        own = [array for array in diagnostics if array.status[0].name == node][-1:]
        return diagnosed(own, node, f"{fault} {triggers[node][0]}")

    def send_until_dropped(node, fault, stamp, data=None):
        topic, kind = triggers[node]
        message, heard = message_type(kind)(), [0]
        write_time(message.header.stamp, stamp)
        publisher = probe.publish(topic, message, subscribers=1)

        def dropped():
            if len(diagnostics) > heard[0]:
                heard[0] = len(diagnostics)
                publisher.publish(data or message)
            return count(node, fault)

        probe.until(dropped, f"{node} to drop an {fault} {topic}")
        probe.node.destroy_publisher(publisher)

    big_endian_imu = struct.pack(">4xiII4x37d", EPOCH // SECOND, 0, 1, *[0.0] * 37)
    send_until_dropped("ekf", "unreadable", 0, big_endian_imu[:40])
    for node in triggers:
        send_until_dropped(node, "early", EPOCH, big_endian_imu if node == "ekf" else None)
        send_until_dropped(node, "unstamped", 0)
    reached = seconds(commands[-1].header.stamp) + 0.5
    probe.until(lambda: seconds(commands[-1].header.stamp) > reached, "more commands")
    assert all(count(node, "early") for node in triggers)
    stamps = [seconds(command.header.stamp) for command in commands]
    assert min(np.diff(stamps)) > 0 and stamps[-1] < 1e4

    assert probe.call("reset", "std_srvs/srv/Trigger").success
    probe.until(lambda: not any(count(node, "early") for node in triggers), "fresh starts")
    probe.until(lambda: min(np.diff([seconds(c.header.stamp) for c in commands])) < -1)
    program.interrupt()


class Player:
    """Plays arrivals as fast as the filter answers: odometry reliably, and the IMU not."""

    def __init__(self, probe):
        from rclpy.qos import qos_profile_sensor_data

        self._probe, create = probe, probe.node.create_publisher
        self.estimates = probe.listen("odometry/filtered", "nav_msgs/Odometry")
        self._publishers = {
            "odom": create(message_type("nav_msgs/Odometry"), TOPICS["odom"], 50),
            "imu": create(message_type("sensor_msgs/Imu"), TOPICS["imu"], qos_profile_sensor_data),
        }

    def send(self, arrival):
        self._publishers[arrival.channel].publish(message_of(arrival.signal))

    def connect(self, rover):
        """Stand still, an hour later, until each sensor has been answered."""
        for stream in (rover.imu(50, ANGLES), rover.odometry()):
            first = next(stream)
            stamp = self.last() if self.estimates else EPOCH + 3600 * SECOND

            def answered(first=first, since=stamp):
                first.signal.stamp = max(since, first.signal.stamp) + SECOND // 100
                self.send(first)
                return self.estimates and self.last() > since

            self._probe.until(answered, f"an answer to {first.channel}")
        self._probe.until(lambda: answered() and self.estimates[-1].pose.covariance[0] < 1)

    def last(self):
        stamp = self.estimates[-1].header.stamp
        return stamp.sec * SECOND + stamp.nanosec

    def play(self, arrivals):
        """A jump takes a tenth of a second to be believed, so the first wait comes after that."""
        for index, arrival in enumerate(arrivals):
            self.send(arrival)
            if index >= 20 and index % 4 == 0:
                stamp = max(a.signal.stamp for a in arrivals[index - 3 : index + 1])
                self._probe.until(lambda s=stamp: abs(self.last() - s) < SECOND // 20, "an answer")

    def error(self, rover, delay=0):
        pose = Odometry.unpack(serialization.serialize_message(self.estimates[-1])).pose
        return rover.errors([self.last() - delay], [pose])[0]


def test_a_robot_that_is_not_ours_is_filtered_through_many_faults(run, probe):
    program = run("external_ekf_wheels", *OUTSIDE, lockstep=False)
    diagnostics = probe.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")
    probe.until(lambda: any(a.status[0].message == "waiting for odom" for a in diagnostics))
    rover, player = Rover(12), Player(probe)
    player.connect(rover)
    arrivals = merged(rover.odometry(), rover.imu(50, ANGLES))

    def span(start, end):
        return [a for a in arrivals if start <= a.time / SECOND < end]

    player.play(span(0, 4))  # Time has jumped back by an hour.
    for channel in ("odom", "imu"):
        sample = [a for a in span(0, 4) if a.channel == channel][-1]
        for shift in (0, -sample.signal.stamp, 500 * SECOND):
            player.send(*later([sample], shift))
    odometry = [a.signal for a in span(4.5, 5) if a.channel == "odom"]
    odometry[0].twist[0] = np.nan
    odometry[1].twist_covariance *= -1
    odometry[2].pose[3:] *= -2
    player.play(span(4, 6))
    player.play(later(span(8, 10), 60 * SECOND))
    assert np.abs(player.error(rover, 60 * SECOND)).max() < 0.2
    last = player.estimates[-1]
    assert (last.header.frame_id, last.child_frame_id) == ("floor", "chassis")

    told = [f"{f} {name}" for f in ("repeated", "unstamped", "early") for name in ("odom", "imu")]
    told += ["dropped odom", "bad covariances of odom", "pauses", "jumps in time"]
    probe.until(lambda: diagnosed(diagnostics, "ekf", "pauses"), "diagnostics")
    assert [what for what in told if not diagnosed(diagnostics, "ekf", what)] == []

    player.play(span(0, 1))  # The bag loops, and the robot stands at the origin again.
    assert np.abs(player.error(rover)).max() < 0.05
    pose = UncertainPose(0, np.array((5.0, -2, 0, 0, 0, 1, 0)), np.zeros((6, 6)))
    publisher = probe.publish("initialpose", message_of(pose, "floor"), subscribers=1)
    publisher.publish(message_of(pose, "map"))
    probe.until(lambda: diagnosed(diagnostics, "ekf", "initialpose in another frame"))
    player.play(span(1, 2))
    assert np.abs(player.error(rover)) == pytest.approx((5, 2, np.pi), abs=0.05)
    assert set(program.nodes()) == {"ekf", "monitor"}
    program.interrupt()


@pytest.mark.slow
def test_the_ekf_alone_takes_ros_parameters_and_remaps(python, probe):
    words = ["-p", "scenario:=external_ekf_wheels", "-p", f"estimator.imu_orientation:={ANGLES}"]
    words += [word for name in ("odom", "imu") for word in ("-r", f"{name}:={TOPICS[name]}")]
    program = python("-m", "robot_dynamics.ros", "ekf", "--ros-args", *words)
    rover, player = Rover(5), Player(probe)
    player.connect(rover)
    player.play(merged(rover.odometry(), rover.imu(50, ANGLES)))
    assert np.abs(player.error(rover)).max() < 0.1
    program.interrupt()
