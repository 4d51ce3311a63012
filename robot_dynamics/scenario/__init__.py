"""The scenario file: its schema, loading it, and building parts from it."""
