"""Serve the 3D page, and let it pace and control a running simulation."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator
from pathlib import Path

from robot_dynamics.cli import display
from robot_dynamics.core.signals import SECOND, Signal
from robot_dynamics.results.log import Log
from robot_dynamics.simulation.offline import OfflineDriver
from robot_dynamics.view.page.controls import Controls
from robot_dynamics.view.page.page import Page
from robot_dynamics.view.page.server import PageOptions, exposure_warnings, serving, url_of
from robot_dynamics.view.scene.scene import Scene

_SCRIPT_WAIT = 10.0  # [s] for the page, where no person may be there to open it
MAX_FRAME_STEP = 0.1  # [s] a frame. A run that cannot keep up slows down, and does not catch up.
_RELOAD_WAIT = 5.0  # [s] without a page, after which a run that is over stops waiting for a reset
_ANNOUNCEMENT = re.compile(r"viewer\]?: view: (http://\S+)")


def checked_options(host: str | None, port: int | None, wait: float | None = None) -> PageOptions:
    """Return the options with their defaults, or raise an InputError."""
    usual = PageOptions()
    if wait is None:
        wait = usual.wait if sys.stderr.isatty() else _SCRIPT_WAIT
    options = PageOptions(host or usual.host, usual.port if port is None else port, wait)
    options.check()
    return options


def open_if_announced(line: str) -> None:
    """Open the page if this line of a node's log is the viewer's, which alone knows its port."""
    if announced := _ANNOUNCEMENT.search(line):
        _open_browser(announced[1])


def _open_browser(url: str) -> None:
    """Open the page on a desktop. Elsewhere a text browser would take over the terminal."""
    desktop = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
    if desktop and sys.stderr.isatty() and "SSH_CONNECTION" not in os.environ:
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


@contextlib.contextmanager
def opened_page(scene: Scene, name: str, options: PageOptions, then: str) -> Iterator[Page]:
    """Serve a scene, and print its address followed by `then`."""
    with serving(options) as server:
        page = Page(server, scene, name)
        display.warn((*scene.warnings, *exposure_warnings(server)))
        display.say(f"view: {url_of(server)}  {then}")
        _open_browser(url_of(server))
        yield page


@contextlib.contextmanager
def watching(simulation: OfflineDriver, scene: Scene, options: PageOptions) -> Iterator[LiveView]:
    """Serve the scene of a simulation that is about to start."""
    with opened_page(scene, simulation.stack.source.name, options, options.start) as page:
        yield LiveView(page, simulation, options.wait)


class LiveView:
    """Paces a simulation to the wall clock, and lets the page control it."""

    def __init__(self, page: Page, simulation: OfflineDriver, wait: float) -> None:
        self._page, self._simulation, self._wait = page, simulation, wait
        self._controls = Controls(page, simulation.stack, self)
        self.paused = False

    def run(self, stop: threading.Event, progress: Callable[[float, float | None], None]) -> None:
        """Go on until `stop`, or until the run is over and no page is open to reset it."""
        page, simulation = self._page, self._simulation
        end = simulation.stack.duration
        while page.awaits_viewer(self._wait) and not stop.is_set():
            page.process_events()
            page.draw("starting", end)
        last = seen = time.monotonic()
        verdict, shown = "", -1.0
        while not stop.is_set():
            page.process_events()
            self._controls.update()
            elapsed = (clock := time.monotonic()) - last
            last, seen = clock, clock if page.watched else seen
            if not simulation.finished:
                verdict = ""
                if not self.paused:
                    simulation.advance(min(elapsed, MAX_FRAME_STEP))
                if abs(simulation.now / SECOND - shown) > 0.2:
                    progress(shown := simulation.now / SECOND, page.scene.error())
            elif not page.watched and (not verdict or clock > seen + _RELOAD_WAIT):
                return
            elif not verdict:
                verdict = f"{_outcome(simulation.log())} Reset runs it again."
                display.say("The run is over. Close the page or press Ctrl-C for the result.")
            page.draw(verdict or ("paused" if self.paused else "running"), end)

    def finish(self, log: Log, directory: Path | None) -> None:
        """Leave the outcome on the page."""
        self._page.finish(f"{_outcome(log)} The terminal has the result.", directory)

    def send(self, channel: str, signal: Signal) -> None:
        if not self._simulation.finished:
            self._simulation.send(channel, signal)

    def pause(self, paused: bool) -> None:
        self.paused = paused

    def step(self) -> None:
        self.paused = True
        if not self._simulation.finished:
            self._simulation.advance(self._page.scene.period / SECOND)

    def reset(self) -> None:
        self._simulation.reset()
        self._simulation.advance(0.0)


def _outcome(log: Log) -> str:
    """Return a sentence on how a run ended."""
    if log.outcome == "interrupted":
        return f"The run stopped: {log.failure}."
    return f"The run is over, and {log.summary}."
