"""`view`: play a saved run in the 3D page, or render it as a GIF."""

from __future__ import annotations

import io
import math
import time
from pathlib import Path

from robot_dynamics.cli import display, interrupts
from robot_dynamics.cli.new_files import require_new, write_new
from robot_dynamics.cli.page import MAX_FRAME_STEP, checked_options, opened_page
from robot_dynamics.core.errors import InputError
from robot_dynamics.view.film.film import write_gif
from robot_dynamics.view.page.page import FRAME, Page
from robot_dynamics.view.scene.playback import Playback

_SPEEDS = {"1×": 1.0, "0.1×": 0.1, "0.25×": 0.25, "0.5×": 0.5, "2×": 2.0, "5×": 5.0}


def main(
    folder: Path,
    gif: Path | None,
    span: tuple[float, float] | None,
    host: str | None,
    port: int | None,
) -> None:
    if gif:
        _film(folder, gif, span)
    elif span:
        raise InputError("--span is for --gif.")
    else:
        _play(folder, host, port)


def _film(folder: Path, file: Path, span: tuple[float, float] | None) -> None:
    require_new(file)
    playback, data = Playback(folder), io.BytesIO()
    start, end = span or (playback.start, playback.end)
    if span and not (start < end and start < playback.end and end > playback.start):
        raise InputError(
            f"--span goes from {start:g} to {end:g} s. Give a start and a later end, within the"
            f" run's {playback.start:g} to {playback.end:g} s."
        )
    display.warn(playback.scene.warnings)
    with display.progress_bar() as progress:
        write_gif(playback, max(start, playback.start), min(end, playback.end), data, progress)
    write_new(file, data.getvalue())
    print(f"Wrote {file}, {len(data.getvalue()) / 1e6:.2f} MB.")


def _play(folder: Path, host: str | None, port: int | None) -> None:
    options, playback = checked_options(host, port), Playback(folder)
    stop = interrupts.stop_event()
    with opened_page(playback.scene, playback.name, options, "Ctrl-C ends it.") as page:
        player = _Player(page, playback)
        while not stop.is_set():
            player.frame()
        page.finish("The playback was ended in the terminal.")


class _Player:
    def __init__(self, page: Page, playback: Playback) -> None:
        self._page, self._playback = page, playback
        page.history = playback.errors
        self._t, self._playing, self._last = playback.start, True, time.monotonic()
        self._button = page.gui.add_button("Pause")
        self._button.on_click(page.queued(self._toggle))
        end = max(playback.end, playback.start + 0.01)
        self._slider = page.gui.add_slider("Time [s]", self._t, end, 0.01, self._t, marks=())
        self._slider.on_update(page.queued(self._seek))
        self._speed = page.gui.add_dropdown("Speed", sorted(_SPEEDS), initial_value="1×")

    def frame(self) -> None:
        page, playback = self._page, self._playback
        page.process_events()
        elapsed, self._last = time.monotonic() - self._last, time.monotonic()
        if self._playing and not page.awaits_viewer(math.inf):
            step = min(elapsed, MAX_FRAME_STEP) * _SPEEDS[self._speed.value]
            self._t = min(self._t + step, playback.end)
            self._playing = self._t < playback.end
            if abs(self._slider.value - self._t) > 4 * FRAME or not self._playing:
                self._slider.value = round(self._t, 2)
        playback.seek(self._t)
        self._button.label = "Pause" if self._playing else "Play"
        page.draw("playing" if self._playing else "paused", playback.end)

    def _toggle(self) -> None:
        self._playing = not self._playing
        if self._playing and self._t >= self._playback.end:
            self._t = self._playback.start
        self._slider.value = round(self._t, 2)

    def _seek(self) -> None:
        self._t, self._playing = self._slider.value, False
