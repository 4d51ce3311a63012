"""The monitor's node, which records a run, draws it for rviz and gives the verdict."""
