version: 1
description: A quadrotor flies a circle on a complementary filter
model: quadrotor
initial: {position: [1, 0, 1.5]}
estimator: {type: complementary.py:Complementary, gain: 0.05}
reference: {type: circle, center: [0, 0, 1.5]}
duration: 8
expect:
  position_rmse: {max: 0.05}
  estimate_position_rmse: {max: 0.02}
