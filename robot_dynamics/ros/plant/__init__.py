"""The plant's node, which keeps the simulated time."""
