"""What a robot is asked to do."""
