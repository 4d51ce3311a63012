"""The processes: what a filter predicts with, and how it starts and reports."""
