<mujoco model="scara">
  <compiler angle="radian"/>
  <option integrator="implicitfast"/>

  <default>
    <joint armature="0.02" damping="0.2" frictionloss="0.05"/>
    <geom type="capsule" size="0.03" rgba="0.9 0.55 0.15 1"/>
    <position kp="200" kv="20" forcerange="-30 30" inheritrange="1"/>
    <default class="finger">
      <joint type="slide" range="0 0.04" armature="0.1" damping="2"/>
      <geom type="box" size="0.012 0.004 0.03" friction="1.2" rgba="0.2 0.2 0.25 1"/>
    </default>
  </default>

  <worldbody>
    <body name="column">
      <geom type="cylinder" size="0.05" fromto="0 0 0 0 0 0.42" rgba="0.3 0.3 0.35 1"/>
      <body name="upper_arm" pos="0 0 0.46">
        <joint name="shoulder" range="-2.5 2.5"/>
        <geom fromto="0 0 0 0.25 0 0"/>
        <body name="forearm" pos="0.25 0 -0.06">
          <joint name="elbow" range="-2.4 2.4"/>
          <geom fromto="0 0 0 0.25 0 0"/>
          <body name="hand" pos="0.25 0 -0.06" childclass="finger">
            <joint name="lift" axis="0 0 1" range="-0.2 0"/>
            <geom type="cylinder" size="0.01" fromto="0 0 0 0 0 0.28"/>
            <geom size="0.02 0.05 0.01"/>
            <site name="tcp" pos="0 0 -0.05"/>
            <body name="left_finger" pos="0 0.004 -0.04">
              <joint name="left_finger" axis="0 1 0"/>
              <geom/>
            </body>
            <body name="right_finger" pos="0 -0.004 -0.04">
              <joint name="right_finger" axis="0 -1 0"/>
              <geom/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <tendon>
    <fixed name="opening">
      <joint joint="left_finger" coef="1"/>
      <joint joint="right_finger" coef="1"/>
    </fixed>
  </tendon>

  <equality>
    <joint joint1="right_finger" joint2="left_finger"/>
  </equality>

  <actuator>
    <position joint="shoulder"/>
    <position joint="elbow"/>
    <position joint="lift" kp="2000" kv="100"/>
    <position name="gripper" tendon="opening" kp="300" kv="10" inheritrange="0" ctrlrange="0 0.08"/>
  </actuator>
</mujoco>
