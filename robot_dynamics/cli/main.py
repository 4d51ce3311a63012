"""The commands and their options, and the entry point. `commands/NAME.py` runs each command."""

from __future__ import annotations

import gc
import importlib
import io
import os
import sys
from pathlib import Path
from typing import Any

import click
from click import Argument, Option

from robot_dynamics.cli.interrupts import INTERRUPTED_STATUS
from robot_dynamics.cli.streams import ignoring_hangup
from robot_dynamics.core.errors import RobotDynamicsError
from robot_dynamics.core.version import VERSION


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="robot-dynamics")
def commands() -> None:
    """Simulate and control robots, offline or as ROS 2 nodes.

    SCENARIO is a name from `list`, or the path of a YAML file. The exit status is 0 if the run
    passed or completed, 1 if it failed, and 2 for bad input.
    """


def _command(name: str, description: str, *options: click.Parameter, hidden: bool = False) -> None:
    """Add a command. Its module is imported only when it runs, so that --help is instant."""

    def run(**values: Any) -> int | None:
        module = importlib.import_module(f"robot_dynamics.cli.commands.{name.replace('-', '_')}")
        gc.freeze()  # What the imports made stays, so no collection need look at it, even at exit.
        return module.main(**values)

    commands.add_command(click.Command(name, None, run, [*options], description, hidden=hidden))


def _flag(names: str, description: str) -> Option:
    return Option(names.split(), is_flag=True, help=description)


def _value(names: str, metavar: str | None, description: str, **details: Any) -> Option:
    """Return an option with a value. `names` is its flag, and then perhaps its Python name."""
    return Option(names.split(), metavar=metavar, help=description, **details)


def _repeated(names: str, metavar: str, description: str, **details: Any) -> Option:
    return _value(names, metavar, description, multiple=True, **details)


_PATH, _SPAN, _COUNT = click.Path(path_type=Path), (float, float), click.IntRange(1)
_SET = _repeated(
    "--set assignments", "KEY=VALUE", "Override a scenario key, as in --set sensors.odom.rate=50."
)
_JSON = _flag("--json as_json", "Print only the result, as JSON.")
_ADDRESS = (
    _value("--host", None, "The page's address; default: 127.0.0.1, this machine only."),
    _value("--port", None, "Its port; default: 8080, or the next free one.", type=int),
)
_RUN = (
    Argument(["scenario"]),
    _SET,
    _value(
        "--out",
        "DIR",
        "Folder for the log, the report and a bag; default: a new one in runs/, with no bag.",
    ),
    _flag("--csv", "Also write the log and each topic as CSV."),
    _JSON,
    _flag("--view", "Watch and drive it in a 3D page, in real time."),
    *_ADDRESS,
    _value(
        "--wait",
        "SECONDS",
        "Start after this long if the page is not open; default: never, or 10 in a script.",
        type=float,
    ),
)
_RECORDING = (
    _value(
        "--score",
        "FROM TO",
        "Seconds between which the EKF is compared with any ground truth.",
        type=_SPAN,
    ),
    _repeated(
        "--map mapping",
        "KEY=VALUE|FILE",
        "Where a quantity is, as in 'imu.linear_acceleration=acc_* [g]' or imu=/imu/data.",
    ),
    _SET,
    _value("--out", "DIR", "Folder for the results; default: new, in runs/."),
    _JSON,
)

_command("sim", "Run a scenario offline, as fast as it goes.", *_RUN)
_command(
    "run",
    "Run a scenario as ROS 2 nodes, one process each.",
    *_RUN,
    _flag("--lockstep", "Repeat the offline run exactly, not in real time."),
    _flag("--isolated", "Use a free ROS domain instead of the usual one."),
    _value("--namespace", None, "Put all nodes, topics and frames in this one.", default=""),
    _value(
        "--nodes",
        "NAME,…",
        "Start only these. The others are started elsewhere, as on a second host.",
        default="",
    ),
)
_command(
    "identify",
    """Fit a model's parameters to recordings.

    MODEL is a URDF, a scenario, or a model's name; default: the scenario beside the recording. A
    RECORDING is a run's folder, a rosbag2, a ROS 1 bag or a CSV file.
    """,
    Argument(["paths"], metavar="[MODEL] RECORDING...", nargs=-1, required=True),
    _repeated("--fit", "NAME,…", "Parameters to fit, if the model is not a URDF."),
    _flag("--noise", "Fit the EKF's process and sensor noise instead."),
    _repeated("--validate", "RECORDING", "Default: a part that is held out."),
    *_RECORDING,
)
_command(
    "replay",
    """Show how well a model predicts a recording, or how well the EKF filters it.

    MODEL and RECORDING are as for identify.
    """,
    Argument(["paths"], metavar="[MODEL] RECORDING", nargs=-1, required=True),
    _flag("--ekf", "Feed the sensors to the EKF, not the inputs to the model."),
    _repeated(
        "--horizon horizons",
        "SECONDS",
        "How far ahead to predict; may be repeated.",
        type=click.FloatRange(0, 1e4, min_open=True),
    ),
    *_RECORDING,
)
_command(
    "sweep",
    """Run a scenario over a grid, random samples or seeds of any of its keys.

    A key under `model` changes the robot and what its controller believes. The same key under
    `plant.parameters` changes only the robot. Runs that fail are rows of the table, and leave the
    exit status at 0.
    """,
    Argument(["scenario"]),
    _repeated(
        "--vary",
        "KEY=VALUES",
        "A list 1,2,5; five even steps 0..8:5; or to draw from, 0..8 or 4+-0.5. May be repeated.",
    ),
    _value("--samples", "N", "How many to draw.", type=_COUNT),
    _value("--seeds", "N", "Repeat each run with N seeds.", type=_COUNT),
    _value("--find", "KEY=LOW..HIGH", "Bisect for the largest value that passes."),
    _value("--tolerance", None, "Of --find; default: 1/64 of its range.", type=float),
    _SET,
    _value(
        "--workers",
        "N",
        "Local processes; default: one a core. 0 runs in series, without Dask.",
        type=click.IntRange(0, 256),
    ),
    _value("--scheduler", "ADDRESS", "Use this Dask scheduler's workers instead."),
    _value("--out", "DIR", "Folder to fill or resume; default: new, in runs/."),
    _JSON,
)
_command(
    "view",
    "Play the run in DIR in a 3D page, with a time slider.",
    Argument(["folder"], metavar="DIR", type=_PATH),
    _value("--gif", "FILE", "Render it, without a display.", type=_PATH),
    _value("--span", "FROM TO", "Seconds that the GIF shows.", type=_SPAN),
    *_ADDRESS,
)
_command(
    "report",
    "Write the report of a run, or of two runs laid over each other.",
    Argument(["folders"], metavar="DIR [DIR]", nargs=-1, required=True, type=_PATH),
    _value("--out", "FILE", "The HTML file.", type=_PATH),
)
_command("list", "Show the models and the shipped scenarios.")
_command(
    "new",
    "Copy the shipped scenario NAME to FILE, to edit.",
    Argument(["name"]),
    Argument(["file"], type=_PATH),
)
_command(
    "inspect",
    "Show the tree, masses and limits of a URDF or xacro FILE, and any implausible values in it.",
    Argument(["file"]),
    _flag("--floating", "Let the root link move."),
    _repeated("--arg arguments", "NAME=VALUE", "A xacro argument."),
    _repeated("--package packages", "NAME=DIR", "A package's folder."),
)
_command(
    "compile",
    "Compile ahead of time what these scenarios need; default: all shipped ones.",
    Argument(["scenarios"], metavar="[SCENARIO]...", nargs=-1),
)
_command("plan-launch", "Prepare a run for a launch file.", Argument(["arguments"]), hidden=True)


def main() -> int:
    """Run the command line, and return its exit status."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(20_000)  # Imports and compiling make many objects, and little garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Units and signs must not crash an ASCII terminal.
        sys.stdout.reconfigure(errors="replace")
    sys.stdout, sys.stderr = ignoring_hangup(sys.stdout), ignoring_hangup(sys.stderr)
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
