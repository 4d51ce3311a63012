version: 1
description: A car that cannot slow down passes seven poses, on all six Dubins words
model:
  type: dubins
  process_noise: {position: 0.005, heading: 0.01}
reference:
  type: tour
  poses:
    - [0, 0, 0]
    - [-2, 7, -1.57]  # by LSL
    - [-6, 11, -1.57]  # by RSL
    - [-8, 11, 1.57]  # by LRL
    - [-15, 13, 0]  # by LSR
    - [-11, 6, 3.14]  # by RSR
    - [-11, 6, 1.57]  # by RLR
expect:
  progress: {min: 0.99}
  position_rmse: {max: 0.03}
  heading_rmse: {max: 0.03}
  nees: {min: 0.6, max: 1.5}
