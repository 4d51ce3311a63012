"""Saving a report's plots as SVG or PDF files, and never over other files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from robot_dynamics.analysis.findings import Findings
from robot_dynamics.cli import display
from robot_dynamics.cli.new_files import require_new, write_new
from robot_dynamics.core.errors import InputError, choices

if TYPE_CHECKING:
    from robot_dynamics.results.plots.catalog import Catalog

PLOTS = "plots"  # The folder for them, inside that of the results.
_FORMATS = ("svg", "pdf")
_OTHER_FILES = (".html", ".png", ".jpg", ".jpeg", ".eps")  # Nobody means these as a folder.


def format_of(path: Path | None) -> str | None:
    """Return the format that a file's name asks for, if it is one of ours."""
    suffix = path.suffix[1:].lower() if path else ""
    return suffix if suffix in _FORMATS else None


def save(catalog: Catalog, given: Sequence[str], file_format: str | None, out: Path) -> list[Path]:
    """Save the plots of these names, or else each single plot. `out` is a folder, or one file.

    Nothing is written if one of the files exists with other contents.
    """
    names = list(dict.fromkeys(map(catalog.find, given))) or catalog.single_plots
    if not names:
        raise InputError("there are no plots, as too little was recorded.")
    if own := format_of(out):
        if file_format not in (None, own):
            raise InputError(f"--save-plots is {file_format}, but --out is {out}. Choose one.")
        if len(given) != 1:
            raise InputError(f"{out} takes one plot. Give one --plot. {choices('', catalog.names)}")
        files = {out: catalog.figure(names[0]).as_bytes(own)}
    elif out.suffix.lower() in _OTHER_FILES:
        raise InputError(f"--out is {out}. For plots, give a folder, or a .svg or .pdf file.")
    else:
        own = file_format or _FORMATS[0]
        files = {out / f"{name}.{own}": catalog.figure(name).as_bytes(own) for name in names}
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot make {out}: {error.strerror}. Choose another --out."
            ) from None
    new = [path for path, data in files.items() if not _holds(path, data)]
    for path in new:
        require_new(path)
    for path in new:
        write_new(path, files[path])
    return list(files)


def save_findings_plots(
    findings: Findings, folder: Path, file_format: str | None, as_json: bool
) -> None:
    """Save each plot of an analysis beside its report, if a format was asked for."""
    if not file_format:
        return
    from robot_dynamics.results.plots.catalog import Catalog

    if not (findings.page and findings.page.names):
        display.warn(["this report has no plots to save"])
        return
    paths = save(Catalog({"": findings.page}), (), file_format, folder / PLOTS)
    (display.say if as_json else print)(f"plots: {len(paths)} in {folder / PLOTS}")


def _holds(path: Path, data: bytes) -> bool:
    """Tell whether a file already has just these contents."""
    readable = os.path.isfile(path) and os.access(path, os.R_OK)
    return readable and path.stat().st_size == len(data) and path.read_bytes() == data
