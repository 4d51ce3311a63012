"""The start of an HTML page that needs no network, and its pictures."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np

from robot_dynamics.results.markup import element

_DPI = 120
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 1100px;
  margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { font-size: 1.7em; margin: .6em 0 .2em }
h2 { font-size: 1.25em; margin: 1.6em 0 .4em; padding-bottom: .2em; border-bottom: 2px solid #ddd }
p { margin: .4em 0 } img { width: 100% } summary { cursor: pointer; color: #30638e }
table { border-collapse: collapse; margin: .6em 0; font-variant-numeric: tabular-nums }
td, th { text-align: left; vertical-align: top; padding: .25em 1.4em .25em 0;
  border-bottom: 1px solid #e4e4e4; overflow-wrap: break-word }
th { font-size: .85em; color: #666 } .aside { color: #666 } .figure { white-space: nowrap }
.passed { color: #1a7f37 } .failed { color: #c62828 } .interrupted { color: #9a6700 }
.A { color: #30638e } .B { color: #c96a0a }
.warning { background: #fff8e5; border-left: 3px solid #e09f3e; padding: .3em .7em }
"""


def head(title: str) -> str:
    """Return the start of a page."""
    start = '<!doctype html><html lang="en"><meta charset="utf-8">'
    start += '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
    return f"{start}<title>{escape(title)}</title><style>{_STYLE}</style>"


def plot_names(names: Sequence[str]) -> str:
    """Return the line under a picture that tells by which names its plots are saved."""
    return element("p", f"Names of these plots: {', '.join(names)}", style="aside")


def picture(figure: Any, caption: str = "Plots") -> str:
    """Return the element that holds a Matplotlib figure."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    from robot_dynamics.results.plots.plot import ignoring_missing_glyphs

    figure.set_dpi(_DPI)
    canvas: Any = FigureCanvasAgg(figure)
    with ignoring_missing_glyphs():
        canvas.draw()
    # A palette takes a third of the bytes.
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    image = image.quantize(method=Image.Quantize.FASTOCTREE)
    palette = np.reshape(image.getpalette() or [], (-1, 3))
    palette[palette.min(axis=1) > 250] = 255  # The paper was averaged with near whites.
    image.putpalette(palette.ravel().tolist())
    file = io.BytesIO()
    image.save(file, "png")
    data = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{escape(caption)}" src="data:image/png;base64,{data}">'
