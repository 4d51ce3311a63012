"""A module for each command, named as the user types it. Its `main` takes the options."""
