"""Families of robots. Each folder holds what is particular to one family."""
