"""The simulated robot and its surroundings."""
