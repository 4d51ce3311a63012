"""Optimal control of any Model: trims, LQR and trajectory optimisation."""
