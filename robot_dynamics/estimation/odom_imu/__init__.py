"""The EKF for a robot without a model, from its odometry and its IMU."""
