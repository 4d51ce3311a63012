version: 1
description: A Crazyflie quadrotor takes off and flies a figure eight, with noisy sensors and an EKF
model: {type: quadrotor, preset: crazyflie}
sensors:
  odom: {rate: 100, position_std: 0.02}
  imu: {rate: 250}
estimator: {type: ekf}
controller: {type: cascade}
reference: {type: figure8, size: 1.0, period: 6.0}
expect:
  position_rmse: {max: 0.03}
