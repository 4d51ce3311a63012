"""Robots that move in the plane: unicycles and point robots, and their references."""
