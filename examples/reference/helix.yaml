version: 1
description: A quadrotor takes off and climbs along a helix
model: quadrotor
reference: {type: helix.py:Helix, radius: 1.5}
duration: 10
score_after: 4
expect:
  position_rmse: {max: 0.05}
