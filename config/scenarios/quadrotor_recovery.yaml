version: 1
description: A Crazyflie is released upside down, rights itself, and climbs back to where it started
model: {type: quadrotor, preset: crazyflie}
initial:
  position: [0, 0, 3]
  orientation: [3.1067, 0, 0]  # roll, pitch, yaw
reference: {type: hover}
duration: 6
expect:
  height_loss: {max: 1.5}
  position_error_final: {max: 0.03}
