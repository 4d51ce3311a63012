version: 1
description: Computed torque swings every joint of an arm; set model.path to use your own
model: {type: urdf, path: ../robots/arm.urdf}
reference: {type: sweep}
controller: {type: computed_torque}
duration: 10
expect:
  joint_position_rmse: {max: 0.002}
  estimate_joint_position_rmse: {max: 0.002}
