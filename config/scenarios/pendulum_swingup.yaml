version: 1
description: A pendulum swings up with a motor that is too weak to lift it directly
model:
  type: pendulum
  max_torque: 3.0  # Less than a third of the torque that holds the pendulum horizontal.
  damping: 0.05
  process_noise: {joint_velocity: 0.01}
reference: {type: maneuver, target: {joint_position: [3.1416]}}
controller: {type: lqr}
duration: 15
score_after: 10
expect:
  joint_position_error_max: {max: 0.1}
  saturation_time: {max: 0.1}
  nees: {min: 0.6, max: 1.5}
