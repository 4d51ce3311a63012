"""URDF robots with a fixed base."""
