"""The model of any robot that a URDF describes."""
