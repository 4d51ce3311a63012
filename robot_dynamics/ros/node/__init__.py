"""What every node has: topics, parameters, status and diagnostics."""
