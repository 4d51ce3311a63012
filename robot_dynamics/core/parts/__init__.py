"""What a part is, and when parts update."""
