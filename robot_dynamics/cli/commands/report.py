"""`report`: write the HTML report of one run or of two, or save the plots of those or a sweep."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from robot_dynamics.cli import plot_files
from robot_dynamics.cli.new_files import require_new, write_new
from robot_dynamics.core.errors import InputError
from robot_dynamics.recording.folder import BAG, REPORT
from robot_dynamics.results.log import Log
from robot_dynamics.results.plots.catalog import Catalog
from robot_dynamics.results.plots.figures import draw_logs
from robot_dynamics.results.storage import ARRAYS, RESULT, SWEEP
from robot_dynamics.scenario.source import SAVED
from robot_dynamics.view.report.differences import differences
from robot_dynamics.view.report.report import report


def main(
    folders: Sequence[Path],
    out: Path | None,
    save_plots: str | None = None,
    names: Sequence[str] = (),
) -> None:
    """Without `out`, the HTML file takes the first name that is free."""
    if len(folders) > 2:
        raise InputError(f"got {len(folders)} folders. Give one run, or two to compare.")
    for folder in folders:
        if not os.path.isdir(folder):
            raise InputError(f"{folder} is no folder. Give the folder of a run.")
    sweeps = [folder for folder in folders if os.path.isfile(folder / SWEEP)]
    if sweeps and len(folders) > 1:
        raise InputError(f"{sweeps[0]} holds a sweep. Only two runs can be compared.")
    if save_plots or names or plot_files.format_of(out):
        default = folders[0] / plot_files.PLOTS if len(folders) == 1 else Path("comparison")
        with _whole_runs(folders):
            catalog = _catalog(folders, bool(sweeps))
        for path in plot_files.save(catalog, names, save_plots, out or default):
            print(f"plot: {path}")
    elif sweeps:
        raise InputError(
            f"{sweeps[0]} holds a sweep, which writes its own {REPORT}. To save its plots, add"
            " --save-plots svg or --save-plots pdf."
        )
    else:
        _write_page(folders, out)


def _write_page(folders: Sequence[Path], out: Path | None) -> None:
    if out:
        require_new(out)
    logs = [_log(folder) for folder in folders]
    changes = list(differences(folders)) if len(folders) > 1 else []
    with _whole_runs(folders):
        page = report(logs, [str(folder) for folder in folders], changes)
    out = out or _free_name(folders[0] / REPORT if len(folders) == 1 else Path("comparison.html"))
    write_new(out, page)
    print(f"report: {out}")


def _catalog(folders: Sequence[Path], sweep: bool) -> Catalog:
    if sweep:
        from robot_dynamics.analysis.sweep.plots import saved_plots

        return Catalog({"": saved_plots(folders[0])})
    for folder in folders:
        if os.path.isfile(folder / REPORT) and not os.path.lexists(folder / ARRAYS):
            raise InputError(
                f"{folder} holds no {ARRAYS} to plot. If identify or replay wrote it, repeat that"
                " command with --save-plots."
            )
    return draw_logs([_log(folder) for folder in folders])


@contextlib.contextmanager
def _whole_runs(folders: Sequence[Path]) -> Iterator[None]:
    """Blame the folders for an error in drawing, as when their files come from different runs."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, ValueError) as error:
        raise InputError(
            f"in {' or '.join(map(str, folders))}, {ARRAYS} and {RESULT} are not those of one whole"
            f" run ({type(error).__name__}: {error}). Run the scenario again."
        ) from None


def _log(folder: Path) -> Log:
    """A run that was killed has saved no result, but its bag holds what happened until then."""
    if (folder / RESULT).exists() or not ((folder / BAG).is_dir() and (folder / SAVED).is_file()):
        return Log.load(folder)
    from robot_dynamics.recording.recovery import recovered_log
    from robot_dynamics.scenario.build import build
    from robot_dynamics.scenario.files.trust import load_found

    source = load_found(folder, "view {}")
    source.name = folder.resolve().name
    return recovered_log(folder, build(source))


def _free_name(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}-{i}") for i in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not os.path.lexists(name))
