<?xml version="1.0"?>
<!-- A crank-rocker linkage in the xz plane, without the pin between its coupler and its rocker. -->
<robot name="four_bar">
  <link name="base"/>
  <link name="crank">
    <inertial>
      <origin xyz="0 0 0.05"/>
      <mass value="0.2"/>
      <inertia ixx="0.00017" iyy="0.00017" izz="0.00002" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.05"/>
      <geometry><box size="0.02 0.02 0.1"/></geometry>
      <material name="crank"><color rgba="0.9 0.5 0.1 1"/></material>
    </visual>
  </link>
  <link name="coupler">
    <inertial>
      <origin xyz="0.175 0 0"/>
      <mass value="0.7"/>
      <inertia ixx="0.00002" iyy="0.00715" izz="0.00715" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.175 0 0"/>
      <geometry><box size="0.35 0.02 0.02"/></geometry>
      <material name="coupler"><color rgba="0.6 0.6 0.6 1"/></material>
    </visual>
  </link>
  <link name="rocker">
    <inertial>
      <origin xyz="0 0 0.15"/>
      <mass value="0.6"/>
      <inertia ixx="0.00450" iyy="0.00450" izz="0.00002" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.15"/>
      <geometry><box size="0.02 0.02 0.3"/></geometry>
      <material name="rocker"><color rgba="0.2 0.4 0.8 1"/></material>
    </visual>
  </link>
  <joint name="crank" type="continuous">
    <parent link="base"/>
    <child link="crank"/>
    <origin xyz="0 0 0.15"/>
    <axis xyz="0 1 0"/>
    <limit effort="10" velocity="100"/>
  </joint>
  <joint name="coupler" type="continuous">
    <parent link="crank"/>
    <child link="coupler"/>
    <origin xyz="0 0 0.1"/>
    <axis xyz="0 1 0"/>
  </joint>
  <joint name="rocker" type="continuous">
    <parent link="base"/>
    <child link="rocker"/>
    <origin xyz="0.3 0 0.15"/>
    <axis xyz="0 1 0"/>
  </joint>
</robot>
