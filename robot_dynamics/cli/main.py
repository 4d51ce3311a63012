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

    SCENARIO is the name of a shipped scenario (see `list`), or the path of a YAML file. The exit
    status is 0 if the run passed or completed, 1 if it failed, and 2 for bad input.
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
_FORMAT = click.Choice(("svg", "pdf"), case_sensitive=False)
_SAVE_PLOTS = _value(
    "--save-plots", None, "Also save each plot of the report as a file in plots/.", type=_FORMAT
)
_ADDRESS = (
    _value("--host", "ADDRESS", "Address of the 3D page; default: 127.0.0.1 (this machine only)."),
    _value(
        "--port", "PORT", "Port of the 3D page; default: 8080, or the next free port.", type=int
    ),
)
_RUN = (
    Argument(["scenario"]),
    _SET,
    _value(
        "--out",
        "DIR",
        "Save the log, the report and a bag here; default: a new folder in runs/, with no bag.",
    ),
    _flag("--csv", "Also write the log and each topic as CSV."),
    _JSON,
    _flag("--view", "Watch and steer the robot in a 3D page in your browser, in real time."),
    *_ADDRESS,
    _value(
        "--wait",
        "SECONDS",
        "Start after this time even if nobody has opened the 3D page; default: no limit in a"
        " terminal, and 10 s in a script.",
        type=float,
    ),
)
_RECORDING = (
    _value(
        "--score",
        "FROM TO",
        "Time span, in seconds, in which the EKF is compared with any recorded ground truth.",
        type=_SPAN,
    ),
    _repeated(
        "--map mapping",
        "KEY=VALUE|FILE",
        "Name the topic or the columns that hold a quantity, as in imu=/imu/data or"
        " 'imu.linear_acceleration=acc_* [g]'.",
    ),
    _SET,
    _value("--out", "DIR", "Folder for the results; default: a new folder in runs/."),
    _SAVE_PLOTS,
    _JSON,
)

_command("sim", "Run a scenario offline, without ROS and as fast as possible.", *_RUN)
_command(
    "run",
    "Run a scenario as ROS 2 nodes, one process each.",
    *_RUN,
    _flag(
        "--lockstep", "Run in lockstep instead of real time, and get exactly the offline result."
    ),
    _flag("--isolated", "Use a free ROS domain, so that the run does not meet your other nodes."),
    _value(
        "--namespace", "NAME", "Put all nodes, topics and frames in this namespace.", default=""
    ),
    _value(
        "--nodes",
        "NAME,…",
        "Start only these nodes. You start the others elsewhere, such as on a second host.",
        default="",
    ),
)
_command(
    "identify",
    """Fit a model's parameters to recordings.

    MODEL is a robot's file, a scenario, or a model's name; default: the scenario saved with
    the recording. RECORDING is a run folder, a rosbag2, a ROS 1 bag or a CSV file.
    """,
    Argument(["paths"], metavar="[MODEL] RECORDING...", nargs=-1, required=True),
    _repeated("--fit", "NAME,…", "Parameters to fit, if the model is not a URDF."),
    _flag("--noise", "Fit the EKF's process noise and sensor noise instead of the model."),
    _repeated(
        "--validate",
        "RECORDING",
        "Test the fit on this recording; default: hold out a part of the data.",
    ),
    *_RECORDING,
)
_command(
    "replay",
    """Show how well a model predicts a recording, or how well the EKF filters it.

    MODEL and RECORDING are as for identify.
    """,
    Argument(["paths"], metavar="[MODEL] RECORDING", nargs=-1, required=True),
    _flag("--ekf", "Feed the measurements to the EKF, instead of the commands to the model."),
    _repeated(
        "--horizon horizons",
        "SECONDS",
        "How far ahead the model predicts. May be repeated.",
        type=click.FloatRange(0, 1e4, min_open=True),
    ),
    *_RECORDING,
)
_command(
    "sweep",
    """Run a scenario many times, with different values or seeds.

    A key under `model` changes the simulated robot, and the estimator and the controller are told.
    The same key under `plant.parameters` changes the robot without telling them. A failed run
    is a row of the table, and does not change the exit status.
    """,
    Argument(["scenario"]),
    _repeated(
        "--vary",
        "KEY=VALUES",
        "Vary a key over a list (1,2,5), even steps (0..8:5), a uniform distribution (0..8) or a"
        " normal distribution (4+-0.5). May be repeated.",
    ),
    _value(
        "--samples", "N", "Number of random samples to draw from the distributions.", type=_COUNT
    ),
    _value("--seeds", "N", "Repeat each run with N seeds.", type=_COUNT),
    _value("--find", "KEY=LOW..HIGH", "Bisect for the limit between passing and failing values."),
    _value("--tolerance", "WIDTH", "Precision of --find; default: 1/64 of the range.", type=float),
    _SET,
    _value(
        "--workers",
        "N",
        "Number of local processes; default: one for each core. With 0, the runs are made one"
        " after another, without Dask.",
        type=click.IntRange(0, 256),
    ),
    _value(
        "--scheduler", "ADDRESS", "Use this Dask scheduler's workers instead of local processes."
    ),
    _value(
        "--out",
        "DIR",
        "Folder for the results, or a sweep to resume; default: a new folder in runs/.",
    ),
    _SAVE_PLOTS,
    _JSON,
)
_command(
    "view",
    "Play a saved run in a 3D page, with a time slider.",
    Argument(["folder"], metavar="DIR", type=_PATH),
    _value("--gif", "FILE", "Render the run as a GIF instead. This needs no display.", type=_PATH),
    _value("--span", "FROM TO", "Part of the run that the GIF shows, in seconds.", type=_SPAN),
    *_ADDRESS,
)
_command(
    "report",
    """Write the report of a saved run, compare two runs, or save plots as SVG or PDF.

    With --save-plots or --plot, DIR may also be the folder of a sweep.
    """,
    Argument(["folders"], metavar="DIR [DIR]", nargs=-1, required=True, type=_PATH),
    _value(
        "--save-plots", None, "Save each plot as a file, instead of the HTML report.", type=_FORMAT
    ),
    _repeated(
        "--plot names",
        "NAME",
        "Save only this plot, by default as SVG. The report lists the names. May be repeated.",
    ),
    _value(
        "--out",
        "PATH",
        "The HTML file, the folder for the plots (default: DIR/plots), or a .svg or .pdf file for"
        " one --plot. No file is overwritten.",
        type=_PATH,
    ),
)
_command("list", "List the built-in models and the shipped scenarios.")
_command(
    "new",
    "Copy the shipped scenario NAME to FILE, for you to edit.",
    Argument(["name"]),
    Argument(["file"], type=_PATH),
)
_command(
    "inspect",
    "Show the tree, masses and limits of a URDF, xacro or MJCF FILE, and any implausible values.",
    Argument(["file"]),
    _flag("--floating", "Treat the root link as a floating base."),
    _repeated("--arg arguments", "NAME=VALUE", "Set a xacro argument. May be repeated."),
    _repeated(
        "--package packages", "NAME=DIR", "Give the folder of a ROS package. May be repeated."
    ),
)
_command(
    "compile",
    "Compile the code for these scenarios ahead of time; default: all shipped scenarios.",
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
