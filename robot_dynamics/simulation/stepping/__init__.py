"""A closed loop that the user steps from Python."""
