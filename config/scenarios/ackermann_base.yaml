version: 1
description: A 1:10 car follows cmd_vel and has drifting wheel odometry and an IMU, for testing Nav2
model: {type: kinematic_bicycle, preset: racer, max_speed: 3.0, max_acceleration: 3.0}
sensors: {wheels: {rate: 50}, imu: {rate: 50}}
reference: {type: cmd_vel, max_acceleration: 2.0, steering_time: 0.3}
controller: {type: lqr}
ros: {map_frame: null}  # Set this to map to simulate perfect localisation in that frame.
duration: 600
expect:
  turn_rate_rmse: {max: 0.1}
  speed_rmse: {max: 0.05}
  estimate_heading_rmse: {max: 0.5}
