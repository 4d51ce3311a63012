"""A controller's node for an external plant: the service `enable`, and `cmd_torques`."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from robot_dynamics.control.controller import Controller
from robot_dynamics.core.parts.part import Outputs
from robot_dynamics.core.signals import SECOND, JointState
from robot_dynamics.recording.external import ExternalRecorder
from robot_dynamics.ros.environment import message_type
from robot_dynamics.ros.hardware.interlock import BRAKING_PERIOD, Interlock
from robot_dynamics.ros.node.part_node import PartNode
from robot_dynamics.ros.node.topics import DEPTH
from robot_dynamics.ros.tf.broadcaster import LATCHED
from robot_dynamics.scenario.external import ENABLED, MESSAGES, TORQUES, torque_order

_SHUTDOWN_BRAKING_TIME = 5.0  # [s] for which a node that is told to end goes on braking


def record_commands(host: PartNode, recorder: ExternalRecorder) -> None:
    """Have the monitor hear `enabled` and `cmd_torques`, which are no channels."""
    _follow_enabled(host, recorder.note_enabled)
    settings = host.stack.scenario.plant
    if settings.torques:
        host.node.create_subscription(
            message_type(MESSAGES[TORQUES]),
            settings.remap.get(TORQUES, TORQUES),
            lambda message: recorder.note_torques(np.array(message.data)),
            DEPTH,
        )


def _follow_enabled(host: PartNode, hear: Callable[[bool], None]) -> None:
    """Call `hear` each time that the commands are enabled or disabled."""
    host.node.create_subscription(
        message_type(MESSAGES[ENABLED]), ENABLED, lambda message: hear(message.data), LATCHED
    )


class HardwareDriver:
    """Drives an `Interlock`. The last controller has the service, and the others follow it."""

    def __init__(self, host: PartNode, part: Controller) -> None:
        self._host, self._interlock = host, Interlock(host.stack, part)
        if not self._interlock.is_last:
            _follow_enabled(host, self._set)
            return
        node, settings = host.node, host.stack.scenario.plant
        self._order = torque_order(host.stack.robots[""])
        if self._order:
            self._message = message_type(MESSAGES[TORQUES])()
            topic = settings.remap.get(TORQUES, TORQUES)
            self._torques = node.create_publisher(type(self._message), topic, 10)
        self._state = node.create_publisher(message_type(MESSAGES[ENABLED]), ENABLED, LATCHED)
        self._announced: bool | None = None
        self._announce()
        node.create_service(message_type("std_srvs/srv/SetBool"), "enable", self._on_enable)

    def run(self) -> NoReturn:
        """Run until an exception ends it, and then leave the robot with the safe input."""
        host, interlock, inbox = self._host, self._interlock, self._host.topics.inbox
        try:
            while True:
                if host.status.own.state == "starting":
                    host.unmatched()
                host.spin(0.5 * BRAKING_PERIOD / SECOND)
                while inbox:
                    self._send(interlock.take(*inbox.popleft()))
                self._send(interlock.idle())
                if interlock.is_last:
                    self._announce()
        finally:
            self._stop_robot()

    def _stop_robot(self) -> None:
        interlock, deadline = self._interlock, time.monotonic() + _SHUTDOWN_BRAKING_TIME
        self._send(interlock.disable())
        while interlock.braking and self._host.part.real_time and time.monotonic() < deadline:
            time.sleep(BRAKING_PERIOD / SECOND)
            self._send(interlock.idle())
        self._send(interlock.release())

    def _send(self, outputs: Outputs) -> None:
        host = self._host
        host.keep_time(self._interlock.keeper)
        if self._interlock.keeper.origin is None:  # The stamps are then on the plant's clock.
            host.topics.origin = 0
        if outputs and outputs[0][0] == TORQUES and isinstance(whole := outputs[0][1], JointState):
            self._message.data = whole.effort[self._order].tolist()
            self._torques.publish(self._message)
            outputs = outputs[1:]
        host.topics.publish(outputs)

    def _set(self, enabled: bool) -> None:
        if enabled:
            self._interlock.enable()
        else:
            self._send(self._interlock.disable())

    def _announce(self) -> None:
        if self._announced is not (enabled := self._interlock.enabled):
            self._announced = enabled
            self._state.publish(message_type(MESSAGES[ENABLED])(data=enabled))

    def _on_enable(self, request: Any, response: Any) -> Any:
        self._set(request.data)
        self._announce()
        response.success, response.message = True, "enabled" if request.data else "disabled"
        self._host.node.get_logger().info(response.message)
        return response
