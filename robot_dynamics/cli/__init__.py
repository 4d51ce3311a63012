"""The robot-dynamics command."""
