"""The names of a report's plots, by which a user picks one and which name its file."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping

from robot_dynamics.core.errors import InputError, choices, match_name
from robot_dynamics.results.plots.panels import Panels
from robot_dynamics.results.plots.plot import Plot

_MAX_BYTES = 200  # of a name, so that a file can have it


class Catalog:
    """Names each page that has a heading, and each panel. A repeated name gets _2, _3 and so on."""

    def __init__(self, pages: Mapping[str, Panels]) -> None:
        self.pages = pages
        self.sections: dict[str, str] = {}  # By heading, the page's name.
        self.panels: dict[str, list[str]] = {}  # By heading, the names of the page's panels.
        self._places: dict[str, tuple[Panels, int | None]] = {}
        for heading, page in pages.items():
            if heading:
                self.sections[heading] = self._add(heading, page, None)
            self.panels[heading] = [self._add(text, page, i) for i, text in enumerate(page.names)]

    @property
    def names(self) -> list[str]:
        """All names, in the report's order."""
        return list(self._places)

    @property
    def single_plots(self) -> list[str]:
        """The names of the panels."""
        return [name for names in self.panels.values() for name in names]

    def find(self, given: str) -> str:
        """Return a name's own spelling, or raise an InputError that lists the choices."""
        if not isinstance(given, str):
            kind = type(given).__name__
            fix = "Give one name, and any other log as compare=LOG."
            raise InputError(f"got a {kind} for a plot's name. {fix}")
        if not self._places:
            raise InputError(f"there is no plot '{given}', as too little was recorded to plot.")
        if (name := match_name(given, self._places)) not in self._places:
            raise InputError(f"there is no plot '{given}'. {choices(given, self._places)}")
        return name

    def figure(self, name: str) -> Plot:
        """Return a page or a panel. It is valid until the next one of that page is asked for."""
        page, index = self._places[self.find(name)]
        return page.finish() if index is None else page.single(index)

    def _add(self, text: str, page: Panels, index: int | None) -> str:
        stem = re.sub(r"[\W_]+", "_", text.lower()).encode()[:_MAX_BYTES].decode(errors="ignore")
        stem = stem.strip("_") or "plot"
        numbered = itertools.chain([stem], (f"{stem}_{i}" for i in itertools.count(2)))
        name = next(name for name in numbered if name not in self._places)
        self._places[name] = page, index
        return name
