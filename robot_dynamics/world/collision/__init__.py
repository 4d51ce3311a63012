"""Collision shapes, and finding where they touch."""
