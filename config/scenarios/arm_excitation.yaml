version: 1
description: An arm that differs from its model makes wide, fast swings, to record data for `identify`
model: {type: urdf, path: ../robots/arm.urdf, rotor_inertia: 0.04}
plant: {parameters: {rotor_inertia: 0.05, joint_damping: 0.4, joint_friction: 0.3}}
reference: {type: sweep, amplitude: 1.4, period: 5.5}
controller: {type: computed_torque}
duration: 30
expect:
  joint_position_rmse: {max: 0.02}
