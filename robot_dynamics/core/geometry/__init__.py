"""Vectors, rotations, small matrices and state spaces."""
