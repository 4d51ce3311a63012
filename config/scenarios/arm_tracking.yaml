version: 1
description: An arm swings all its joints under its default controller; set model.path to use your own arm
model: {type: urdf, path: ../robots/arm.urdf}
reference: {type: sweep}
duration: 10
expect:
  joint_position_rmse: {max: 0.002}
  estimate_joint_position_rmse: {max: 0.002}
