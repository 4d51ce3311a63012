"""The Matplotlib figures that users get. They belong to no pyplot window and need no backend."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from robot_dynamics.core.errors import InputError, choices, match_name

# Matplotlib's defaults write Type 3 fonts, which publishers refuse, and an SVG's text as outlines.
# Its SVG ids are random without a salt.
_FOR_PAPERS: Any = {
    "pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "plot"
}  # fmt: skip
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Plot(Figure):
    """A Matplotlib figure that displays itself in a notebook, and saves its text as text."""

    def savefig(self, fname: Any, **options: Any) -> None:
        """Save the figure as Matplotlib does, with TrueType fonts in a PDF and text in an SVG."""
        with matplotlib.rc_context(_FOR_PAPERS):
            super().savefig(fname, **options)

    def show(self, warn: bool = True) -> None:
        """Open the figure in a window, as `pyplot.show` does."""
        _show([self])

    def as_bytes(self, file_format: str) -> bytes:
        """Return the figure as a file of this format. The same plot gives the same bytes."""
        file = io.BytesIO()
        with ignoring_missing_glyphs():
            self.savefig(file, format=file_format, metadata=_NO_DATE.get(file_format))
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.as_bytes("png")


class Plots(list[Plot]):
    """A list of figures that can also be indexed by name, as in `figures["motion"]`."""

    def __init__(self, named: Mapping[str, Plot]) -> None:
        super().__init__(named.values())
        self._named = dict(named)
        self.keys, self.values, self.items = self._named.keys, self._named.values, self._named.items

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if (name := match_name(key, self._named)) not in self._named:
            raise InputError(
                f"there is no section '{key}'. {choices(key, self._named)}"
                " For a single plot, call log.plot(NAME)."
            )
        return self._named[name]

    def __contains__(self, item: object) -> bool:
        return item in self._named if isinstance(item, str) else super().__contains__(item)

    def __repr__(self) -> str:
        return f"<{len(self)} figures: {', '.join(self._named) or 'the log is too short to plot'}>"

    def show(self) -> None:
        """Open each figure in a window, as `pyplot.show` does."""
        _show(self)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display(*self) if self else print(self)


@contextlib.contextmanager
def ignoring_missing_glyphs() -> Iterator[None]:
    """Silence the warning for each letter that the font lacks. Such a letter is drawn as a box."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _show(figures: Sequence[Plot]) -> None:
    """Lend the figures to pyplot. Outside its interactive mode, wait for their windows to close."""
    from matplotlib import pyplot

    for figure in figures:
        pyplot.close(figure)  # It may be open already.
        existing: Any = lambda figure=figure, **_: figure  # noqa: E731
        pyplot.figure(FigureClass=existing)
    pyplot.show()
    for figure in () if pyplot.isinteractive() else figures:
        pyplot.close(figure)
