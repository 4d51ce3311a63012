"""`identify` of a URDF robot, whose joint efforts are linear in its parameters."""
