version: 1
description: A particle filter locates a robot from only its distances to two beacons
model:
  type: unicycle
  process_noise: {position: 0.02, heading: 0.03}
initial: {position: [0, 0]}
plant: {initial_std: {position: 2.0, heading: 3.0}}
sensors:
  odom: null
  ranges: {beacons: [[-4, -1], [4, 1.5]], std: 0.1}
estimator: {type: particle, particles: 5000, initial_std: {position: 5.0}}
reference: {type: circle, radius: 2.0}
controller: {type: mpc}
duration: 30
score_after: 10
expect:
  position_rmse: {max: 0.3}
  estimate_position_rmse: {max: 0.3}
  estimate_heading_rmse: {max: 0.2}
  nees: {min: 0.3, max: 2.2}
