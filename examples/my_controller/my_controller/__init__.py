"""A controller node of your own, tested against the robot_dynamics plant."""
