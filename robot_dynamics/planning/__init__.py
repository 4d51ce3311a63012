"""Paths, trajectories, gaits and trajectory optimisation."""
