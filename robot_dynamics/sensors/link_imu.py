"""An IMU at the origin of any link of a URDF robot, in that link's axes."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.geometry.vectors import add, put, scale, sub, vec
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.core.signals import Imu
from robot_dynamics.models.urdf.model import Urdf
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import motion
from robot_dynamics.multibody.algorithms import kinematics
from robot_dynamics.multibody.algorithms.spatial import at_point, axes, put_axes, spatial, unturn
from robot_dynamics.sensors.imu import ImuSensor
from robot_dynamics.sensors.sensor import Truth


@kernel
def _measure(tree: Array, link: Array, x: Array, rate: float, last: Array, out: Array) -> None:
    """Set the spin, and the mean specific force since the `last` velocity and axes; renew those."""
    work, memory = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE), scratch(0.0, 2, len(x))
    motion.unpack(tree, x, memory[0], memory[1])
    kinematics.place(tree, memory[0], work)
    kinematics.move(tree, memory[1], work)
    (R_WL, p), twist = kinematics.frame(link, work), spatial(work[int(link[at.CARRIER])], at.V)
    v_W = at_point(twist, p)
    f_W = add(scale(rate, sub(v_W, vec(last, 0))), (0.0, 0.0, tree[at.GRAVITY]))
    put(out, 0, unturn(R_WL, twist[0]))
    put(out, 3, scale(0.5, add(unturn(axes(last, 3), f_W), unturn(R_WL, f_W))))
    put(last, 0, v_W)
    put_axes(last, 3, R_WL)
    release(work)
    release(memory)


class LinkImuSensor(ImuSensor):
    looks_back = False
    model: Urdf

    def configure(self) -> None:
        if not (self.settings.link or self.model.free_body):
            raise InputError("a fixed base does not move. Name the link that it is on.", "link")
        self.link = self.settings.link or self.model.base
        self.topic = "imu" if self.name == "imu" else f"measurements/{self.name}"
        with within("link"):
            self.model.tree.link(self.link)

    def reset(self) -> None:
        super().reset()
        self._last = np.zeros(12)

    def sample(self, stamp: int, index: int, truth: Truth) -> Imu:
        tree, values = truth.model.tree, np.empty(6)
        for _ in range(1 if index else 2):  # The first sample has only itself to look back on.
            _measure(
                tree.array, tree.links[self.link], truth.x, self.settings.rate, self._last, values
            )
        return self.noisy(stamp, index, values)
