version: 1
description: Two sideways fans let a quadrotor fly a circle without tilting
model:
  type: quadrotor
  actuators:
    forward: {type: fan.py:Fan, axis: [1, 0, 0]}
    left: {type: fan.py:Fan, axis: [0, 1, 0], lag: 0.08}
initial: {position: [1, 0, 1.5]}
controller: {type: lqr, rate: 50, steps: 15}
reference: {type: circle, center: [0, 0, 1.5]}
duration: 8
expect:
  position_rmse: {max: 0.05}
