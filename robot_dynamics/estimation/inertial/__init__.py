"""The parts of the inertial process: strapdown integration, its IMU input, and the joints."""
