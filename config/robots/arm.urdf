<?xml version="1.0"?>
<!-- A six-joint arm with a spherical wrist. At zero it points straight up. Its links are even
     cylinders. -->
<robot name="arm">
  <material name="grey"><color rgba="0.55 0.58 0.62 1"/></material>
  <material name="orange"><color rgba="0.9 0.45 0.15 1"/></material>

  <link name="base_link">
    <inertial>
      <origin xyz="0 0 0.05"/>
      <mass value="4"/>
      <inertia ixx="0.00973" ixy="0" ixz="0" iyy="0.00973" iyz="0" izz="0.0128"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.05"/>
      <geometry><cylinder radius="0.08" length="0.1"/></geometry>
      <material name="grey"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.05"/>
      <geometry><cylinder radius="0.08" length="0.1"/></geometry>
    </collision>
  </link>

  <joint name="waist" type="revolute">
    <parent link="base_link"/>
    <child link="turret"/>
    <origin xyz="0 0 0.1"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.1" upper="3.1" effort="100" velocity="3"/>
    <dynamics damping="0.5" friction="0.4"/>
  </joint>
  <link name="turret">
    <inertial>
      <origin xyz="0 0 0.06"/>
      <mass value="3"/>
      <inertia ixx="0.00677" ixy="0" ixz="0" iyy="0.00677" iyz="0" izz="0.00634"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.06"/>
      <geometry><cylinder radius="0.065" length="0.12"/></geometry>
      <material name="grey"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.06"/>
      <geometry><cylinder radius="0.065" length="0.12"/></geometry>
    </collision>
  </link>

  <joint name="shoulder" type="revolute">
    <parent link="turret"/>
    <child link="upper_arm"/>
    <origin xyz="0 0 0.12"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.2" upper="2.2" effort="120" velocity="3"/>
    <dynamics damping="0.5" friction="0.5"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 0.21"/>
      <mass value="4"/>
      <inertia ixx="0.0613" ixy="0" ixz="0" iyy="0.0613" iyz="0" izz="0.005"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.21"/>
      <geometry><cylinder radius="0.05" length="0.42"/></geometry>
      <material name="orange"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.21"/>
      <geometry><cylinder radius="0.05" length="0.42"/></geometry>
    </collision>
  </link>

  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="0 0 0.42"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="2.6" effort="60" velocity="3.5"/>
    <dynamics damping="0.3" friction="0.3"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0 0.13"/>
      <mass value="2"/>
      <inertia ixx="0.0121" ixy="0" ixz="0" iyy="0.0121" iyz="0" izz="0.0016"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.13"/>
      <geometry><cylinder radius="0.04" length="0.26"/></geometry>
      <material name="grey"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.13"/>
      <geometry><cylinder radius="0.04" length="0.26"/></geometry>
    </collision>
  </link>

  <joint name="forearm_roll" type="revolute">
    <parent link="forearm"/>
    <child link="wrist"/>
    <origin xyz="0 0 0.26"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.1" upper="3.1" effort="15" velocity="5"/>
    <dynamics damping="0.05" friction="0.04"/>
  </joint>
  <link name="wrist">
    <inertial>
      <origin xyz="0 0 0.06"/>
      <mass value="1"/>
      <inertia ixx="0.0016" ixy="0" ixz="0" iyy="0.0016" iyz="0" izz="0.0008"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.06"/>
      <geometry><cylinder radius="0.04" length="0.12"/></geometry>
      <material name="orange"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.06"/>
      <geometry><cylinder radius="0.04" length="0.12"/></geometry>
    </collision>
  </link>

  <joint name="wrist_pitch" type="revolute">
    <parent link="wrist"/>
    <child link="hand"/>
    <origin xyz="0 0 0.12"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.0" upper="2.0" effort="15" velocity="5"/>
    <dynamics damping="0.05" friction="0.04"/>
  </joint>
  <link name="hand">
    <inertial>
      <origin xyz="0 0 0.045"/>
      <mass value="0.7"/>
      <inertia ixx="0.000752" ixy="0" ixz="0" iyy="0.000752" iyz="0" izz="0.00056"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.045"/>
      <geometry><cylinder radius="0.04" length="0.09"/></geometry>
      <material name="grey"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.045"/>
      <geometry><cylinder radius="0.04" length="0.09"/></geometry>
    </collision>
  </link>

  <joint name="wrist_roll" type="revolute">
    <parent link="hand"/>
    <child link="flange"/>
    <origin xyz="0 0 0.09"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.1" upper="3.1" effort="8" velocity="6"/>
    <dynamics damping="0.02" friction="0.01"/>
  </joint>
  <link name="flange">
    <inertial>
      <origin xyz="0 0 0.02"/>
      <mass value="0.5"/>
      <inertia ixx="0.00032" ixy="0" ixz="0" iyy="0.00032" iyz="0" izz="0.000506"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.02"/>
      <geometry><cylinder radius="0.045" length="0.04"/></geometry>
      <material name="orange"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.02"/>
      <geometry><cylinder radius="0.045" length="0.04"/></geometry>
    </collision>
  </link>

  <joint name="tool_mount" type="fixed">
    <parent link="flange"/>
    <child link="tool"/>
    <origin xyz="0 0 0.04"/>
  </joint>
  <link name="tool"/>
</robot>
