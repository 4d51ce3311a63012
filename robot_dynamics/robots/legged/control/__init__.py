"""Walking: the MPC, which plans for a single rigid body, and the legs that follow its plan."""
