<?xml version="1.0"?>
<package format="3">
  <name>my_controller</name>
  <version>0.1.0</version>
  <description>A controller node of your own, tested against the robot_dynamics plant.</description>
  <maintainer email="maintainers@example.org">robot_dynamics maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>rclpy</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>trajectory_msgs</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>robot_dynamics</exec_depend>
  <test_depend>launch_testing</test_depend>
  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
