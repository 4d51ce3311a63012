"""Terrain, collision and contact, and the step that moves every body."""
