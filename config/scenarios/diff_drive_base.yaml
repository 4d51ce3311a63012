version: 1
description: A differential-drive base follows cmd_vel and has drifting wheel odometry and an IMU, for testing Nav2
model: {type: unicycle, max_speed: 1.0, max_yaw_rate: 2.0}
sensors: {wheels: {rate: 50}, imu: {rate: 50}}
reference: {type: cmd_vel, max_acceleration: 2.5, max_yaw_acceleration: 3.2}
controller: {type: lqr}
ros: {map_frame: null}  # Set this to map to simulate perfect localisation in that frame.
duration: 600
expect:
  linear_velocity_rmse: {max: 0.05}
  turn_rate_rmse: {max: 0.1}
  estimate_heading_rmse: {max: 0.5}
