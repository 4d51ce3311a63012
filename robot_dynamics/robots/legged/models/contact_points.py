"""A quadruped's feet, as the contact points of its filter."""

from __future__ import annotations

from robot_dynamics.core.jit import Array
from robot_dynamics.models.contact_points import ContactPoints
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.robots.legged.models import feet
from robot_dynamics.robots.legged.models.leg_motion import leave_feet

_MAX_JOINT_AGE = 0.012  # [s] beyond the IMU's, without a warning


class QuadrupedFeet(ContactPoints):
    """Four balls, of which `foot_plan` says when each should stand."""

    plan = feet.PORTS[1]

    def __init__(self, tree: Tree, leg_table: Array, height: float) -> None:
        super().__init__(tree, feet.FEET, leg_table, height)
        self._legs = leg_table

    def joint_speeds(self, positions: Array, speeds: Array, twist_change: Array) -> Array:
        """Return the speeds with which the feet have kept their velocities.

        If the joints kept theirs, a body that begins to turn would seem to drag its feet along, and
        the leg controller's answer to that would shake it.
        """
        speeds = speeds.copy()
        leave_feet(self.tree.array, self._legs, self.size, positions, twist_change, speeds)
        return speeds

    def warnings(self, age: float) -> tuple[str, ...]:
        if age <= _MAX_JOINT_AGE:
            return ()
        return (
            f"joint_states get up to {1e3 * age:.0f} ms older than the IMU, so the legs may shake"
            f" unless their controller's bandwidth is at most {0.3 / age:.0f} rad/s",
        )
