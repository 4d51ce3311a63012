# Where a NanoBench flight (github.com/syediu/nanobench-iros2026) keeps what quadrotor_fixes needs.
imu:
  linear_acceleration: imu_acc_* [g]
measurements/fix:  # Motion capture, made as slow and as noisy as a cheap positioning system.
  position: px, py, pz
  every: 10
  noise: 0.02
ground_truth/odom:
  position: px, py, pz
  orientation: qx, qy, qz, qw
  world_velocity: vx, vy, vz
