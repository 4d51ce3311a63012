"""The sensors that cast rays, and their messages."""
