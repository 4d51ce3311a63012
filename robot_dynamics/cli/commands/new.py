"""`new`: copy a shipped scenario for the user to edit."""

from __future__ import annotations

import shlex
from pathlib import Path

from robot_dynamics.cli.new_files import write_new
from robot_dynamics.core.errors import InputError, choices, match_name
from robot_dynamics.core.files.shipped import shipped_scenarios
from robot_dynamics.core.files.yaml_file import read_yaml


def main(name: str, file: Path) -> None:
    """Copy a shipped scenario, and any file that it reads, without overwriting anything."""
    shipped = shipped_scenarios()
    if (name := match_name(name, shipped)) not in shipped:
        raise InputError(f"there is no shipped scenario '{name}'. {choices(name, shipped)}")
    text = shipped[name].read_text(encoding="utf-8")
    copies = {}
    data = read_yaml(shipped[name])[0]
    for path in filter(None, (data.get(block, {}).get("path") for block in ("model", "reference"))):
        beside = file.parent / Path(path).name
        copies[beside] = shipped[name].parent / path
        text = text.replace(path, beside.name)
    for target in (file, *copies):
        if target.exists():
            raise InputError(f"{target} exists. Choose another name or folder, or remove it.")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_new(file, text.encode())
        for target, source in copies.items():
            write_new(target, source.read_bytes())
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}.") from None
    written = " and ".join(map(str, (file, *copies)))
    command = "run" if data.get("plant", {}).get("type") == "external" else "sim"
    print(f"Wrote {written}. Run it: robot-dynamics {command} {shlex.quote(str(file))}")
