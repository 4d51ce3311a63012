"""`python -m robot_dynamics.ros EXECUTABLE --ros-args …`, which is how the runner starts a node."""

import sys

from robot_dynamics.ros.main import main

sys.exit(main(sys.argv[1]))
