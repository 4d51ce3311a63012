"""Broadcasting and listening to transforms."""
