"""The log of a run, its metrics and its charts: what a family needs to add its own."""
