version: 1
description: A cart swings its pole up and balances it, on a short rail
model:
  type: cart_pole
  rail: 1.0
  process_noise: {joint_velocity: 0.005}
reference: {type: maneuver, target: {joint_position: [0, 3.1416]}}
controller: {type: lqr}
duration: 15
score_after: 10
expect:
  joint_position_error_max: {max: 0.1}
  saturation_time: {max: 0.1}
  nees: {min: 0.6, max: 1.5}
