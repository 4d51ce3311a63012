version: 1
description: A car that cannot slow down passes seven poses, on all six Dubins words
model:
  type: dubins
  process_noise: {position: 0.005, heading: 0.01}
reference:
  type: tour
  poses:
    - [0, 0, 0]
    - [6, 4, 1.57]
    - [2, 9, 1.2]
    - [3, 9.5, -1.57]
    - [7, 3, -1.0]
    - [2, -3, 3.14]
    - [1.6, -2, 0]
expect:
  progress: {min: 0.99}
  position_rmse: {max: 0.03}
  heading_rmse: {max: 0.03}
  nees: {min: 0.6, max: 1.5}
