version: 1
model: {type: quadrotor, preset: hummingbird}
controller: {type: external}
reference: {type: circle, radius: 0.5, period: 8}
duration: 8
expect:
  position_rmse: {max: 0.1}
