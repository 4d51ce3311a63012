# robot-dynamics sweep examples/sweeps/arm_length.yaml --vary model.arm_length=0.1..0.5:5 --seeds 5
version: 1
description: How does arm length change a quadrotor's tracking and energy?
model: {type: frame.py:Frame}
plant: {wind: {gust_std: 1.0}}
initial: {position: [0, 0, 1]}
reference: {type: figure8, size: 1.0, period: 4.0}
duration: 12
score_after: 4
expect:
  position_rmse: {max: 0.05}
