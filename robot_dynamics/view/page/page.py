"""The 3D page: the stage, and a panel with the run's state, a legend and plots of the errors.

Users' text goes only into labels, which viser shows as text, or escaped into HTML. It never goes
into Markdown, which viser would run as MDX.
"""

from __future__ import annotations

import html
import math
import shlex
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.shapes import Color, Shape
from robot_dynamics.core.signals import SECOND, Array
from robot_dynamics.view.page.stage import Stage, rgb_bytes
from robot_dynamics.view.scene.scene import Scene

FRAME = 1 / 40  # [s] between two pictures
_PANEL_PERIOD = 0.2  # [s]
_WINDOW = 15.0  # [s] that a plot shows
_START_DELAY = 1.0  # [s] that a browser gets for its first picture before a run starts
_LEGEND = {
    "reference": "reference",
    "trail": "trail",
    "estimate": "estimate, 3σ",
    "prediction": "prediction",
    "forces": "contact force",
    "pushes": "push",
    "obstacles": "obstacle",
    "beacons": "beacon",
    "lidar": "lidar",
    "depth_camera": "depth camera",
    "height_scan": "height scan",
}
_BLUE = 51, 110, 220
_MAX_ORDER = 1e6  # The order of what comes below all controls.
# Gives by label the times [s] and values of each error between two times.
History = Callable[[float, float], dict[str, tuple[Array, Array]]]


class Page:
    """The page of one scene. viser calls back on its own threads, so user actions are queued.

    The scene must hold a state already, since the camera is framed on it.
    """

    def __init__(self, server: Any, scene: Scene, name: str) -> None:
        self._server, self.scene, self.gui = server, scene, server.gui
        self.gui.configure_theme(
            control_layout="collapsible",
            show_logo=False,
            show_share_button=False,
            brand_color=_BLUE,
        )
        self.gui.set_panel_label(name)
        self.stage = Stage(server, scene)
        self._status, self._legend = self.gui.add_html(""), self.gui.add_html("")
        self._errors = self.gui.add_folder(
            "Error, against time [s]", order=_MAX_ORDER, visible=False
        )
        self._plots: dict[str, _Plot] = {}
        self.history: History | None = None  # Without it, each frame adds a point to the plots.
        self._follow = self.gui.add_checkbox("Follow robot", True, order=_MAX_ORDER + 1)
        self._colors = {shape.group: shape.color for shape in scene.scenery()}
        self._jobs: deque[Callable[[], object]] = deque()
        self._clicked: Callable[[Any], object] | None = None
        self._made = self._due = time.monotonic()
        self._opened, self._panel_due, self._state, self._t = math.inf, 0.0, "", 0.0
        self.stage.draw(scene.shapes(), scene.now / SECOND)

    @property
    def watched(self) -> bool:
        """Whether it is open in any browser."""
        return bool(self._server.get_clients())

    def awaits_viewer(self, timeout: float) -> bool:
        """Tell whether a run should still wait for its viewer, which it does for this long [s]."""
        clock = time.monotonic()
        if self.watched:
            self._opened = min(self._opened, clock)
        return clock < min(self._opened + _START_DELAY, self._made + timeout)

    def queued(self, job: Callable[[], object]) -> Callable[[Any], Any]:
        """Return a callback for viser that leaves a job to `process_events`."""

        async def queue(event: Any) -> None:  # Unlike plain ones, these keep their order.
            if event.client is not None:  # Not if we have set a value ourselves.
                self._jobs.append(job)

        return queue

    def pick(self, take: Callable[[Any], object]) -> None:
        """Pass on the point [m] of the floor that is clicked next."""
        api = self._server.scene

        def hit(event: Any) -> None:
            point = self.stage.on_floor(event.ray_origin, event.ray_direction)
            if point is not None and self._clicked:
                self._clicked = None
                api.remove_click_callback()
                take(point)

        if not self._clicked:
            self._clicked = api.on_click()(lambda event: self._jobs.append(lambda: hit(event)))

    def process_events(self) -> None:
        """Sleep until the next frame is due, and then do what the user has asked for."""
        clock = time.monotonic()
        self._due = max(self._due + FRAME, clock - FRAME)
        time.sleep(max(0.0, self._due - clock))
        while self._jobs:
            self._jobs.popleft()()

    def draw(self, state: str, end: float | None = None) -> None:
        """Show the scene, with a few words on the run and the time [s] at which it ends."""
        t, clock = self.scene.now / SECOND, time.monotonic()
        if t != self._t and not self.history:
            self._note_errors(t)
        if not self.watched:
            return
        self.stage.following = self._follow.value
        with self._server.atomic():
            self.stage.draw(shapes := self.scene.shapes(), t)
            if clock >= self._panel_due or state != self._state:
                self._panel_due, self._state = clock + _PANEL_PERIOD, state
                of = "" if end is None else f" of {round(end, 2):g}"
                self._status.content = _paragraph(f"<b>{t:.2f} s</b>{of} · {html.escape(state)}")
                self._write_legend(shapes)
                for label, curve in self.history(t - _WINDOW, t).items() if self.history else ():
                    self._plot(label).samples = deque(
                        zip(*(a.tolist() for a in curve), strict=True)
                    )
                for plot in self._plots.values():
                    plot.send()
        self._server.flush()

    def finish(self, message: str, folder: Path | str | None = None) -> None:
        """Replace the panel with a final message, which stays once the server has stopped."""
        if folder:
            message += f"\nTo play it back:\nrobot-dynamics view {shlex.quote(str(folder))}"
        self.gui.reset()
        self.gui.add_html(_paragraph(html.escape(message).replace("\n", "<br>")))
        self._server.flush()
        if self.watched:
            time.sleep(0.3)  # viser does not tell when it has sent them.

    def _note_errors(self, t: float) -> None:
        if not 0.0 < t - self._t < 0.2 * _WINDOW:
            for plot in self._plots.values():
                plot.samples.clear()
        self._t = t
        for label, value in self.scene.errors().items():
            self._plot(label).add(t, value)

    def _plot(self, label: str) -> _Plot:
        if label not in self._plots:
            with self._errors:
                self._plots[label] = _Plot(self.gui, label)
            self._errors.visible = True
        return self._plots[label]

    def _write_legend(self, shapes: Sequence[Shape]) -> None:
        self._colors |= {shape.group: shape.color for shape in shapes}
        entries = [
            _entry(text, self._colors[g]) for g, text in _LEGEND.items() if g in self._colors
        ]
        self._legend.content = _paragraph(
            " ".join([*entries, f"grid&nbsp;{self.stage.cell:g}&nbsp;m"])
        )


class _Plot:
    def __init__(self, gui: Any, label: str) -> None:
        self.samples: deque[tuple[float, float]] = deque()
        self._label = label
        self._sent: tuple[float, float] | None = None
        self._caption = gui.add_html("")
        line = {"stroke": f"rgb{_BLUE}", "width": 1.5, "points": {"show": False}}
        self._handle = gui.add_uplot(
            (np.zeros(1), np.zeros(1)),
            ({}, line),
            scales={"x": {"time": False}, "y": {"range": (0, None)}},
            axes=({"size": 24}, {"size": 52, "space": 20}),
            legend={"show": False},
            cursor={"show": False},
            height=95,
            padding=(8, 8, 0, 0),
        )

    def add(self, t: float, value: float) -> None:
        self.samples.append((t, value))
        while self.samples[0][0] < t - _WINDOW:
            self.samples.popleft()

    def send(self) -> None:
        if (last := self.samples[-1] if self.samples else None) != self._sent:
            self._sent = last
            text = f"{html.escape(self._label)}: <b>{f'{last[1]:.3g}' if last else 'none'}</b>"
            self._caption.content = _paragraph(text, below=0.0)
            times, values = np.array(self.samples or [(0.0, 0.0)]).T.copy()
            self._handle.data = times, values
            self._handle.visible = bool(values.any())  # Or its axis would run to 100.


def _paragraph(markup: str, below: float = 0.6) -> str:
    style = f"padding:0 .9em {below}em;font-size:.8em;overflow-wrap:anywhere"
    return f'<div style="{style}">{markup}</div>'


def _entry(text: str, color: Color) -> str:
    dot = f'<span style="color:rgb{rgb_bytes(color)}">●</span>'
    return f'<span style="white-space:nowrap;margin-right:.6em">{dot} {text}</span>'
