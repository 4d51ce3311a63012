"""The kinematic process: dead reckoning from odometry and an IMU, with no model of the robot."""
