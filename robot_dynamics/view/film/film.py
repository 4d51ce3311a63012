"""A run as pictures, and as an animated GIF."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageDraw

from robot_dynamics.recording.readers.series import Progress, silent
from robot_dynamics.view.film.camera import Camera
from robot_dynamics.view.scene.playback import Playback

SIZE = 560, 315  # [pixels]
MAX_FRAMES = 400
_STEP = 0.05  # [s] for which a frame shows
_COLORS = 64
_MAX_STRAY = 3.2  # A robot that strays by more than this many radii of its focus is followed.


def pictures(
    playback: Playback, times: Sequence[float], size: tuple[int, int] = SIZE
) -> Iterator[Image.Image]:
    """Yield the scene at these times [s]. The camera stands still unless the robot goes far."""
    scene, foci = playback.scene, []
    for t in times:
        playback.seek(t)
        foci.append(scene.focus())
    path, radius = np.array([center for center, _ in foci]), max(radius for _, radius in foci)
    middle = 0.5 * (path.min(axis=0) + path.max(axis=0))
    stray = float(np.linalg.norm(path - middle, axis=1).max())
    model = scene.robot.model
    if stray < _MAX_STRAY * radius and not (model.multibody and model.free_body and stray > radius):
        path, radius = np.tile(middle, (len(path), 1)), max(radius, 0.75 * stray + 0.7 * radius)
    else:  # It follows the mean over a second, so that it does not shake with the robot.
        reach = np.abs(np.subtract.outer(times, times)) < 0.5
        path = 0.5 * (path + reach @ path / reach.sum(axis=1, keepdims=True))
    camera, scenery = Camera(size, *scene.robot.family.viewpoint), scene.scenery()
    for t, center in zip(times, path, strict=True):
        playback.seek(t)
        yield camera.picture([*scenery, *scene.shapes()], center, radius, scene.floor)


def write_gif(
    playback: Playback, start: float, end: float, file: BinaryIO, progress: Progress = silent
) -> None:
    """Write the run between two times [s]. A long one is sped up to MAX_FRAMES frames."""
    pace = max(1, math.ceil((end - start) / _STEP / MAX_FRAMES - 1e-9))
    times = np.arange(start, max(end - 1e-9, start + 1e-9), pace * _STEP).tolist()
    frames = []
    for t, picture in zip(times, pictures(playback, times), strict=True):
        label = f"{t:.1f} s{f'   {pace}x' * (pace > 1)}"
        ImageDraw.Draw(picture).text((8, picture.height - 18), label, fill=(110, 115, 125))
        frames.append(picture)
        progress("drawing", len(frames) / len(times))
    # One palette for all frames keeps them from flickering, and lets each store only its changes.
    samples = np.vstack([np.asarray(frame) for frame in frames[:: 1 + len(frames) // 8]])
    palette = Image.fromarray(samples).quantize(_COLORS, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(
        file,
        "GIF",
        save_all=True,
        append_images=rest,
        duration=1000 * _STEP,
        loop=0,
        optimize=False,
    )
