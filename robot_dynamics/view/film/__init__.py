"""Rendering a scene to pictures and GIFs, without a display."""
