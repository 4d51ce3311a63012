"""The tasks of anything that moves in the plane."""
