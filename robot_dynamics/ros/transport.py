"""Keeping a node's DDS traffic where the user asked for it, and out of shared memory.

With ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST, rmw_fastrtps looks for peers on this machine only, but
still listens on every interface. And Fast DDS leaves files in /dev/shm whenever a node is killed.
"""

from __future__ import annotations

import os
from importlib import metadata
from pathlib import Path

_RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
# Fast DDS 2 reads the first, and 3 the second.
_PROFILES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_USERS_OWN = (*_PROFILES, "ROS_DISCOVERY_SERVER", "ROS_STATIC_PEERS", "FASTDDS_BUILTIN_TRANSPORTS")


def confine(middleware: str) -> None:
    """Set this process's environment, before rclpy starts. The user's own set-up is left alone."""
    if "fastrtps" not in middleware or os.environ.get("ROS_LOCALHOST_ONLY") == "1":
        return
    local = os.environ.get(_RANGE) == "LOCALHOST" and not any(map(os.environ.get, _USERS_OWN))
    profile = Path(__file__).with_name("loopback.xml")
    if local and profile.is_file():
        # Only with this range does rmw_fastrtps add no transports to those of the profile.
        os.environ[_RANGE] = "SYSTEM_DEFAULT"
        os.environ.update(dict.fromkeys(_PROFILES[_kilted_or_later() :], str(profile)))
    else:
        os.environ.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")


def _kilted_or_later() -> bool:
    """From there on, the first of _PROFILES draws a warning from every node."""
    try:
        return int(metadata.version("rclpy").partition(".")[0]) >= 9
    except metadata.PackageNotFoundError:
        return False
