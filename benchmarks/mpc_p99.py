"""The p99 of the quadruped MPC's update [ms], as measurements for `checkouts.py`."""

import quadruped
import real_time


def offline():
    """In the offline loop, over all gaits."""
    return quadruped.update_percentiles()[1]


def node():
    """In its node, over 30 s of real time on a curve."""
    task = "reference={type: velocity, linear: [1.5, 0], angular: 0.5}"
    return 1e3 * real_time.soak("quadruped_srb", task, duration=30)[0]["metrics"]["mpc_update_p99"]
