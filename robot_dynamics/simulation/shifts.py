"""The live input `shift`: a sudden change of the true state, as the event of that name makes."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.core.geometry.space import ROTATION
from robot_dynamics.core.parts.namespaces import inside
from robot_dynamics.core.parts.part import Channel, Part
from robot_dynamics.core.signals import JointState
from robot_dynamics.recording.live_inputs import SHIFT
from robot_dynamics.references.reference import MAX_VALUE
from robot_dynamics.scenario.stack import Stack


class Shifter(Part):
    """Adds a signal's `position` to the coordinates in its `name`, of the robot or an object."""

    name = SHIFT

    def __init__(self, stack: Stack) -> None:
        self._plant = stack.plant
        self._physics = {inside(n, SHIFT): robot.plant.physics for n, robot in stack.robots.items()}
        self.inputs = tuple(Channel(name, JointState) for name in self._physics)

    def receive(self, channel: str, signal: Any, now: int) -> None:
        space = self._physics[channel].space
        places = {
            name: space.tangent_slices[key].start + i
            for key, block in space.blocks.items()
            if block.kind != ROTATION
            for i, name in enumerate(block.names)
        }
        named = len(signal.name) == len(signal.position) and set(signal.name) <= set(places)
        if not (named and (np.abs(signal.position) <= MAX_VALUE).all()):
            notice = "dropped a NaN, misnamed or incomplete shift"
            self._plant.health.count("dropped shift", now, notice)
            return
        change = np.zeros(space.tangent_size)
        change[[places[name] for name in signal.name]] = signal.position
        self._physics[channel].shift(change)
