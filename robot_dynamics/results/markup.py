"""HTML elements and tables. Every text that goes in is escaped."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from html import escape


class Markup(str):
    """HTML that is safe as it is."""


def element(tag: str, *contents: str, style: str = "") -> Markup:
    """Return an element of this CSS class. Contents that are not Markup stay text."""
    inner = "".join(text if isinstance(text, Markup) else escape(text) for text in contents)
    opening = f'{tag} class="{escape(style)}"' if style else tag
    return Markup(f"<{opening}>{inner}</{tag}>")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Markup:
    """Return a table."""
    top = element("tr", *(element("th", heading) for heading in headings))
    return element("table", top, *(element("tr", *(element("td", c) for c in r)) for r in rows))


def printable(text: str) -> str:
    """Replace control characters and lone surrogates, which break a terminal, UTF-8 and XML."""
    return re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)
