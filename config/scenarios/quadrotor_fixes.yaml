version: 1
description: A Crazyflie flies a figure eight with only its IMU and ten position fixes a second
model: {type: quadrotor, preset: crazyflie}
sensors:
  odom: null
  joint_states: null
  fix: {measures: position, rate: 10, std: 0.02}
reference: {type: figure8, size: 1.0, period: 6.0}
score_after: 3
expect:
  position_rmse: {max: 0.06}
  estimate_position_rmse: {max: 0.04}
