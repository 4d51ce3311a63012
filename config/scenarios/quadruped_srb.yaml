version: 1
description: A Go2-sized quadruped, modelled as one rigid body, trots, turns, sidesteps, changes gait and stops
model: {type: quadruped_srb, preset: go2}
controller: {type: quadruped_mpc}
reference:
  type: schedule
  commands:
    - {at: 1, linear: [1.0, 0]}
    - {at: 3, linear: [2.0, 0]}
    - {at: 5, linear: [1.0, 0], angular: 1.0}
    - {at: 8, linear: [0, 0.5], angular: 0}
    - {at: 10, linear: [1.0, 0], gait: bound}
    - {at: 12.5, gait: pace}
    - {at: 15, gait: trot}
    - {at: 17, linear: [0, 0]}
expect:
  speed_error: {max: 0.05}
  height_error: {min: -0.02, max: 0.02}
  tilt_max: {max: 0.6}
