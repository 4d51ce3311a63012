"""`python -m robot_dynamics` is the robot-dynamics command."""

import sys

from robot_dynamics.cli.main import main

sys.exit(main())
