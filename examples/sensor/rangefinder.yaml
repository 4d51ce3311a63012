version: 1
description: A rangefinder gives a quadrotor the height that its poor odometry cannot
model: quadrotor
initial: {position: [1, 0, 1.5]}
sensors:
  odom: {rate: 10, position_std: 0.2}
  laser: {type: rangefinder.py:Rangefinder, position: [0, 0, -0.02], rate: 50, std: 0.01}
reference: {type: circle, center: [0, 0, 1.5]}
duration: 8
