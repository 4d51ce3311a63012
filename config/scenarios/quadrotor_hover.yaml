version: 1
description: A Hummingbird quadrotor takes off, hovers, and follows any goal_pose or trajectory that you send
model: {type: quadrotor, preset: hummingbird}
reference: {type: hover}
expect:
  position_rmse: {max: 0.03}
