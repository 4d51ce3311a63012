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
    """Adds a signal's `position` to the robot's coordinates in its `name`."""

    name = SHIFT

    def __init__(self, stack: Stack) -> None:
        self._plant, space = stack.plant, stack.model.space
        self._physics = {inside(n, SHIFT): robot.plant.physics for n, robot in stack.robots.items()}
        self.inputs = tuple(Channel(name, JointState) for name in self._physics)
        self._places = {
            name: space.tangent_slices[block].start + i
            for block in space.blocks
            if space.blocks[block].kind != ROTATION
            for i, name in enumerate(space.names[space.slices[block]])
        }

    def receive(self, channel: str, signal: Any, now: int) -> None:
        named = len(signal.name) == len(signal.position) and set(signal.name) <= set(self._places)
        if not (named and (np.abs(signal.position) <= MAX_VALUE).all()):
            notice = "dropped a NaN, misnamed or incomplete shift"
            self._plant.health.count("dropped shift", now, notice)
            return
        change = np.zeros(self._physics[channel].space.tangent_size)
        change[[self._places[name] for name in signal.name]] = signal.position
        self._physics[channel].shift(change)
