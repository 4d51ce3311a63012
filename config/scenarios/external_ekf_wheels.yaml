version: 1
description: The standalone EKF fuses the wheel odometry and the gyro of your own wheeled robot
model: {type: none}
plant: {type: external, remap: {odom: odom, imu: imu}}
estimator:
  planar: true
  odom_fields: [velocity, angular_velocity]
  imu_fields: [angular_velocity.z]
ros: {world_frame: odom, body_frame: base_link}
duration: null
