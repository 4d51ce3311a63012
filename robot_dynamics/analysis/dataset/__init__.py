"""A recording prepared for a model: its measurements and commands, cut into windows."""
