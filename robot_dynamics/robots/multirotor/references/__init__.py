"""A quadrotor's tasks: smooth paths in x, y, z and yaw."""
