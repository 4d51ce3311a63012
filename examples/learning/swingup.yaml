version: 1
description: A learned policy swings the pole up; run train.py first
model:
  type: cart_pole
  rail: 1.0
  process_noise: {joint_velocity: 0.005}
reference: {type: state, target: {joint_position: [0, 3.1416]}}
controller: {type: policy.py:Policy, path: weights.npy, rate: 50}
duration: 10
score_after: 6
expect:
  joint_position_error_max: {max: 0.3}
