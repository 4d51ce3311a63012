version: 1
description: A Hummingbird takes off, hovers, and follows goal_pose and trajectory
model: {type: quadrotor, preset: hummingbird}
reference: {type: hover}
expect:
  position_rmse: {max: 0.03}
