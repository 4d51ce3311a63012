version: 1
description: A car races near its friction limit and estimates the tyre friction, which drops during the run
model:
  type: dynamic_bicycle
  preset: saloon
  tyres: pacejka
  friction: 0.7  # The filter's initial guess. The true value is under plant.
  process_noise: {position: 0.005, heading: 0.002, velocity: 0.03, yaw_rate: 0.02}
plant: {parameters: {friction: 1.0}}
events: [{at: 22, parameters: {friction: 0.8}}]
estimator: {parameters: {friction: {std: 0.2, walk: 0.018}}}
reference: {type: track, path: ../paths/circuit.csv}
score_after: 3
expect:
  laps: {min: 1}
  track_margin_min: {min: 0}
  cornering_grip: {min: 0.8}
  estimate_friction_error: {max: 0.1}
  nees: {min: 0.6, max: 1.5}
