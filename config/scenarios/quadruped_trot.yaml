version: 1
description: A URDF quadruped gets up and trots; set model.path to use your own quadruped
model: {type: quadruped, path: ../robots/quadruped.urdf.xacro, posture: lying}
reference:
  type: schedule
  commands:
    - {at: 2, linear: [0.7, 0]}
    - {at: 6, angular: 0.8}
    - {at: 10, linear: [0, 0.3], angular: 0}
    - {at: 13, linear: [0.7, 0]}
    - {at: 17, linear: [0, 0]}
score_after: 2
expect:
  falls: {max: 0}
  speed_error: {max: 0.1}
  estimate_velocity_rmse: {max: 0.05}
