"""Multirotors: the quadrotor, its cascaded controller, and flight paths."""
