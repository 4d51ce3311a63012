"""A quadruped with real legs trots. This takes the same arguments as scenario.launch.py."""

from robot_dynamics.ros.launching import description


def generate_launch_description():
    return description("quadruped_trot")
