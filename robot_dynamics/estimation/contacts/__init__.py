"""Leg odometry, for any number of contact points."""
