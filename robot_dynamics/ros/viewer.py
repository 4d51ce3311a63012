"""The viewer node: it serves the 3D page, and uses only public topics and services."""

from __future__ import annotations

import contextlib
import gc
import math
import os
import threading
import time
from collections import deque
from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from robot_dynamics.core.signals import Signal
from robot_dynamics.ros.environment import message_type
from robot_dynamics.ros.node import parameters
from robot_dynamics.ros.node.topics import Topics
from robot_dynamics.ros.processes import check_view
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.sensors.reports import estimate_channel
from robot_dynamics.view.page.controls import Controls, initial_scene, live_channels
from robot_dynamics.view.page.page import Page
from robot_dynamics.view.page.server import PageOptions, exposure_warnings, serving, url_of
from robot_dynamics.view.scene.scene import Scene

_USUAL = PageOptions()
_OPTIONS: dict[str, tuple[Any, str]] = {
    "host": (_USUAL.host, "address on which the page is served"),
    "port": (_USUAL.port, "its port; if that is in use, the next free one"),
    "wait": (-1.0, "with `paused`, the longest wait [s] for the page; negative: no limit"),
}
# [s] without ground truth, after which someone is taken to have paused the run
_PAUSE_TIMEOUT = 1.0


def run(
    node: Node, stack: Stack, paused: bool, lockstep: bool, out: str, stop: threading.Event
) -> int:
    """Serve the page until `stop`. If the run starts `paused`, resume it once the page is open."""
    host, port, wait = (parameters.declare(node, name, *about) for name, about in _OPTIONS.items())
    options = PageOptions(str(host), port, math.inf if wait < 0 else wait)
    check_view(stack, options)
    scene, logger = initial_scene(stack), node.get_logger()
    link = _Link(node, stack, scene)
    with serving(options) as server:
        page = Page(server, scene, stack.source.name)
        controls = Controls(page, stack, link)
        for warning in (*scene.warnings, *exposure_warnings(server)):
            logger.warning(warning)
        logger.info(f"view: {url_of(server)}  {options.start * paused}".rstrip())
        if not lockstep:  # Such a run leaves no core idle, and has no period to miss.
            _use_idle_cores()
        gc.freeze()
        gc.enable()
        while not stop.is_set():
            page.process_events()
            link.listen()
            if paused and not page.awaits_viewer(options.wait):
                paused = False
                link.pause(False)
            controls.update()
            state = "paused" if link.paused else "running"
            page.draw("starting" if paused or not link.heard else state, stack.duration)
        page.finish("The run is over. The terminal has the result.", out)
    return 0


def _use_idle_cores() -> None:
    """Use only idle cores. A thread that is merely nice keeps its core for a whole time slice."""
    with contextlib.suppress(AttributeError, OSError):
        for thread in os.listdir("/proc/self/task"):
            os.sched_setscheduler(int(thread), os.SCHED_IDLE, os.sched_param(0))


class _Link:
    """The run, as seen through ROS. Only the newest sample of a stream is ever unpacked."""

    def __init__(self, node: Node, stack: Stack, scene: Scene) -> None:
        self._scene = scene
        scene.outputs = live_channels(stack)
        self._topics = Topics(node, stack, scene, lockstep=False, newest_only=True)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._clients = {
            name: node.create_client(message_type(f"std_srvs/srv/{kind}"), name)
            for name, kind in (("pause", "SetBool"), ("step", "Trigger"), ("reset", "Trigger"))
        }
        self._calls: deque[tuple[str, dict[str, bool]]] = deque()
        self._answer: Any = None
        # The service steps to the next estimate, but the picture changes only with the truth.
        estimate = estimate_channel(stack.model, 0, 0).name
        period = next(iter(stack.robots.values())).channels[estimate].period
        self._steps = math.ceil(scene.period / period)
        self.paused, self.heard, self._asked = False, 0.0, 0.0

    def listen(self) -> None:
        """Bring the scene up to date, and pass on the next call that waits."""
        scene, inbox, clock = self._scene, self._topics.inbox, time.monotonic()
        assert scene.trigger
        for _ in scene.inputs:
            count = len(inbox)
            self._executor.spin_once(0.0)
            if len(inbox) == count:
                break
        while inbox:
            channel, signal = inbox.popleft()
            if channel == scene.trigger.name:
                if signal.stamp < next(iter(scene.loggers.values())).now:
                    scene.reset()
                self.heard = clock
            scene.receive(channel, signal, scene.now)

        if self._calls or (self._answer and not self._answer.done()):
            self._asked = clock
            self._call()
        elif self.heard and clock > self._asked + _PAUSE_TIMEOUT:
            self.paused = self.heard < max(
                clock - _PAUSE_TIMEOUT, self._asked + 0.5 * _PAUSE_TIMEOUT
            )

    def send(self, channel: str, signal: Signal) -> None:
        self._topics.publish([(channel, signal)])

    def pause(self, paused: bool) -> None:
        self.paused = paused
        self._calls.append(("pause", {"data": paused}))

    def step(self) -> None:
        self.paused = True
        self._calls += [("step", {})] * self._steps

    def reset(self) -> None:
        self._calls.append(("reset", {}))

    def _call(self) -> None:
        """Send the next call. Two at once to different services could overtake each other."""
        if self._calls and (not self._answer or self._answer.done()):
            client = self._clients[self._calls[0][0]]
            if client.service_is_ready():
                self._answer = client.call_async(
                    client.srv_type.Request(**self._calls.popleft()[1])
                )
