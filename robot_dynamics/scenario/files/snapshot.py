"""A scenario with copies of its files, which is what a run's folder keeps of it."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

from robot_dynamics.core import registry
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.shipped import config_directory
from robot_dynamics.core.files.whole import drafting, write_whole
from robot_dynamics.core.files.yaml_file import dump_yaml
from robot_dynamics.core.settings import plain
from robot_dynamics.models.model import Model
from robot_dynamics.scenario.code_copies import ORIGIN
from robot_dynamics.scenario.files.job_bundle import Packer, unpack, with_local_paths
from robot_dynamics.scenario.python_values import require_savable
from robot_dynamics.scenario.source import SAVED, Source

FILES = "scenario_files"
AS_GIVEN = SAVED  # In FILES, the scenario that names the originals.


class Snapshot:
    """A scenario and its files, read at once, so that an edit during the run is not saved."""

    def __init__(self, source: Source) -> None:
        require_savable(source.data)
        self._given, self._packer, self._problem = source.data, Packer(visuals=True), ""
        try:
            named = Source(source.name, _with_files_named(source.data), source.file, {}, [])
            self._packed = self._packer.pack(named)[0]
        except InputError as error:
            self._problem = str(error)

    def save(self, directory: Path) -> Path:
        """Write scenario.yaml and the copies, and return the scenario that names the originals.

        If the copies cannot be made, the run is still worth making: scenario.yaml then names the
        originals, and a warning is printed.
        """
        if self._packer.bundles and not self._problem:
            try:
                self._save_copies(directory / FILES)
            except OSError as error:
                self._problem = f"{error.strerror}."
            else:
                write_whole(
                    directory / SAVED, dump_yaml(with_local_paths(self._packed, Path(FILES)))
                )
                return directory / FILES / AS_GIVEN
        if self._problem:
            loss = f"{directory} has no copy of the scenario's files"
            print(f"warning: {loss}: {self._problem}", file=sys.stderr)
        write_whole(directory / SAVED, dump_yaml(self._given))
        return directory / SAVED

    def _save_copies(self, folder: Path) -> None:
        with drafting(folder) as draft:
            for digest, bundle in self._packer.bundles.items():
                origin = self._packer.origins.get(digest)
                unpack(digest, bundle | ({ORIGIN: os.fsencode(origin)} if origin else {}), draft)
            given = with_local_paths(self._packer.with_heights_packed(self._given), Path())
            (draft / AS_GIVEN).write_text(dump_yaml(given), encoding="utf-8")


def _with_files_named(given: dict[str, Any]) -> dict[str, Any]:
    """Name the files that a scenario only implies: a shipped robot's, and a module's."""
    data: dict[str, Any] = plain(given)
    team = data.get("robots")
    for blocks in (data, *(team.values() if isinstance(team, dict) else ())):
        for key in ("model", "estimator", "controller", "reference") if blocks else ():
            for block in blocks[key] if isinstance(blocks.get(key), list) else [blocks.get(key)]:
                if block and block.get("type"):
                    _name_file(key, block)
        own = blocks or {}
        for parts in (own.get("sensors"), (own.get("model") or {}).get("actuators")):
            for block in (parts or {}).values():
                if block and block.get("type"):
                    _name_file("component", block)
    return data


def _name_file(key: str, block: dict[str, Any]) -> None:
    unnamed = key == "model" and block["type"] != "none" and not block.get("path")
    if unnamed and (example := registry.lookup("model", block["type"], Model).example):
        block["path"] = str(config_directory() / "robots" / example)
    # A module inside a package cannot be loaded from a copy of its file.
    module, _, name = block["type"].rpartition(":")
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    if file.name == f"{module}.py":
        block["type"] = f"{file}:{name}"
