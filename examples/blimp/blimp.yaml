version: 1
description: A blimp takes off, and circles in a breeze
model: {type: blimp.py:Blimp}
plant: {wind: [0.3, 0, 0]}
reference: {type: circle, radius: 1.5, period: 20, max_acceleration: 0.5}
duration: 15
expect:
  position_rmse: {max: 0.1}
