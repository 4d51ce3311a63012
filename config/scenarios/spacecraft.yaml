version: 1
description: A spacecraft tumbles about its intermediate axis, then stops tumbling and turns to a target attitude
model:
  type: rigid_body
  process_noise: {orientation: 0.0002, angular_velocity: 0.001}
initial: {angular_velocity: [0.03, 2.0, 0.03]}
sensors:
  star_tracker: {measures: orientation, rate: 5, std: 0.002}
  gyro: {measures: angular_velocity, rate: 50, std: 0.003}
reference: {type: state, target: {orientation: [0, 0.5, 1.0]}}
controller: {type: mpc, start: 12}
duration: 40
score_after: 26
expect:
  orientation_error_max: {max: 0.01}
  angular_velocity_error_max: {max: 0.01}
  nees: {min: 0.5, max: 1.7}
