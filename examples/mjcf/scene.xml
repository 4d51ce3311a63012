<mujoco model="scara at a table">
  <include file="scara.xml"/>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 0.05"/>
    <geom name="table" type="box" size="0.15 0.4 0.06" pos="0.45 0 0.06" rgba="0.6 0.45 0.3 1"/>
    <body name="cube" pos="0.5 0 0.14">
      <freejoint/>
      <geom type="box" size="0.02 0.02 0.02" mass="0.1" rgba="0.2 0.5 0.9 1"/>
    </body>
  </worldbody>

  <keyframe>
    <key name="home" qpos="0.8 -1.2 0 0.04 0.04  0.5 0 0.14 1 0 0 0"/>
    <key name="above" qpos="0 0 -0.05 0.04 0.04  0.5 0 0.14 1 0 0 0"/>
  </keyframe>
</mujoco>
