"""What-if sweeps: one scenario, run many times with some of its keys changed."""
