"""The ROS 2 driver: nodes, the process runner and launch support."""
