"""Trajectories in joint space."""
