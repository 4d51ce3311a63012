"""The files that a scenario names: copying them, and deciding whether to run their code."""
