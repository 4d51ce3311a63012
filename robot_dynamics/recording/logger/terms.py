"""The terms that log what any robot may have: commands, sensors, links and objects."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.parts.part import (
    CONTACT_FORCES,
    PARAMETER_ESTIMATE,
    TRUE_JOINTS,
    TRUE_OBJECTS,
)
from robot_dynamics.core.signals import Mask
from robot_dynamics.models.model import Multibody
from robot_dynamics.models.ports import Port
from robot_dynamics.results.data import sensor_prefix
from robot_dynamics.results.log import Log
from robot_dynamics.results.resampling import joined
from robot_dynamics.results.samples import finite_row, named_row
from robot_dynamics.results.term import LogTerm
from robot_dynamics.results.thinned import ThinnedBuffer


class CommandTerm(LogTerm):
    """Each row has the last command before it, or the safe input if there was none."""

    def subscribe(self) -> None:
        self.sources: dict[str, Any] = {}  # By channel, the inputs that it sets.
        for port in self.model.ports:
            self._keep_port(port)

    def fill(self, log: Log) -> None:
        model = self.model
        u = np.tile(model.safe_input(), (len(log.time), 1))
        for channel, inputs in self.sources.items():
            times, rows = self.buffers[channel].read()
            last = np.searchsorted(times, log.time, side="right") - 1
            u[np.ix_(last >= 0, inputs)] = rows[last[last >= 0]]
        log.command = model.inputs.split(u)
        limits = model.inputs.split(model.input_limits.copy())
        log.bounds |= {name: pair for name, pair in limits.items() if np.isfinite(pair).any()}

    def _keep_port(self, port: Port) -> None:
        self.sources[port.name] = inputs = np.arange(self.model.nu)[port.inputs]
        self.keep(port.name, len(inputs), lambda command: finite_row(port.read(command)))


class MeasurementTerm(LogTerm):
    """Every sample of every sensor, at its own stamps, up to the sensor's `log_limit`."""

    def subscribe(self) -> None:
        self._sensors = {name: c.sensor for name, c in self.channels.items() if c.sensor}
        for name, sensor in self._sensors.items():
            if (most := sensor.log_limit) is None:
                self.keep(name, sensor.logged.size, sensor.row, period=1)
            else:
                self.buffers[name] = ThinnedBuffer(sensor.logged.size, sensor.row, most)

    def fill(self, log: Log) -> None:
        for name, sensor in self._sensors.items():
            times, rows = self.buffers[name].read()
            fields, prefix = sensor.fields(rows), sensor_prefix(sensor.name)
            log.measurements[sensor.name] = {**fields, "time": times}
            if not isinstance(buffer := self.buffers[name], ThinnedBuffer):
                log.describe(sensor.logged, prefix)
                continue
            for field in fields:  # Its columns are too many to name.
                log.units[prefix + field], log.axes[prefix + field] = "m", []
            if buffer.stride > 1:
                log.warnings.append(
                    f"the log keeps one in {buffer.stride} samples of {sensor.name}. For more,"
                    f" raise sensors.{sensor.name}.log_megabytes"
                )


class ParameterTerm(LogTerm):
    """The parameters that the filter estimates, beside their true values."""

    def estimate(self, names: list[str]) -> None:
        """Choose the parameters."""
        blocks = self.model.parameter_blocks()
        self.space = space = StateSpace(blocks[name] for name in names)
        self.keep(PARAMETER_ESTIMATE, 2 * space.size, named_row(space.names, "position", "effort"))

    def fill(self, log: Log) -> None:
        if not self.space.size:
            return
        p = self.physics.parameters_at(log.time)
        means, variances = np.hsplit(self.buffers[PARAMETER_ESTIMATE].at(log.time), 2)
        for name, where in self.space.slices.items():
            log.truth[name], log.estimate[name] = p[:, self.model.p_slices[name]], means[:, where]
            log.estimate[f"{name}_std"] = np.sqrt(variances[:, where])
        log.describe(self.space)

    def metrics(self, log: Log, scored: Mask) -> dict[str, float]:
        found = {}
        for name in self.space.blocks if scored.any() else ():
            truth = log.truth[name][scored]
            errors = np.linalg.norm(log.estimate[name][scored] - truth, axis=1)
            if truth.any(axis=1).all():
                found[f"estimate_{name}_error"] = np.median(errors / np.linalg.norm(truth, axis=1))
        return found


class MultibodyTerm(LogTerm):
    """A multibody's energy, the efforts of its motors, and its contacts."""

    model: Multibody

    def subscribe(self) -> None:
        self._links = list(self.physics.contact_links)

        def forces(signal: Any) -> Any:
            named = dict(zip(signal.name, signal.wrench, strict=False))
            return [named[link][:3] if link in named else np.zeros(3) for link in self._links]

        self._efforts = self.keep(TRUE_JOINTS, len(self.model.joint_names), lambda s: (s.effort,))
        self._forces = self.keep(CONTACT_FORCES, 3 * len(self._links), forces)

    def fill(self, log: Log) -> None:
        model, time, truth = self.model, log.time, log.truth
        found = self.physics.energies_and_overlaps(time, joined(model.space, truth))
        truth["energy"], log.units["energy"] = found[:, :2], "J"
        log.axes["energy"] = ["kinetic", "potential"]
        true = self.physics.models[0].multibody or model  # Its limits as it starts.
        limits = true.robot.effort_limits
        log.bounds["joint_effort"] = np.array((-limits, limits))
        if len(model.driven):
            truth["joint_effort"] = self._efforts.at(time)
            log.units["joint_effort"] = model.inputs.blocks["effort"].unit
            log.axes["joint_effort"] = list(model.joint_names)
        if self._links:
            truth["contact_force"] = self._forces.at(time).reshape(len(time), len(self._links), 3)
            truth["penetration"] = found[:, 2:]
            log.units |= {"contact_force": "N", "penetration": "m"}
            log.axes["contact_force"] = self._links

    def metrics(self, log: Log, scored: Mask) -> dict[str, float]:
        found = {"kinetic_energy_final": log.truth["energy"][-1, 0]}
        if (depths := log.truth.get("penetration")) is not None:
            found |= {"penetration_max": depths.max(), "penetration_final": depths[-1, 0]}
        return found


class ObjectTerm(LogTerm):
    """The true state of each object that is loose or has joints."""

    def subscribe(self) -> None:
        self._space = self.physics.objects.space
        self._states = self.keep(TRUE_OBJECTS, self._space.size, lambda s: (s.position,))

    def fill(self, log: Log) -> None:
        states, objects = self._states.at(log.time), self.physics.objects
        log.truth |= self._space.split(states)
        log.describe(self._space)
        for name, cable in objects.cables.items():
            key = f"{name}_points"
            log.truth[key], log.units[key] = objects.cable_points(states, name), "m"
            log.axes[key] = list(map(str, range(cable.links + 1)))
