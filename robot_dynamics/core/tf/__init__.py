"""The tree of transforms, and moving signals between its frames, without ROS."""
