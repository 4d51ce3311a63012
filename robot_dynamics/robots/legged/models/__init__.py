"""A quadruped as a URDF robot, and as a single rigid body."""
