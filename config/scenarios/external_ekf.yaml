version: 1
description: The standalone EKF fuses the odometry and the IMU of your own robot
model: {type: none}
plant: {type: external, remap: {odom: odom, imu: imu}}
estimator:
  odom_fields: [position, orientation, velocity, angular_velocity]
  imu_fields: [angular_velocity, linear_acceleration]
  accelerometer_bias_std: 0.3  # This also covers an IMU that is mounted a degree or two askew.
ros: {world_frame: odom, body_frame: base_link}
duration: null
