"""Checks on the samples that reach a filter."""
