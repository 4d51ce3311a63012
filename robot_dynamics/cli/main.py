"""The commands and their options. Each imports what it needs when it runs, so --help is instant."""

from __future__ import annotations

import functools
import gc
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from robot_dynamics import __version__
from robot_dynamics.cli.streams import outlasting
from robot_dynamics.core.errors import RobotDynamicsError

INTERRUPTED_STATUS = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="robot-dynamics")
def commands() -> None:
    """Simulate and control robots, offline or as ROS 2 nodes.

    SCENARIO is a name from `list`, or the path of a YAML file. The exit status is 0 if the run
    passed or completed, 1 if it failed, and 2 for bad input.
    """


def _options(*options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that gives a command all of these."""
    return lambda command: functools.reduce(lambda made, add: add(made), options[::-1], command)


_SET = click.option(
    "--set",
    "assignments",
    metavar="KEY=VALUE",
    multiple=True,
    help="Override a scenario key, as in --set sensors.odom.rate=50.",
)
_JSON = click.option("--json", "as_json", is_flag=True, help="Print only the result, as JSON.")
_address_options = _options(
    click.option("--host", help="The page's address; default: 127.0.0.1, this machine only."),
    click.option("--port", type=int, help="Its port; default: 8080, or the next free one."),
)
_scenario_options = _options(
    click.argument("scenario"),
    _SET,
    click.option(
        "--out",
        metavar="DIR",
        help="Folder for the log, the report and a bag; default: a new one in runs/, with no bag.",
    ),
    click.option("--csv", is_flag=True, help="Also write the log and each topic as CSV."),
    _JSON,
    click.option("--view", is_flag=True, help="Watch and drive it in a 3D page, in real time."),
    _address_options,
    click.option(
        "--wait",
        metavar="SECONDS",
        type=float,
        help="Start after this long if the page is not open; default: never, or 10 in a script.",
    ),
)
_recording_options = _options(
    click.option(
        "--score",
        metavar="FROM TO",
        type=(float, float),
        help="Seconds between which the EKF is held against any ground truth.",
    ),
    click.option(
        "--map",
        "mapping",
        metavar="KEY=VALUE|FILE",
        multiple=True,
        help="Where a quantity is, as in 'imu.linear_acceleration=acc_* [g]' or imu=/imu/data.",
    ),
    _SET,
    click.option("--out", metavar="DIR", help="Folder for the results; default: new, in runs/."),
    _JSON,
)


def _with_page(
    view: bool, host: str | None, port: int | None, wait: float | None, **others: Any
) -> dict[str, Any]:
    """Gather the page's options into one."""
    if view:
        from robot_dynamics.cli.viewing import page_options

        return others | {"view": page_options(host, port, wait)}
    if (host, port, wait) != (None, None, None):
        raise click.UsageError("--host, --port and --wait are for --view.")
    return others | {"view": None}


@commands.command()
@_scenario_options
def sim(**options: Any) -> int:
    """Run a scenario offline, as fast as it goes."""
    from robot_dynamics.cli import simulating

    return simulating.sim(**_with_page(**options))


@commands.command()
@_scenario_options
@click.option("--lockstep", is_flag=True, help="Repeat the offline run exactly, not in real time.")
@click.option("--isolated", is_flag=True, help="Use a free ROS domain instead of the usual one.")
@click.option("--namespace", default="", help="Put all nodes, topics and frames in this one.")
@click.option(
    "--nodes",
    metavar="NAME,…",
    default="",
    help="Start only these. The others are started elsewhere, as on a second host.",
)
def run(**options: Any) -> int:
    """Run a scenario as ROS 2 nodes, one process each."""
    from robot_dynamics.cli import launching

    return launching.run(**_with_page(**options))


@commands.command()
@click.argument("paths", metavar="[MODEL] RECORDING...", nargs=-1, required=True)
@click.option(
    "--fit", metavar="NAME,…", multiple=True, help="Parameters of a model that is no URDF."
)
@click.option("--noise", is_flag=True, help="Fit the EKF's process and sensor noise instead.")
@click.option(
    "--validate", metavar="RECORDING", multiple=True, help="Default: a part that is held out."
)
@_recording_options
def identify(**options: Any) -> None:
    """Fit a model's parameters to recordings.

    MODEL is a URDF, a scenario, or a model's name; default: the scenario beside the recording. A
    RECORDING is a run's folder, a rosbag2, a ROS 1 bag or a CSV file.
    """
    from robot_dynamics.cli import analysing

    analysing.identify(**options)


@commands.command()
@click.argument("paths", metavar="[MODEL] RECORDING", nargs=-1, required=True)
@click.option(
    "--ekf", is_flag=True, help="Feed the sensors to the EKF, not the inputs to the model."
)
@click.option(
    "--horizon",
    "horizons",
    metavar="SECONDS",
    type=click.FloatRange(0, 1e4, min_open=True),
    multiple=True,
    help="How far ahead to predict; may be repeated.",
)
@_recording_options
def replay(**options: Any) -> None:
    """Show how well a model predicts a recording, or how well the EKF filters it.

    MODEL and RECORDING are as for identify.
    """
    from robot_dynamics.cli import analysing

    analysing.replay(**options)


@commands.command()
@click.argument("scenario")
@click.option(
    "--vary",
    metavar="KEY=VALUES",
    multiple=True,
    help="A list 1,2,5; five even steps 0..8:5; or to draw from, 0..8 or 4+-0.5. May be repeated.",
)
@click.option("--samples", metavar="N", type=click.IntRange(1), help="How many to draw.")
@click.option("--seeds", metavar="N", type=click.IntRange(1), help="Repeat each run with N seeds.")
@click.option("--find", metavar="KEY=LOW..HIGH", help="Bisect for the largest value that passes.")
@click.option("--tolerance", type=float, help="Of --find; default: 1/64 of its range.")
@_SET
@click.option(
    "--workers",
    metavar="N",
    type=click.IntRange(0, 256),
    help="Local processes; default: one a core. 0 runs in series, without Dask.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Use this Dask scheduler's workers instead.")
@click.option("--out", metavar="DIR", help="Folder to fill or resume; default: new, in runs/.")
@_JSON
def sweep(**options: Any) -> int:
    """Run a scenario over a grid, random samples or seeds of any of its keys.

    A key under `model` changes the robot and what its controller believes. The same key under
    `plant.parameters` changes only the robot. Runs that fail are rows of the table, and leave the
    exit status at 0.
    """
    from robot_dynamics.cli import sweeping

    return sweeping.sweep(**options)


@commands.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--gif", metavar="FILE", type=click.Path(path_type=Path), help="Render it, without a display."
)
@click.option("--span", metavar="FROM TO", type=(float, float), help="Seconds that the GIF shows.")
@_address_options
def view(folder: Path, gif: Path | None, span: tuple[float, float] | None, **options: Any) -> None:
    """Play the run in DIR in a 3D page, with a time slider."""
    if gif:
        from robot_dynamics.cli import filming

        filming.film(folder, gif, span)
    elif span:
        raise click.UsageError("--span is for --gif.")
    else:
        from robot_dynamics.cli import viewing

        viewing.play(folder, **options)


@commands.command()
@click.argument(
    "folders", metavar="DIR [DIR]", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--out", metavar="FILE", type=click.Path(path_type=Path), help="The HTML file.")
def report(**options: Any) -> None:
    """Write the report of a run, or of two runs laid over each other."""
    from robot_dynamics.cli import reporting

    reporting.report(**options)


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


@commands.command("plan-launch", hidden=True)
@click.argument("arguments")
def plan_launch(arguments: str) -> None:
    """Get a run ready for a launch file, which calls this."""
    from robot_dynamics.cli import launch_plan

    launch_plan.show(arguments)


def main() -> int:
    """Run the command line, and return its exit status."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(20_000)  # Imports and compiling make many objects, and little garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Units and signs must not crash an ASCII terminal.
        sys.stdout.reconfigure(errors="replace")
    sys.stdout, sys.stderr = outlasting(sys.stdout), outlasting(sys.stderr)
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
