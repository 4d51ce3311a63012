"""Keeping a node's DDS traffic on loopback until the user opens it, and out of shared memory.

ROS's own variables cannot tell us what the user wants. Its setup.bash sets the discovery range to
SUBNET for everyone, and with LOCALHOST or ROS_LOCALHOST_ONLY=1, Jazzy's rmw_fastrtps still listens
on every interface. Fast DDS also leaves files in /dev/shm whenever a node is killed.
"""

from __future__ import annotations

import os
from importlib import metadata
from pathlib import Path

OPEN = "ROBOT_DYNAMICS_NETWORK"
_RANGE, _LOCALHOST_ONLY = "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_LOCALHOST_ONLY"
# Fast DDS 2 reads the first, and 3 the second.
_PROFILES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_LOOPBACK_PROFILE = str(Path(__file__).with_name("loopback.xml"))


def is_open() -> bool:
    """Tell whether the user has opened the nodes to the network, or has named peers."""
    named = os.environ.get("ROS_STATIC_PEERS") or os.environ.get("ROS_DISCOVERY_SERVER")
    return _asked_to_open() or (bool(named) and os.environ.get(_LOCALHOST_ONLY) != "1")


def warnings(needs_other_nodes: bool) -> list[str]:
    """Return what a user should hear before nodes start on loopback."""
    if is_open():
        return []
    found = []
    if own := {os.environ.get(name) for name in _PROFILES} - {None, "", _LOOPBACK_PROFILE}:
        found.append(f"the nodes stay on loopback, and so ignore {own.pop()}. {OPEN}=1 uses it")
    elif needs_other_nodes and os.environ.get(_RANGE) != "LOCALHOST":
        found.append(f"the nodes hear this machine only. For other hosts, set {OPEN}=1")
    return found


def configure_transport(middleware: str) -> None:
    """Set this process's environment, before rclpy starts."""
    if is_open():
        os.environ.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
        if not (_asked_to_open() or os.environ.get("ROS_DISCOVERY_SERVER")):
            os.environ[_RANGE] = "LOCALHOST"  # Look for the named peers, and no others.
    elif "fastrtps" in middleware:
        # With any other range, or ROS_LOCALHOST_ONLY, rmw_fastrtps may add transports of its own.
        for name in (_LOCALHOST_ONLY, "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", *_PROFILES):
            os.environ.pop(name, None)
        os.environ[_RANGE] = "SYSTEM_DEFAULT"
        os.environ["SKIP_DEFAULT_XML_FILE"] = "1"  # That is a profile in the working directory.
        os.environ.update(dict.fromkeys(_PROFILES[_kilted_or_later() :], _LOOPBACK_PROFILE))
    else:
        os.environ[_RANGE] = "LOCALHOST"
        if os.environ.get("ROS_DISTRO") == "humble":  # It has no discovery range.
            os.environ[_LOCALHOST_ONLY] = "1"


def _asked_to_open() -> bool:
    return os.environ.get(OPEN, "").lower() in ("1", "true", "yes", "on")


def _kilted_or_later() -> bool:
    """From there on, the first of _PROFILES draws a warning from every node."""
    try:
        return int(metadata.version("rclpy").partition(".")[0]) >= 9
    except metadata.PackageNotFoundError:
        return False
