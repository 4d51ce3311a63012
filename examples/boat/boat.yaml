version: 1
description: A boat sails a figure eight, and learns its mass on the way
model:
  type: boat.py:Boat
  process_noise: {surge: 0.02, sway: 0.02, yaw_rate: 0.02}
plant: {parameters: {mass: 30}}
sensors:
  gps: {measures: position, rate: 10, std: 0.05}
  compass: {measures: heading, rate: 50, std: 0.02}
estimator: {parameters: [mass], initial_std: {surge: 0.5, sway: 0.5, yaw_rate: 0.5}}
controller: {type: mpc, state_weights: {position: 10}}  # or lqr
reference: {type: figure8, radius: 3}
expect:
  progress: {min: 0.99}
  position_rmse: {max: 0.15}
  estimate_mass_error: {max: 0.1}
