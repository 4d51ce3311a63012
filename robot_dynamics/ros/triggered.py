"""The loop of a part that updates on a trigger: an estimator, a controller or the recorder."""

from __future__ import annotations

import time
from typing import NoReturn

from robot_dynamics.control.controller import Controller
from robot_dynamics.core.parts.timekeeper import Timekeeper
from robot_dynamics.core.signals import SECOND
from robot_dynamics.estimation.estimator import EstimatorPart
from robot_dynamics.recording.external import ExternalRecorder
from robot_dynamics.ros.hardware.driver import HardwareDriver
from robot_dynamics.ros.node.lockstep import Lockstep, PlantReset
from robot_dynamics.ros.node.part_node import HEARTBEAT, PartNode


def run(host: PartNode) -> NoReturn:
    """Run until an exception ends it."""
    host.get_ready()
    if host.lockstep:
        _in_lockstep(host)
    if host.stack.external and isinstance(host.part, Controller):
        HardwareDriver(host, host.part).run()
    _in_real_time(host, timekeeper(host))


def timekeeper(host: PartNode) -> Timekeeper:
    """Return the timekeeper for a node's part in real time."""
    stack = host.stack
    sent = set(stack.channels)
    estimates = stack.keys.get(host.part.name) == ("estimator",)
    return Timekeeper(host.part, host.reset_part, stack.external, sent, takes_late=estimates)


def deliver(host: PartNode, keeper: Timekeeper) -> None:
    """Give all that has arrived to a part that only listens."""
    while host.topics.inbox:
        channel, signal = host.topics.inbox.popleft()
        for _ in keeper.take(channel, signal, time.monotonic_ns()):
            host.keep_time(keeper)
        if isinstance(host.part, ExternalRecorder):
            host.part.keep(channel, signal, host.plant_time)


def _in_real_time(host: PartNode, keeper: Timekeeper) -> NoReturn:
    part, topics = host.part, host.topics
    sensors, sampled = {c.name for c in host.stack.plant.measurements}, time.monotonic_ns()
    if host.stack.external and isinstance(part, EstimatorPart):  # It updates only on samples.
        host.every(HEARTBEAT, lambda: part.check_silence((time.monotonic_ns() - sampled) / SECOND))
    while True:
        # A node that was started again joins a run that is under way, so it works while it waits.
        starting = host.status.own.state == "starting" and host.unmatched()
        host.spin(0.01 if starting else 1.0)
        while topics.inbox:
            (channel, signal), clock = topics.inbox.popleft(), time.monotonic_ns()
            sampled = clock if channel in sensors else sampled
            for now in keeper.take(channel, signal, clock):
                host.keep_time(keeper)
                topics.publish(part.update(now))


def _in_lockstep(host: PartNode) -> NoReturn:
    host.wait(host.unmatched, forever=True)
    lockstep = Lockstep(host)
    while True:
        try:
            for now in lockstep.update_times():
                host.topics.publish(host.part.update(now))
            host.status.own.state = "finished"
            host.heartbeat()
            while True:
                host.spin()
                lockstep.check_for_reset()
        except PlantReset:
            host.status.own.state = "ready"
            lockstep.reset()
            host.reset_part()
