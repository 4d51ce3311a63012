"""The commands and their options. Each imports what it needs when it runs, so --help is instant."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from robot_dynamics import __version__
from robot_dynamics.errors import RobotDynamicsError

INTERRUPTED_STATUS = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="robot-dynamics")
def commands() -> None:
    """Simulate and control robots, offline or as ROS 2 nodes.

    SCENARIO is a name from `list`, or the path of a YAML file. The exit status is 0 if the run
    passed, 1 if an expectation failed or the run broke down, and 2 for bad input.
    """


def _scenario_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option(
            "--json", "as_json", is_flag=True, help="Print only the verdict and metrics, as JSON."
        ),
        click.option(
            "--out",
            metavar="DIR",
            help="Folder for the log and report; default: a new one in runs/.",
        ),
        click.option(
            "--set",
            "assignments",
            metavar="KEY=VALUE",
            multiple=True,
            help="Override a scenario key, as in --set sensors.odom.rate=50.",
        ),
        click.argument("scenario"),
    ):
        command = option(command)
    return command


@commands.command()
@_scenario_options
def sim(**options: Any) -> int:
    """Run a scenario offline, as fast as it goes."""
    from robot_dynamics.cli import running

    return running.offline(**options)


@commands.command()
@_scenario_options
@click.option("--lockstep", is_flag=True, help="Repeat the offline run exactly, not in real time.")
@click.option("--isolated", is_flag=True, help="Use a free ROS domain instead of the usual one.")
def run(**options: Any) -> int:
    """Run a scenario as ROS 2 nodes, one process each."""
    from robot_dynamics.cli import running

    return running.on_ros(**options)


@commands.command("list")
def list_() -> None:
    """Show the models and the shipped scenarios."""
    from robot_dynamics.cli import catalogue

    catalogue.show()


@commands.command()
@click.argument("name")
@click.argument("file", type=click.Path(path_type=Path))
def new(name: str, file: Path) -> None:
    """Copy the shipped scenario NAME to FILE, to edit."""
    from robot_dynamics.cli import catalogue

    catalogue.copy(name, file)


@commands.command()
@click.argument("file")
@click.option("--floating", is_flag=True, help="Let the root link move.")
@click.option("--arg", "arguments", metavar="NAME=VALUE", multiple=True, help="A xacro argument.")
@click.option(
    "--package", "packages", metavar="NAME=DIR", multiple=True, help="A package's folder."
)
def inspect(
    file: str, floating: bool, arguments: tuple[str, ...], packages: tuple[str, ...]
) -> None:
    """Show the tree, masses and limits of a URDF or xacro FILE, and what is doubtful in it."""
    from robot_dynamics.cli import inspection

    inspection.show(file, floating, arguments, packages)


@commands.command("compile")
@click.argument("scenarios", metavar="[SCENARIO]...", nargs=-1)
def compile_(scenarios: tuple[str, ...]) -> None:
    """Compile ahead of time what these scenarios need; default: all shipped ones."""
    from robot_dynamics.cli import running

    running.compile_scenarios(scenarios)


def main() -> int:
    """Run the command line, and return its exit status."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="replace"
        )  # Units and signs must not crash an ASCII terminal.
    try:
        return int(commands.main(prog_name="robot-dynamics", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return INTERRUPTED_STATUS
    except RobotDynamicsError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
