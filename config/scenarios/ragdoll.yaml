version: 1
description: A human figure with limp joints falls over a box and comes to rest
model:
  type: urdf
  path: ../robots/ragdoll.urdf.xacro
  floating: true
  self_collision: true
  joint_damping: 0.2
  joint_friction: 0.05
plant:
  ground:
    boxes:
      - {center: [0.55, 0.1, 0.1], size: [0.4, 1.0, 0.2]}
initial: {position: [0, 0, 1.3], orientation: [0.2, 0.4, 0]}
controller: none
duration: 6
allow: [fall]
expect:
  kinetic_energy_final: {max: 0.001}
  energy_gain_max: {max: 0.05}
  penetration_final: {max: 0.001}
