"""What a controller's node needs to drive a plant that is not ours."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.parts.part import Outputs
from robot_dynamics.parts.timekeeper import Timekeeper
from robot_dynamics.ros.environment import message_type
from robot_dynamics.ros.node import PartNode
from robot_dynamics.signals import EMPTY, JointState

TORQUES = "cmd_torques"


class Switch:
    """Keeps a node from sending commands until `enable` is called, and sends `cmd_torques`."""

    def __init__(self, host: PartNode, keeper: Timekeeper) -> None:
        self._host, self._keeper, self.on = host, keeper, False
        model, settings = host.stack.model, host.stack.scenario.plant
        self._port, self._safe = model.ports[0], model.safe_input()
        self._torques: Any = None
        if settings.torques:
            motors = model.inputs.blocks["effort"].axes
            order = motors if settings.torques is True else settings.torques
            self._order = [motors.index(name) for name in order]
            self._message = message_type("std_msgs/Float64MultiArray")()
            topic = settings.remap.get(TORQUES, TORQUES)
            self._torques = host.node.create_publisher(type(self._message), topic, 10)
        host.node.create_service(message_type("std_srvs/srv/SetBool"), "enable", self._on_enable)

    @staticmethod
    def needed(host: PartNode) -> bool:
        """Tell whether this node's part is the one that commands an external plant."""
        port = host.stack.model.ports[0].name
        return host.stack.external and any(c.name == port for c in host.part.outputs)

    def send(self, outputs: Outputs) -> None:
        """Publish a firing's signals."""
        for name, signal in outputs:
            if self._torques and name == self._port.name and isinstance(signal, JointState):
                self._message.data = signal.effort[self._order].tolist()
                self._torques.publish(self._message)
        self._host.topics.publish(outputs)

    def let_go(self) -> None:
        """Send the safe input, since a motor keeps its last command. Then fall silent."""
        if self.on and self._keeper.origin is not None:
            command = self._port.write(self._host.now, self._safe[self._port.inputs])
            if self._port.targets and isinstance(command, JointState):
                command.position, command.velocity = EMPTY, np.zeros(len(command.name))
            self.send([(self._port.name, command)])
        self.on = False

    def _on_enable(self, request: Any, response: Any) -> Any:
        if not request.data:
            self.let_go()
        elif not self.on:
            self._keeper.restart()
            self._host.topics.inbox.clear()
            self.on = True
        response.success, response.message = True, "enabled" if self.on else "disabled"
        self._host.node.get_logger().info(response.message)
        return response
