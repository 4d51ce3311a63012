# robot-dynamics sweep examples/sweeps/payload.yaml --find model.payload.base_link=0..64 --seeds 3
version: 1
description: How much payload can our quadruped carry at 1 m/s?
model: {type: quadruped}
reference: {type: velocity, linear: [1.0, 0]}
duration: 6
score_after: 3
expect:
  falls: {max: 0}
  forward_velocity: {min: 0.9}
  height_error: {min: -0.03}
