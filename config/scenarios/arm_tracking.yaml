version: 1
description: An arm swings all its joints under computed-torque control; set model.path to use your own arm
model: {type: urdf, path: ../robots/arm.urdf}
reference: {type: sweep}
controller: {type: computed_torque}
duration: 10
expect:
  joint_position_rmse: {max: 0.002}
  estimate_joint_position_rmse: {max: 0.002}
