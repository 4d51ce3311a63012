"""The pushes that act on a robot at one time."""

from __future__ import annotations

from typing import NamedTuple

from robot_dynamics.core.jit import Array
from robot_dynamics.world.stepper import Stepper


class Push(NamedTuple):
    """A force [N] and a torque [N·m] on a link; by default, on the usual one."""

    link: str | None
    force_W: Array
    torque_B: Array


def write_pushes(stepper: Stepper, pushes: list[Push], changed: str | None) -> None:
    """Write the pushes into a stepper's p, after one on the link `changed` has begun or ended.

    Sums from zero leave no rounding when one has ended.
    """
    for link in (changed, *(push.link for push in pushes)):
        for total in stepper.wrench(link):
            total[:] = 0.0
    for link, *wrench in pushes:
        for total, part in zip(stepper.wrench(link), wrench, strict=True):
            total += part[: len(total)]
