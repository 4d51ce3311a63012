"""The 3D page in a browser."""
