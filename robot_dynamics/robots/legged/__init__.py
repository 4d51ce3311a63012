"""Legged robots: quadrupeds, their MPC, and walking references."""
