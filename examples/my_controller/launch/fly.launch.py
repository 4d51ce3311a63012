"""The plant, EKF and monitor of robot_dynamics, flown by this package's controller."""

from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue


def generate_launch_description():
    stack = get_package_share_path("robot_dynamics") / "launch" / "scenario.launch.py"
    scenario = get_package_share_path("my_controller") / "circle.yaml"
    gain = ParameterValue(LaunchConfiguration("position_gain"), value_type=float)
    return LaunchDescription(
        [
            DeclareLaunchArgument("position_gain", default_value="9.0"),
            IncludeLaunchDescription(str(stack), launch_arguments=[("scenario", str(scenario))]),
            Node(
                package="my_controller",
                executable="pd_controller",
                parameters=[{"position_gain": gain, "use_sim_time": True}],
            ),
        ]
    )
