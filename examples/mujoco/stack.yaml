version: 1
description: Our estimator and controllers, for the plant in mujoco_plant.py
model: {type: quadruped}  # Give its path with --set.
plant: {type: external, torques: true}
reference: {type: velocity, linear: [1.5, 0]}
