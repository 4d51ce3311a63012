version: 1
description: A ball bounces, each time to 64% of its previous height, and then rolls
model: {type: urdf, path: ../robots/ball.urdf, floating: true, restitution: 0.8}
initial: {position: [0, 0, 1.1], velocity: [0.5, 0, 0]}
duration: 6
expect:
  rebound_height: {min: 0.735, max: 0.745}
  energy_gain_max: {max: 0.001}
  penetration_max: {max: 0.001}
