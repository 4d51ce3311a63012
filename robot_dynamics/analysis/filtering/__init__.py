"""`replay --ekf` and `identify --noise`: the EKF on a recording."""
