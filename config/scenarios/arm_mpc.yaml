version: 1
description: Nonlinear MPC moves an arm around a spherical obstacle, within its torque limits
model:
  type: urdf
  path: ../robots/arm.urdf
  max_effort: {waist: 12, shoulder: 50, elbow: 20}
initial: {joint_position: {waist: -1.1, shoulder: 0.9, elbow: 0.8}}
reference: {type: state, target: {joint_position: {waist: 1.1, shoulder: 0.9, elbow: 0.8}}}
obstacles:
  - {center: [0.62, 0, 0.36], radius: 0.15}
controller: {type: mpc}
duration: 5
expect:
  clearance_min: {min: 0}
  joint_position_error_final: {max: 0.03}
  joint_velocity_error_final: {max: 0.1}
