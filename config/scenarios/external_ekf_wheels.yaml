version: 1
description: The EKF alone, on the wheels' twist and the gyro of a base of yours
model: {type: none}
plant: {type: external, remap: {odom: odom, imu: imu}}
estimator:
  planar: true
  odom_fields: [velocity, angular_velocity]
  imu_fields: [angular_velocity.z]
ros: {world_frame: odom, body_frame: base_link}
duration: null
