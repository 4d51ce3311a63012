"""The quadrotor's nodes without their work: plain rclpy, with the same messages at the same rates.

`python empty_nodes.py plant | ekf | controller` runs one. The plant sends messages that it built
once, says when time starts, and after `seconds` prints the latencies [s] of the commands.
"""

import gc
import itertools
import json
import sys
import time

import rclpy
from geometry_msgs.msg import Transform, Twist, WrenchStamped
from nav_msgs.msg import Odometry
from rclpy.experimental import EventsExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Imu, JointState
from trajectory_msgs.msg import MultiDOFJointTrajectory, MultiDOFJointTrajectoryPoint

from robot_dynamics.ros.transport import configure_transport

MILLISECOND, SECOND, DEPTH = 10**6, 10**9, 400
STREAM = QoSProfile(depth=25, reliability=ReliabilityPolicy.BEST_EFFORT)


def joints(count):
    values = [0.0] * count
    return JointState(name=[f"coordinate_{i}" for i in range(count)], position=values)


def plant(node, executor, seconds):
    point = MultiDOFJointTrajectoryPoint(
        transforms=[Transform()], velocities=[Twist()], accelerations=[Twist()]
    )
    topics = (  # with their periods [ms]
        ("odom", Odometry(), 10),
        ("imu", Imu(), 4),
        ("joint_states", joints(4), 20),
        ("reference", MultiDOFJointTrajectory(points=[point]), 20),
        ("ground_truth/odom", Odometry(), 20),
        ("ground_truth/state", joints(17), 20),
        ("ground_truth/joint_states", joints(4), 20),
    )
    senders = [(node.create_publisher(type(m), name, DEPTH), m, n) for name, m, n in topics]
    clock, latencies = node.create_publisher(Clock, "/clock", 10), []
    reading, zero = Clock(), 0

    def on_command(command):
        stamp = command.header.stamp
        latencies.append((time.monotonic_ns() - zero - stamp.sec * SECOND - stamp.nanosec) / SECOND)

    node.create_subscription(WrenchStamped, "cmd_wrench", on_command, STREAM)
    while not latencies:  # Until the loop is closed.
        senders[1][0].publish(Imu())
        executor.spin_once(0.1)
    print("started", flush=True)
    zero = time.monotonic_ns()
    for now in itertools.takewhile(lambda ms: ms < 1000 * float(seconds), itertools.count(0, 2)):
        if due := [(publisher, m) for publisher, m, period in senders if now % period == 0]:
            while (wait := zero + now * MILLISECOND - time.monotonic_ns()) > 0:
                executor.spin_once(wait / SECOND)
            reading.clock.sec, reading.clock.nanosec = divmod(now * MILLISECOND, SECOND)
            clock.publish(reading)
            for publisher, message in due:
                message.header.stamp = reading.clock
                publisher.publish(message)
    print(json.dumps(latencies[500:]))


def relay(node, executor, trigger, answer, others=()):
    """Answer each message of one topic on another, with its stamp, and take those of the others."""
    publisher, message = node.create_publisher(*answer, DEPTH), answer[0]()

    def on_trigger(received):
        message.header.stamp = received.header.stamp
        publisher.publish(message)

    node.create_subscription(*trigger, on_trigger, STREAM)
    for other in others:
        node.create_subscription(*other, lambda _: None, STREAM)
    while True:
        executor.spin_once(1.0)  # Without a timeout, Jazzy's takes a whole core.


def ekf(node, executor, _):
    relay(node, executor, (Imu, "imu"), (Odometry, "odometry/filtered"), [(Odometry, "odom")])


def controller(node, executor, _):
    others = [(MultiDOFJointTrajectory, "reference")]
    relay(node, executor, (Odometry, "odometry/filtered"), (WrenchStamped, "cmd_wrench"), others)


if __name__ == "__main__":
    configure_transport(rclpy.get_rmw_implementation_identifier())
    rclpy.init()
    own, events = rclpy.create_node(sys.argv[1]), EventsExecutor()
    events.add_node(own)
    gc.freeze()
    {"plant": plant, "ekf": ekf, "controller": controller}[sys.argv[1]](own, events, sys.argv[2])
