"""`view --gif`."""

from __future__ import annotations

import io
from pathlib import Path

from robot_dynamics.cli import display
from robot_dynamics.cli.new_files import require_new, write_new
from robot_dynamics.core.errors import InputError
from robot_dynamics.view.film.film import write_gif
from robot_dynamics.view.scene.playback import Playback


def film(folder: Path, file: Path, span: tuple[float, float] | None) -> None:
    require_new(file)
    playback, data = Playback(folder), io.BytesIO()
    start, end = span or (playback.start, playback.end)
    if span and not (start < end and start < playback.end and end > playback.start):
        raise InputError(
            f"--span goes from {start:g} to {end:g} s. Give a start and a later end, within the"
            f" run's {playback.start:g} to {playback.end:g} s."
        )
    for warning in playback.scene.warnings:
        display.say(f"warning: {warning}")
    with display.progress_bar() as progress:
        write_gif(playback, max(start, playback.start), min(end, playback.end), data, progress)
    write_new(file, data.getvalue())
    print(f"Wrote {file}, {len(data.getvalue()) / 1e6:.2f} MB.")
