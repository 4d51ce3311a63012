model:
  type: urdf
  path: four_bar.urdf
  loops:
    pin: {link: coupler, position: [0.35, 0, 0], to: rocker, to_position: [0, 0, 0.3]}
  passive: [coupler, rocker]
sensors: {joint_states: {rate: 1000}}           # the crank turns fast
reference:
  type: joint_trajectory
  points: [{at: 4, position: {crank: 18.85}}]   # three turns
duration: 5
expect: {joint_position_rmse: {max: 0.01}}
