version: 1
description: A double pendulum swings up and balances, with a motor only at the shoulder
model:
  type: pendubot
  max_torque: 10.0
  process_noise: {joint_velocity: 0.005}
reference: {type: maneuver, target: {joint_position: [3.1416, 0]}}
controller: {type: lqr}
duration: 15
score_after: 10
expect:
  joint_position_error_max: {max: 0.1}
  saturation_time: {max: 0.1}
  nees: {min: 0.6, max: 1.5}
