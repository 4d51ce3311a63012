"""What a multirotor adds to its log and its report."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from robot_dynamics.results.charts import mechanics
from robot_dynamics.results.charts.chart import Chart
from robot_dynamics.results.data import LogData
from robot_dynamics.results.log import Log
from robot_dynamics.results.term import LogTerm
from robot_dynamics.robots.multirotor.quadrotor import Quadrotor


class RotorTerm(LogTerm):
    """The bounds of the true robot's rotors, as it starts."""

    def fill(self, log: Log) -> None:
        true = self.physics.models[0]
        if isinstance(true, Quadrotor) and true.parameters.rotors:
            log.bounds["rotor_speed"] = np.outer((0, true.parameters.max_rotor_speed), np.ones(4))
            log.bounds["thrust"] = np.array([[0.0], [true.max_thrust]])


def input_charts(log: LogData) -> Iterator[Chart]:
    """Yield the rotors' speeds, and then the usual inputs."""
    if (name := "rotor_speed") in log.truth:
        for chart in mechanics.limited(log, "Rotor speed", name, log.truth[name]):
            labels = [label.removeprefix("rotor_").replace("_", " ") for label in chart.labels]
            yield replace(chart, labels=labels)
    names = [key.removesuffix("_thrust") for key in log.command if key.endswith("_thrust")]
    if names := [name for name in names if f"{name}_speed" in log.truth]:  # They are actuators.
        speeds = np.column_stack([log.truth[f"{name}_speed"] for name in names])
        yield Chart("Speed of the rotor actuators", "rad/s", speeds, names)
    yield from mechanics.inputs(log)
