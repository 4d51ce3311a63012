version: 1
description: A Hummingbird that is 20% heavier than its model flies circles in gusty wind, and is pushed
model: {type: quadrotor, preset: hummingbird}
plant:
  parameters: {mass: 0.6}
  wind: {velocity: [5, 0, 0], gust_std: 0.5, gust_time: 2.0}
sensors:
  odom: {delay: 0.03, dropout: 0.05}
reference: {type: circle, radius: 1.5, period: 7.0}
events:
  - {at: 10.0, push: [0, 0.5, 0]}
score_after: 3
expect:
  position_rmse: {max: 0.05}
