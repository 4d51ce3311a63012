"""The files that a scenario needs, packed for a sweep's worker or for a run's folder.

A robot's file is packed expanded, so its copy needs neither its includes nor its ROS packages.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from robot_dynamics.core import registry
from robot_dynamics.core.errors import InputError, Key
from robot_dynamics.core.files.companions import with_companions
from robot_dynamics.core.settings import plain
from robot_dynamics.models.model import Model
from robot_dynamics.multibody.reading.description import Description
from robot_dynamics.multibody.reading.mjcf.document import Document
from robot_dynamics.multibody.reading.robot_file import read_robot
from robot_dynamics.scenario.files.terrain_files import large_height_fields, map_files
from robot_dynamics.scenario.nested import map_values, names_file, names_python_file
from robot_dynamics.scenario.source import Source
from robot_dynamics.world.object_settings import mesh_file

MAX_BYTES = 200_000_000  # of one bundle
_SCHEME, _HEIGHTS = "bundle://", "heights.npy"
_FILE_KEYS = ("path", "xacro_args", "packages")

Bundle = dict[str, bytes]  # Files that belong in one folder, by their paths inside it.


class Packer:
    """Packs scenarios' files. It reads each once, so an edit during a sweep changes no later run.

    With `visuals` it also packs what only drawing needs.
    """

    def __init__(self, visuals: bool = False) -> None:
        self._visuals = visuals
        self.bundles: dict[str, Bundle] = {}  # By a digest of what is in them.
        self.origins: dict[str, Path] = {}  # By digest, the folder that Python files came from.
        self._addresses: dict[str, str] = {}
        self._meshes: dict[str, set[str]] = {}  # The digests that each robot's bundle refers to.

    def pack(self, source: Source) -> tuple[dict[str, Any], list[str]]:
        """Return a scenario's data with addresses in place of paths, and the bundles it needs."""
        data = plain(source.data)
        self._expand(data)
        self._expand_objects(data)
        team = data.get("robots")
        for name, changes in team.items() if isinstance(team, dict) else ():
            if changes and changes.keys() & {"model", "plant", "events"}:
                own = source.changed(changes)
                self._expand(own)
                self._expand_objects(own)
                team[name] |= {key: own[key] for key in ("model", "plant", "events") if key in own}
        data = map_values(self.with_heights_packed(data), self._address)
        needed = set(re.findall(f"{_SCHEME}(\\w+)/", repr(data))) & set(self.bundles)
        return data, sorted(needed.union(*(self._meshes.get(digest, ()) for digest in needed)))

    def with_heights_packed(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return a copy of a scenario's data, with an address in place of each large array."""
        data: dict[str, Any] = plain(given)
        for block, content in large_height_fields(data):
            del block["heights"]
            block["path"] = f"{_SCHEME}{self._add({_HEIGHTS: content})}/{_HEIGHTS}"
        return data

    def _expand(self, data: dict[str, Any]) -> None:
        """Pack each robot's file. The plant and each event inherit the keys before them."""
        kind = data["model"]["type"]
        if kind == "none" or not registry.lookup("model", kind, Model).example:
            return
        later = (data.get("plant") or {}, *sorted(data.get("events") or (), key=lambda e: e["at"]))
        given: dict[str, Any] = {}
        for block in (data["model"], *(holder.get("parameters") or {} for holder in later)):
            own = {key: block[key] for key in _FILE_KEYS if key in block}
            given |= own
            if own and given.get("path"):
                block.update(path=self._robot_file(given), xacro_args={}, packages={})

    def _expand_objects(self, data: dict[str, Any]) -> None:
        for holder in (data.get("world") or {}, data.get("plant") or {}):
            for block in filter(None, (holder.get("objects") or {}).values()):
                if block.get("path"):
                    given = {key: block[key] for key in _FILE_KEYS if key in block}
                    block.update(path=self._robot_file(given), xacro_args={}, packages={})
                elif block.get("mesh"):  # It may be in a ROS package.
                    block["mesh"] = str(mesh_file(block["mesh"]))

    def _robot_file(self, given: Mapping[str, Any]) -> str:
        if (name := repr(given)) not in self._addresses:
            robot = read_robot(given["path"], given.get("xacro_args"), given.get("packages"))
            texts, assets = self._mjcf(robot.path) if robot.format == "MJCF" else self._urdf(robot)
            digest = self._add({file: text.encode() for file, text in texts.items()})
            self._meshes[digest] = {path.split("/")[1] for path in assets.values()}
            self._addresses[name] = f"{_SCHEME}{digest}/{next(iter(texts))}"
        return self._addresses[name]

    def _urdf(self, robot: Description) -> tuple[dict[str, str], dict[Path, str]]:
        """Return the text to pack by its file's name, and the new path of each mesh."""
        text, links = robot.text, robot.links.values()
        meshes = {s.file: self._asset(s.file) for k in links for s in k.collisions if s.file}
        for mesh in (s.file for k in links for s in k.visuals if s.file and self._visuals):
            with contextlib.suppress(InputError):  # It could not be drawn either.
                meshes[mesh] = self._asset(mesh)
        for mesh, path in meshes.items():
            text = text.replace(f'"{mesh.as_uri()}"', f'"{quote(path)}"')
        return {f"{robot.path.name.partition('.')[0]}.urdf": text}, meshes

    def _mjcf(self, file: Path) -> tuple[dict[str, str], dict[Path, str]]:
        """As `_urdf`. All meshes are packed, since one that is only drawn may give an inertia."""
        document = Document(file)
        assets = {asset: self._asset(asset) for asset in document.assets}
        document.move_assets(assets)
        return document.texts(), assets

    def _asset(self, file: Path) -> str:
        """Pack a file, and return its path from the folder of another bundle."""
        return f"../{self._file(file).removeprefix(_SCHEME)}"

    def _address(self, key: Key, value: Any) -> Any:
        """Return a value, with an address in place of the path of a file."""
        if names_python_file(key, value):
            file, _, name = value.rpartition(":")
            return f"{self._file(Path(file))}:{name}"
        is_path = names_file(key) and isinstance(value, str)
        if is_path and key[-3:-1] in (("world", "map"), ("plant", "map")):
            if value not in self._addresses:
                digest = self._add(map_files(Path(value)))
                self._addresses[value] = f"{_SCHEME}{digest}/{Path(value).name}"
            return self._addresses[value]
        if is_path and (value in self._addresses or os.path.isfile(value)):
            return self._file(Path(value))
        return value

    def _file(self, path: Path) -> str:
        if str(path) not in self._addresses:
            main = path.resolve() if path.suffix == ".py" else path
            try:
                files = with_companions(main, self._visuals)
                if (size := sum(file.stat().st_size for file in files)) > MAX_BYTES:
                    raise InputError(
                        f"{path} comes to {size / 1e6:,.0f} MB, above the limit of"
                        f" {MAX_BYTES / 1e6:g} MB that can be copied. Make it smaller."
                    )
                bundle = {f.relative_to(main.parent).as_posix(): f.read_bytes() for f in files}
            except OSError as error:
                raise InputError(f"cannot read {error.filename}: {error.strerror}.") from None
            digest = self._add(bundle)
            self._addresses[str(path)] = f"{_SCHEME}{digest}/{main.name}"
            if main.suffix == ".py":
                self.origins[digest] = main.parent
        return self._addresses[str(path)]

    def _add(self, bundle: Bundle) -> str:
        sums = sorted((name, hashlib.sha256(data).hexdigest()) for name, data in bundle.items())
        digest = hashlib.sha256(repr(sums).encode()).hexdigest()[:24]
        self.bundles[digest] = bundle
        return digest


def unpack(digest: str, bundle: Bundle, home: Path) -> None:
    """Write a bundle's folder, all at once, since other workers may be doing the same."""
    if (home / digest).is_dir():
        return
    home.mkdir(parents=True, exist_ok=True)
    draft = home / f".{uuid.uuid4().hex}"
    draft.mkdir()
    for name, data in bundle.items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).write_bytes(data)
    try:
        draft.rename(home / digest)
    except OSError:
        shutil.rmtree(draft)


def with_local_paths(data: dict[str, Any], home: Path) -> dict[str, Any]:
    """Return packed data with the paths that its files have under `home`."""

    def local(_: Key, value: Any) -> Any:
        packed = isinstance(value, str) and value.startswith(_SCHEME)
        return str(home / value.removeprefix(_SCHEME)) if packed else value

    return map_values(data, local)
