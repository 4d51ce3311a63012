version: 1
description: The EKF alone, on the odometry and IMU of any robot of yours
model: {type: none}
plant: {type: external, remap: {odom: odom, imu: imu}}
estimator:
  odom_fields: [position, orientation, velocity, angular_velocity]
  imu_fields: [angular_velocity, linear_acceleration]
  accelerometer_bias_std: 0.3  # It includes a degree or two of error in the mount.
ros: {world_frame: odom, body_frame: base_link}
duration: null
