"""Any URDF robot with joints: joint references and joint controllers."""
