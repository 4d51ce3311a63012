version: 1
description: Eight robots form a circle, although each communicates with only two neighbours
robots: 8
model:
  type: single_integrator
  process_noise: {position: 0.005}
plant: {initial_std: {position: 2.0}, truth_rate: 10}
sensors: {state: {rate: 20, std: 0.02}}
controller: {type: consensus, neighbors: ring}
reference: {type: formation, radius: 2.0}
duration: 50  # The mean NEES of a single robot needs about 35 s of data to settle.
score_after: 15
expect:
  position_error_max: {max: 0.05}
  nees: {min: 0.5, max: 1.6}
