"""Signals to ROS messages and back. Message classes are passed in, so nothing here imports ROS."""
