version: 1
description: A control barrier function keeps a point mass clear of obstacles, although its controller ignores them
model:
  type: double_integrator
  max_acceleration: 2.0
  process_noise: {velocity: 0.02}
sensors: {state: {measures: position, std: 0.01}}
obstacles:
  - {center: [6, 1.0], radius: 1.2}
  - {center: [10, -1.5], radius: 1.3}
  - {center: [13, 1.1], radius: 1.0}
reference: {type: state, target: {position: [16, 0]}}
controller:
  - {type: lqr, state_weights: {velocity: 0.05}}
  - {type: barrier, bounds: {position.x: [null, 16.5]}}
duration: 20
expect:
  clearance_min: {min: 0}
  position_error_final: {max: 0.05}
  velocity_error_final: {max: 0.1}
  nees: {min: 0.6, max: 1.5}
