"""Commanding an external plant safely."""
