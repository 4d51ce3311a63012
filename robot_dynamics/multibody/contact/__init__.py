"""What touches what, and the impulses that this takes."""
