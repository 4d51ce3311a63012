<?xml version="1.0"?>
<!-- A solid ball. -->
<robot name="ball">
  <link name="base_link">
    <inertial>
      <mass value="0.5"/>
      <inertia ixx="0.002" ixy="0" ixz="0" iyy="0.002" iyz="0" izz="0.002"/>
    </inertial>
    <visual>
      <geometry><sphere radius="0.1"/></geometry>
      <material name="orange"><color rgba="0.9 0.45 0.15 1"/></material>
    </visual>
    <collision>
      <geometry><sphere radius="0.1"/></geometry>
    </collision>
  </link>
</robot>
