"""Trees of rigid bodies: reading them from URDF, their dynamics, and contact."""
