version: 1
description: A car with a fixed speed drives through seven poses, using all six kinds of Dubins path
model:
  type: dubins
  process_noise: {position: 0.005, heading: 0.01}
reference:
  type: tour
  poses:  # x, y, heading. Each comment gives the path to that pose: Left, Right or Straight.
    - [0, 0, 0]
    - [-2, 7, -1.57]  # LSL
    - [-6, 11, -1.57]  # RSL
    - [-8, 11, 1.57]  # LRL
    - [-15, 13, 0]  # LSR
    - [-11, 6, 3.14]  # RSR
    - [-11, 6, 1.57]  # RLR
expect:
  progress: {min: 0.99}
  position_rmse: {max: 0.03}
  heading_rmse: {max: 0.03}
  nees: {min: 0.6, max: 1.5}
