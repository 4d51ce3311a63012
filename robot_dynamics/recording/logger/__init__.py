"""Turning the signals of one robot into the arrays and metrics of a log."""
