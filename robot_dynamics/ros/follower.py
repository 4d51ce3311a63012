"""Driving a part that fires on a trigger: an estimator, a controller or the recorder."""

from __future__ import annotations

import time
from typing import NoReturn

from robot_dynamics.parts.schedule import Trigger
from robot_dynamics.ros.lockstep import Rewound, Script
from robot_dynamics.ros.node import PartNode
from robot_dynamics.signals import SECOND

# A trigger this much older than the last, or older and this near zero, means a reset.
_REWIND = SECOND // 10


def run(host: PartNode) -> NoReturn:
    """Run until an exception ends it."""
    host.get_ready()
    if host.lockstep:
        _in_lockstep(host)
    _in_real_time(host)


def _in_real_time(host: PartNode) -> NoReturn:
    part, topics, source = host.part, host.topics, host.part.trigger
    assert source is not None
    trigger, previous = Trigger(part.period), -1
    triggered = 0  # When the last trigger came, on the steady clock [ns].
    while True:
        # A node that was started again joins a run that is under way, so it works while it waits.
        starting = host.board.own.state == "starting" and host.unmatched()
        host.spin(0.01 if starting else 1.0)
        while topics.inbox:
            channel, signal = topics.inbox.popleft()
            if channel != source.name:
                since = min(time.monotonic_ns() - triggered, source.period - 1)
                part.receive(channel, signal, host.now + since)
                continue
            triggered = time.monotonic_ns()
            now = signal.stamp + source.delay
            if now < host.now - _REWIND or (now < host.now and signal.stamp < _REWIND):
                _start_afresh(host)
                trigger = Trigger(part.period)
            if signal.stamp == previous:
                detail = f"{channel} repeats its stamp; stamp it with the time on /clock"
                part.health.count(f"repeated {channel} stamps", None, detail)
            previous = signal.stamp
            host.now = max(host.now, now)
            part.receive(channel, signal, host.now)
            if trigger.fires(signal.stamp):
                topics.publish(part.fire(host.now))


def _in_lockstep(host: PartNode) -> NoReturn:
    host.wait(host.unmatched, patient=True)
    script = Script(host)
    while True:
        try:
            for now in script.firings():
                host.topics.publish(host.part.fire(now))
            host.board.own.state = "finished"
            host.beat()
            while True:
                host.spin()
                script.check_for_reset()
        except Rewound:
            host.board.own.state = "ready"
            script.rewind()
            _start_afresh(host)


def _start_afresh(host: PartNode) -> None:
    host.now = 0
    host.part.reset()
    host.topics.reset()
