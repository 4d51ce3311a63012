"""Many copies of a robot, stepped at once."""
