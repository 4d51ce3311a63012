"""References for robots that move in the plane."""
