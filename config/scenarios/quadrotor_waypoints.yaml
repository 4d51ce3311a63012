version: 1
description: A Hummingbird flies a minimum-snap path through the waypoints in a CSV file
model: {type: quadrotor, preset: hummingbird}
reference: {type: file, path: ../paths/inspection.csv}
expect:
  position_rmse: {max: 0.03}
