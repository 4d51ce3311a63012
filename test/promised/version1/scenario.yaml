# Never edit this folder: it stands for files that users have kept.
version: 1
description: A heavy Crazyflie is pushed in a wind
model: {type: quadrotor, preset: crazyflie}
plant:
  parameters: {mass: 0.033}
  wind: {velocity: [1, 0, 0], gust_std: 0.2}
  truth_rate: 10
initial: {position: [1, 0, 1]}
sensors:
  odom: {rate: 50, position_std: 0.01, delay: 0.02, dropout: 0.1}
  imu: {rate: 125}
  joint_states: null
estimator: {type: ekf}
controller: {type: cascade, position_bandwidth: 3}
reference: {type: hover, position: [1, 0, 1]}
events: [{at: 0.3, push: [0, 0.005, 0]}]
duration: 0.6
seed: 4
expect: {position_error_max: {max: 0.2}}
