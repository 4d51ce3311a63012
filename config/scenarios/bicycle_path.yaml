version: 1
description: A car drives a slalom, and reverses into a parking bay
model:
  type: kinematic_bicycle
  preset: saloon
  process_noise: {position: 0.01, heading: 0.005, speed: 0.05}
reference: {type: file, path: ../paths/slalom_and_park.csv}
expect:
  progress: {min: 0.99}
  position_rmse: {max: 0.06}
  position_error_final: {max: 0.12}
  nees: {min: 0.6, max: 1.5}
