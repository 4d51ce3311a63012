"""Each rviz file and the keyboard's messages, against real nodes."""

import numpy as np
import pytest
from helpers import stack
from probe import seconds
from rviz_files import manager, topics

from robot_dynamics.ros.environment import message_type
from robot_dynamics.scenario.source import parse_overrides

ENDLESS = ("duration=null", "expect={}")
SLOW = [
    ("unicycle_path", {"robots": "[ann, bob]"}),
    ("bicycle_path", {}),
    ("quadruped_teleop", {}),
    ("pendulum_swingup", {}),
    ("arm_tracking", {}),
]


def profile(block):
    from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

    reliability, durability = (
        block[f"{policy} Policy"].upper().replace(" ", "_")
        for policy in ("Reliability", "Durability")
    )
    return QoSProfile(
        depth=block["Depth"],
        reliability=ReliabilityPolicy[reliability],
        durability=DurabilityPolicy[durability],
    )


@pytest.mark.parametrize(
    ("scenario", "sets"),
    [("quadrotor_hover", {}), *(pytest.param(*case, marks=pytest.mark.slow) for case in SLOW)],
)
def test_each_display_gets_messages_and_the_goal_steers(run, probe, tmp_path, scenario, sets):
    """The probe stands in for rviz: it uses the file's names, types, QoS and fixed frame."""
    overrides = [f"{key}={value}" for key, value in sets.items()]
    built = stack(parse_overrides(overrides), scenario)
    config = manager(built, tmp_path)
    frame = config["Global Options"]["Fixed Frame"]
    program = run(scenario, *ENDLESS, *overrides)
    heard = {n: probe.listen(n, kind, profile(b)) for n, kind, b in topics(config["Displays"])}
    for name, messages in heard.items():
        probe.until(messages.__len__, name)
    probe.until(lambda: any(m.ns == "vehicle" for m in heard["markers"][-1].markers), "the robot")
    assert {marker.header.frame_id for marker in heard["markers"][-1].markers} == {frame}

    for name, kind, block in topics(config["Tools"]):
        truth = probe.listen(name.replace("goal_pose", "ground_truth/odom"), "nav_msgs/Odometry")
        publisher = probe.node.create_publisher(message_type(kind), name, profile(block))
        readers = 1 + sum(name in {c.name for c in part.inputs} for part in built.parts)
        probe.until(lambda p=publisher, n=readers: p.get_subscription_count() >= n, "its readers")
        goal = message_type(kind)()
        goal.header.frame_id, goal.pose.position.x, goal.pose.position.y = frame, -3.0, 2.0
        publisher.publish(goal)
        wanted = (-3, 2, 1 if scenario == "quadrotor_hover" else 0)
        probe.until(lambda t=truth, w=wanted: t and distance(t[-1], w) < 0.2, "the goal")
    program.interrupt()


def distance(odometry, point):
    at = odometry.pose.pose.position
    return np.linalg.norm(np.subtract((at.x, at.y, at.z), point))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["Twist", "TwistStamped"])
def test_the_keyboard_flies_and_lands_the_quadrotor(run, probe, kind):
    sets = ("reference.timeout=1e6", f"reference.stamped={kind != 'Twist'}")
    program = run("quadrotor_figure8", *ENDLESS, *sets)
    truth = probe.listen("ground_truth/odom", "nav_msgs/Odometry")
    probe.until(lambda: truth and truth[-1].pose.pose.position.z > 0.9, "the take-off")
    message = message_type(f"geometry_msgs/{kind}")()
    twist = getattr(message, "twist", message)
    twist.linear.x = 0.5
    publisher = probe.publish("cmd_vel", message, subscribers=3)

    def hold_until(condition):
        while not condition(truth[-1].pose.pose.position):
            assert seconds(truth[-1].header.stamp) < 60
            publisher.publish(message)  # cmd_vel is read best-effort, so one may be lost.
            later = len(truth) + 10
            probe.until(lambda later=later: len(truth) > later)

    hold_until(lambda at: at.x > 3)
    assert truth[-1].pose.pose.position.z == pytest.approx(1, abs=0.25)
    twist.linear.x, twist.linear.z = 0.0, -0.5
    hold_until(lambda at: at.z < 1e-3)
    program.interrupt()
