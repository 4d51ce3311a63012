"""Cars: the kinematic and dynamic bicycles, and racing."""
