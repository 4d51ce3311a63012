"""Which interfaces a node listens on. Each case has a network namespace of its own."""

import json
import os
import subprocess
import sys

import pytest
from helpers import need_namespace
from hosts import Wire

from robot_dynamics.ros import transport

# What setup.bash sets on Jazzy.
SOURCED = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}
PROFILE = """<profiles xmlns="http://www.eprosima.com">
<participant profile_name="mine" is_default_profile="true"><rtps/></participant></profiles>"""
# It starts as our nodes do, and prints where it listens once it has met a plain ROS node.
NODE = """
import json, subprocess, sys, time
import psutil, rclpy
from robot_dynamics.ros.transport import configure_transport

plain = "import rclpy, sys; rclpy.init(); node = rclpy.create_node('tool'); sys.stdin.read()"
tool = subprocess.Popen([sys.executable, "-c", plain], stdin=subprocess.PIPE)
try:
    configure_transport(rclpy.get_rmw_implementation_identifier())
    rclpy.init()
    node, deadline = rclpy.create_node("ours"), time.monotonic() + 120
    while "tool" not in node.get_node_names():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    print(json.dumps(sorted({link.laddr.ip for link in psutil.Process().net_connections()})))
finally:
    tool.communicate()
"""


@pytest.fixture
def listening(tmp_path):
    pytest.importorskip("rclpy")
    need_namespace("--net")
    if not os.access("/dev/net/tun", os.W_OK):
        pytest.skip("there is no /dev/net/tun to give a network namespace an address with")
    wire = Wire(loss=0, delay=0)

    def addresses(variables):
        host = wire.host(0)
        ours = [f"{name}={value}" for name, value in variables.items()]
        unset = ["-u", "ROS_STATIC_PEERS", "-u", "ROS_AUTOMATIC_DISCOVERY_RANGE"]
        command = [*map(str, host["under"]), "env", *unset, *ours, sys.executable, "-c", NODE]
        options = {"cwd": tmp_path, "pass_fds": host["pass_fds"]}
        return json.loads(subprocess.check_output(command, timeout=300, **options))

    (tmp_path / "mine.xml").write_text(PROFILE)
    yield addresses
    wire.close()


@pytest.mark.parametrize(
    "variables",
    [
        SOURCED,
        SOURCED | {"ROS_LOCALHOST_ONLY": "1"},
        *(
            pytest.param(variables, marks=pytest.mark.slow)
            for variables in (
                {},
                {"ROS_LOCALHOST_ONLY": "0"},
                {"ROS_LOCALHOST_ONLY": "1", "ROS_STATIC_PEERS": "10.99.0.2"},
                SOURCED | {"FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"},
                SOURCED | {"FASTRTPS_DEFAULT_PROFILES_FILE": "mine.xml"},
                SOURCED | {"ROBOT_DYNAMICS_NETWORK": "0"},
            )
        ),
    ],
    ids=str,
)
def test_a_node_stays_on_loopback_where_tools_still_find_it(listening, variables):
    assert listening(variables) == ["127.0.0.1"]


@pytest.mark.parametrize(
    "variables",
    [
        {"ROBOT_DYNAMICS_NETWORK": "1"},
        pytest.param({"ROS_STATIC_PEERS": "10.99.0.2"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_user_can_open_it(listening, variables):
    assert "0.0.0.0" in listening(SOURCED | variables)


def test_whoever_may_expect_other_hosts_is_told_how_to_reach_them(monkeypatch):
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "SUBNET")
    assert not transport.warnings(needs_other_nodes=False)
    assert "ROBOT_DYNAMICS_NETWORK=1" in transport.warnings(needs_other_nodes=True)[0]
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", "mine.xml")
    assert "ignore mine.xml" in transport.warnings(needs_other_nodes=False)[0]
    monkeypatch.setenv("ROBOT_DYNAMICS_NETWORK", "1")
    assert not transport.warnings(needs_other_nodes=True)
