"""The Kalman filter: its steps, its history, and a sum of several for an unknown heading."""
