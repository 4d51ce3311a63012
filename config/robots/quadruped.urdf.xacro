<?xml version="1.0"?>
<!-- A 12-joint quadruped of 14 kg. Its parts are even solids, and its legs hang straight at zero. -->
<robot name="quadruped" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:property name="thigh" value="0.21"/>
  <xacro:property name="shin" value="0.21"/>
  <material name="grey"><color rgba="0.55 0.58 0.62 1"/></material>
  <material name="orange"><color rgba="0.9 0.45 0.15 1"/></material>

  <!-- A link of one shape, centred at z, with the moments of inertia of a unit mass. -->
  <xacro:macro name="part" params="name mass xx yy zz z:=0 color:=grey *shape">
    <link name="${name}">
      <inertial>
        <origin xyz="0 0 ${z}"/>
        <mass value="${mass}"/>
        <inertia ixx="${mass * xx}" ixy="0" ixz="0" iyy="${mass * yy}" iyz="0" izz="${mass * zz}"/>
      </inertial>
      <visual>
        <origin xyz="0 0 ${z}"/>
        <geometry><xacro:insert_block name="shape"/></geometry>
        <material name="${color}"/>
      </visual>
      <collision>
        <origin xyz="0 0 ${z}"/>
        <geometry><xacro:insert_block name="shape"/></geometry>
      </collision>
    </link>
  </xacro:macro>

  <xacro:macro name="rod" params="name mass r length">
    <xacro:property name="across" value="${(3*r*r + length*length) / 12}"/>
    <xacro:part name="${name}" mass="${mass}" z="${-length / 2}"
        xx="${across}" yy="${across}" zz="${r*r / 2}">
      <cylinder radius="${r}" length="${length}"/>
    </xacro:part>
  </xacro:macro>

  <xacro:macro name="ball" params="name mass r">
    <xacro:part name="${name}" mass="${mass}" xx="${0.4*r*r}" yy="${0.4*r*r}" zz="${0.4*r*r}">
      <sphere radius="${r}"/>
    </xacro:part>
  </xacro:macro>

  <xacro:macro name="motor" params="name parent child xyz axis lower upper effort">
    <joint name="${name}" type="revolute">
      <parent link="${parent}"/>
      <child link="${child}"/>
      <origin xyz="${xyz}"/>
      <axis xyz="${axis}"/>
      <limit lower="${lower}" upper="${upper}" effort="${effort}" velocity="28"/>
      <dynamics damping="0.02" friction="0.15"/>
    </joint>
  </xacro:macro>

  <xacro:part name="base_link" mass="6.4" color="orange" xx="0.0027" yy="0.0155" zz="0.0168">
    <box size="0.42 0.16 0.1"/>
  </xacro:part>

  <!-- front and left are 1 or -1. -->
  <xacro:macro name="leg" params="name front left">
    <xacro:motor name="${name}_roll" parent="base_link" child="${name}_hip" axis="1 0 0"
        xyz="${front * 0.19} ${left * 0.075} 0" lower="-0.9" upper="0.9" effort="25"/>
    <xacro:ball name="${name}_hip" mass="1.1" r="0.05"/>
    <xacro:motor name="${name}_pitch" parent="${name}_hip" child="${name}_thigh" axis="0 1 0"
        xyz="0 ${left * 0.06} 0" lower="-1.3" upper="3" effort="25"/>
    <xacro:rod name="${name}_thigh" mass="0.55" r="0.022" length="${thigh}"/>
    <xacro:motor name="${name}_knee" parent="${name}_thigh" child="${name}_shin" axis="0 1 0"
        xyz="0 0 ${-thigh}" lower="-2.7" upper="-0.5" effort="40"/>
    <xacro:rod name="${name}_shin" mass="0.19" r="0.011" length="${shin}"/>
    <joint name="${name}_ankle" type="fixed">
      <parent link="${name}_shin"/>
      <child link="${name}_foot"/>
      <origin xyz="0 0 ${-shin}"/>
    </joint>
    <xacro:ball name="${name}_foot" mass="0.06" r="0.022"/>
  </xacro:macro>
  <xacro:leg name="front_left" front="1" left="1"/>
  <xacro:leg name="front_right" front="1" left="-1"/>
  <xacro:leg name="rear_left" front="-1" left="1"/>
  <xacro:leg name="rear_right" front="-1" left="-1"/>
</robot>
