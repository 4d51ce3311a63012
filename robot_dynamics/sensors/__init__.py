"""Sensors. One definition of each serves the plant, filters, batches and the log."""
