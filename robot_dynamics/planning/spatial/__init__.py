"""Paths in x, y, z and yaw."""
