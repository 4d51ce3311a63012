version: 1
description: A differential-drive robot follows a path, until you send a goal_pose or a cmd_vel
model:
  type: unicycle
  process_noise: {position: 0.005, heading: 0.01}
reference: {type: file, path: ../paths/warehouse.csv}
controller: {type: lqr}
expect:
  progress: {min: 0.99}
  position_rmse: {max: 0.025}
  position_error_max: {max: 0.06}
  nees: {min: 0.6, max: 1.5}
