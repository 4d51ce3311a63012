<?xml version="1.0"?>
<!-- A jointed figure, about 1.7 m and 65 kg at scale 1. Its limbs are even cylinders. -->
<robot name="ragdoll" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:arg name="scale" default="1"/>
  <xacro:property name="s" value="$(arg scale)"/>
  <material name="wood"><color rgba="0.8 0.62 0.4 1"/></material>

  <!-- A link of one shape, centred at xyz, with the moments of inertia of a unit mass. -->
  <xacro:macro name="part" params="name mass xyz xx yy zz *shape">
    <xacro:property name="k" value="${mass * s**5}"/>
    <link name="${name}">
      <inertial>
        <origin xyz="${xyz}"/>
        <mass value="${mass * s**3}"/>
        <inertia ixx="${k * xx}" ixy="0" ixz="0" iyy="${k * yy}" iyz="0" izz="${k * zz}"/>
      </inertial>
      <visual>
        <origin xyz="${xyz}"/>
        <geometry><xacro:insert_block name="shape"/></geometry>
        <material name="wood"/>
      </visual>
      <collision>
        <origin xyz="${xyz}"/>
        <geometry><xacro:insert_block name="shape"/></geometry>
      </collision>
    </link>
  </xacro:macro>

  <xacro:macro name="block" params="name mass x y z forward:=0 up:=0">
    <xacro:part name="${name}" mass="${mass}" xyz="${s * forward} 0 ${s * up}"
        xx="${(y*y + z*z) / 12}" yy="${(x*x + z*z) / 12}" zz="${(x*x + y*y) / 12}">
      <box size="${s * x} ${s * y} ${s * z}"/>
    </xacro:part>
  </xacro:macro>

  <xacro:macro name="limb" params="name mass r length">
    <xacro:property name="across" value="${(3*r*r + length*length) / 12}"/>
    <xacro:part name="${name}" mass="${mass}" xyz="0 0 ${-s * length / 2}"
        xx="${across}" yy="${across}" zz="${r*r / 2}">
      <cylinder radius="${s * r}" length="${s * length}"/>
    </xacro:part>
  </xacro:macro>

  <xacro:macro name="ball" params="name mass r up:=0">
    <xacro:part name="${name}" mass="${mass}" xyz="0 0 ${s * up}"
        xx="${0.4*r*r}" yy="${0.4*r*r}" zz="${0.4*r*r}">
      <sphere radius="${s * r}"/>
    </xacro:part>
  </xacro:macro>

  <xacro:macro name="hinge" params="name parent child axis lower upper y:=0 z:=0">
    <joint name="${name}" type="revolute">
      <parent link="${parent}"/>
      <child link="${child}"/>
      <origin xyz="0 ${s * y} ${s * z}"/>
      <axis xyz="${axis}"/>
      <limit lower="${lower}" upper="${upper}" effort="${150 * s**4}" velocity="20"/>
    </joint>
  </xacro:macro>

  <xacro:block name="pelvis" mass="10" x="0.18" y="0.3" z="0.16"/>
  <xacro:hinge name="waist" parent="pelvis" child="chest" z="0.1" axis="0 1 0" lower="-0.4" upper="1"/>
  <xacro:block name="chest" mass="20" x="0.2" y="0.32" z="0.38" up="0.21"/>
  <xacro:hinge name="neck" parent="chest" child="head" z="0.42" axis="0 1 0" lower="-0.7" upper="0.8"/>
  <xacro:ball name="head" mass="4.5" r="0.1" up="0.12"/>

  <!-- A side's limbs; sign is 1 on the left. -->
  <xacro:macro name="side" params="side sign">
    <xacro:hinge name="${side}_shoulder_roll" parent="chest" child="${side}_shoulder"
        y="${sign * 0.22}" z="0.36" axis="${sign} 0 0" lower="-0.2" upper="2.5"/>
    <xacro:ball name="${side}_shoulder" mass="0.6" r="0.05"/>
    <xacro:hinge name="${side}_shoulder_pitch" parent="${side}_shoulder" child="${side}_upper_arm"
        axis="0 1 0" lower="-2.5" upper="0.9"/>
    <xacro:limb name="${side}_upper_arm" mass="1.8" r="0.045" length="0.29"/>
    <xacro:hinge name="${side}_elbow" parent="${side}_upper_arm" child="${side}_forearm"
        z="-0.29" axis="0 1 0" lower="-2.4" upper="0.05"/>
    <xacro:limb name="${side}_forearm" mass="1.5" r="0.038" length="0.36"/>

    <xacro:hinge name="${side}_hip_roll" parent="pelvis" child="${side}_hip"
        y="${sign * 0.09}" z="-0.09" axis="${sign} 0 0" lower="-0.4" upper="0.9"/>
    <xacro:ball name="${side}_hip" mass="1" r="0.06"/>
    <xacro:hinge name="${side}_hip_pitch" parent="${side}_hip" child="${side}_thigh"
        axis="0 1 0" lower="-2" upper="0.5"/>
    <xacro:limb name="${side}_thigh" mass="6" r="0.068" length="0.42"/>
    <xacro:hinge name="${side}_knee" parent="${side}_thigh" child="${side}_shin"
        z="-0.42" axis="0 1 0" lower="-0.05" upper="2.4"/>
    <xacro:limb name="${side}_shin" mass="3.2" r="0.05" length="0.4"/>
    <xacro:hinge name="${side}_ankle" parent="${side}_shin" child="${side}_foot"
        z="-0.42" axis="0 1 0" lower="-0.5" upper="0.8"/>
    <xacro:block name="${side}_foot" mass="1" x="0.24" y="0.09" z="0.05" forward="0.05" up="-0.03"/>
  </xacro:macro>
  <xacro:side side="left" sign="1"/>
  <xacro:side side="right" sign="-1"/>
</robot>
