"""Driving a part that fires on a trigger: an estimator, a controller or the recorder."""

from __future__ import annotations

import time
from typing import NoReturn

from robot_dynamics.ros.external import Switch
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
    switch = Switch(host) if Switch.needed(host) else None
    try:
        _in_real_time(host, switch)
    finally:
        if switch:
            switch.let_go()


def _in_real_time(host: PartNode, switch: Switch | None) -> NoReturn:
    part, topics, source = host.part, host.topics, host.part.trigger
    assert source is not None
    previous = -1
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
                host.start_afresh()
                if host.stack.external:  # Its stamps count from the next one.
                    break
            if signal.stamp == previous:
                detail = f"{channel} repeats its stamp; stamp it with the time on /clock"
                part.health.count(f"repeated {channel} stamps", None, detail)
            previous = signal.stamp
            host.now = max(host.now, now)
            part.receive(channel, signal, host.now)
            if (switch is None or switch.on) and host.trigger.fires(signal.stamp):
                (switch.send if switch else topics.publish)(part.fire(host.now))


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
            host.start_afresh()
