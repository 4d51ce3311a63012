"""Any scenario: `ros2 launch robot_dynamics scenario.launch.py scenario:=NAME_OR_PATH`."""

from robot_dynamics.ros.launching import description


def generate_launch_description():
    return description("quadrotor_hover")
