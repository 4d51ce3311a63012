"""What the nodes need around them: ROS, executables, environment variables and a domain."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import os
import random
import signal
import socket
from collections.abc import Iterator
from typing import Any

from robot_dynamics.core.errors import InputError, RunError

# Nodes multiply only small matrices, and a BLAS thread pool would spin on the cores that they need.
SINGLE_THREADED = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")

# The scenario that each executable takes its part from, unless `scenario` names another.
EXECUTABLES = {
    "plant": "quadrotor_hover",
    "ekf": "quadrotor_hover",
    "quadrotor_controller": "quadrotor_hover",
    "quadruped_mpc": "quadruped_teleop",
    "legs": "quadruped_trot",
    "controller": "quadrotor_hover",
    "twin": "twin",
    "monitor": "quadrotor_hover",
    "viewer": "quadrotor_hover",
}
# SIGHUP comes when the terminal closes. Under nohup it is ignored, and stays so.
_HANG_UP = () if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else (signal.SIGHUP,)
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, *_HANG_UP)

_DOMAINS = range(1, 102)  # Higher ones collide with Linux's ephemeral ports.


def require_ros() -> None:
    """Raise an InputError that says what to install, unless rclpy is there."""
    if importlib.util.find_spec("rclpy") is None:
        raise InputError(
            "this needs ROS 2, but rclpy is not installed. Source your ROS install or, on x86-64"
            " Linux without one, install the 'ros' extra: pip install '.[ros]' in the checkout."
            " 'robot-dynamics sim' runs without ROS."
        )


def can_log_to_files() -> bool:
    """Return whether ROS can write its log files. If it tries and cannot, it does not start."""
    ros_home = os.environ.get("ROS_HOME") or "~/.ros"
    folder = os.environ.get("ROS_LOG_DIR") or f"{ros_home}/log"
    if folder.startswith("~") and not os.environ.get("HOME"):  # ROS asks nowhere else.
        return False
    try:
        os.makedirs(folder := os.path.expanduser(folder), exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


@functools.cache
def message_type(name: str) -> Any:
    """Return the class of a message, such as 'nav_msgs/Odometry' or 'std_srvs/srv/Trigger'."""
    package, *middle, kind = name.split("/")
    return getattr(importlib.import_module(f"{package}.{middle[0] if middle else 'msg'}"), kind)


def node_environment(domain: int | None = None) -> dict[str, str]:
    """Return a node's environment. The node keeps its own traffic on loopback; see transport.py."""
    environment = {**SINGLE_THREADED, **os.environ}
    environment.setdefault("RCUTILS_CONSOLE_OUTPUT_FORMAT", "[{severity}] {name}: {message}")
    if domain is not None:
        environment["ROS_DOMAIN_ID"] = str(domain)
    return environment


@contextlib.contextmanager
def free_domain() -> Iterator[int]:
    """Reserve a ROS domain that nothing on this machine uses."""
    for domain in random.sample(_DOMAINS, len(_DOMAINS)):
        if str(domain) == os.environ.get("ROS_DOMAIN_ID"):
            continue
        # RTPS gives a domain the ports from `base`, and its participants take them from base + 10.
        # It leaves base + 9 unused, so holding that one reserves the domain against other runs.
        base = 7400 + 250 * domain
        try:
            reservation = _bind(base + 9)
        except OSError:
            continue
        with reservation:
            try:
                for port in range(base + 10, base + 40):
                    _bind(port).close()
            except OSError:
                continue
            yield domain
            return
    raise RunError("every ROS domain on this machine is in use")


def _bind(port: int) -> socket.socket:
    bound = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        bound.bind(("127.0.0.1", port))
    except OSError:
        bound.close()
        raise
    return bound
