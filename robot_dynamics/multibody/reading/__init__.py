"""From a URDF or xacro file, and its meshes, to a description."""
