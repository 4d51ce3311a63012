"""Models that carry actuators, and the free bodies that users write as a wrench."""
