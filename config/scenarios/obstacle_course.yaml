version: 1
description: A quadruped trots blind over rough ground and low stairs, and kicks a ball
model: {type: quadruped, path: ../robots/quadruped.urdf.xacro}
world:
  objects:
    crate: {box: [0.4, 0.4, 0.4], position: [2.6, 0.9, 0.18], orientation: [0, 0, 0.4]}
    post: {cylinder: [0.08, 0.7], position: [1.7, 0.7, 0.33]}
plant:
  ground:
    rough: {height: 0.04, seed: 1, size: [12, 6], center: [3, 0]}
    stairs: {start: 3.2, rise: 0.04, run: 0.4, count: 3, width: 2, landing: 0.6, descend: true}
  objects:
    ball: {sphere: 0.1, position: [2.3, -0.12, 0.13], mass: 0.2}
reference: {type: velocity, linear: [0.5, 0]}
duration: 14
expect:
  falls: {max: 0}
  speed_error: {max: 0.1}
