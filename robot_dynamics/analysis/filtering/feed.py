"""Feed a recording's sensors to the EKF."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.analysis.dataset.angle_units import require_radians
from robot_dynamics.analysis.dataset.dataset import STILL, inputs, moves
from robot_dynamics.analysis.dataset.quantities import quantities
from robot_dynamics.analysis.filtering.innovations import Innovations, RecordingFilter
from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.messages.layout import NOT_GIVEN
from robot_dynamics.core.parts.part import TIMEOUT_PERIODS, Channel, Outputs
from robot_dynamics.core.settings import plain, validate
from robot_dynamics.core.signals import (
    EMPTY,
    SECOND,
    UNKNOWN_VARIANCE,
    Array,
    Imu,
    JointState,
    Odometry,
    Signal,
    finite,
)
from robot_dynamics.estimation.ekf import Ekf
from robot_dynamics.estimation.samples.assumed import sensor_key
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.recording.readers.series import INPUT, STATE, Recording, Series
from robot_dynamics.scenario.stack import Robot
from robot_dynamics.sensors.coordinates import STD, CoordinateSensor, CoordinateSettings

_GYRO_RANGE = 35.0  # [rad/s]: 2,000°/s, where most gyros' range ends


class Feed:
    """A recording's sensors as signals. `block` is the scenario's `estimator` for them."""

    def __init__(self, robot: Robot, recording: Recording) -> None:
        self._robot, self.recording, self.model = robot, recording, robot.model
        given = dict(robot.scenario.estimator)
        self.block: dict[str, Any] = given if given.pop("type", "ekf") == "ekf" else {}
        self.sensors: list[Channel] = []
        self.series: dict[str, Series] = {}
        declared = {channel.name: channel for channel in robot.plant.predictable}
        if STATE in recording.series and not robot.model.free_body:
            state = CoordinateSensor("state", CoordinateSettings(), robot.model)
            declared.setdefault(STATE, Channel(STATE, JointState, sensor=state))
        for name, channel in declared.items():
            if name in recording.series and len(recording.series[name].time) > 1:
                self._add(channel)
        if not self.sensors:
            raise recording.fault(
                f"found none of the scenario's sensors: {', '.join(declared)}. Say where they are"
                f" with --map. {recording.contents}"
            )
        measured = quantities(self.model, robot.plant.predictable, recording)
        require_radians(robot, recording, measured)
        self.notes = [STILL] * (bool(measured) and not moves(measured))
        self.missing = [name for name in declared if name not in self.series]
        noise = {sensor_key(c): self._unclaimed_noise(c) for c in self.sensors}
        for key, stds in self.block.get("sensor_noise", {}).items():
            if key in map(sensor_key, self.sensors):
                noise[key] = noise.get(key, {}) | stds
        self.block["sensor_noise"] = {key: stds for key, stds in noise.items() if stds}
        self.ekf = self.filter(self.block)
        for name in (channel.name for channel in self.sensors if channel.signal is Imu):
            if self.ekf.process.needs_all_axes:
                recording.require(name, *Imu.layout.columns)
            else:
                self.series[name] = _with_all_axes(self.series[name])
            self._check_imu(self.series[name])
        oriented = "imu" in self.series and "orientation" in self.series["imu"].fields
        if not oriented and any("orientation" in name for name in self.ekf.settings.imu_fields):
            self.notes.append("The recording gives no IMU orientation. Only a bag can.")
        if self.model.ports[0].name in (channel.name for channel in self.ekf.inputs):
            self.series[INPUT] = inputs(self.model, recording, self.notes)

    def filter(self, block: dict[str, Any]) -> Ekf:
        """Return the EKF of an `estimator` block, for the sensors that the recording has."""
        try:
            with within("estimator"):
                return Ekf(validate(EkfSettings, block), self.model, self.sensors)
        except InputError as error:
            if not self.missing:
                raise
            problem = f"found no {' or '.join(self.missing)}, and {error.problem}"
            raise self.recording.fault(f"{problem} {self.recording.contents}") from None

    def events(self, start: float = 0.0, end: float = np.inf) -> Iterator[tuple[str, Signal]]:
        """Yield the signals between two times [s] in order; of those at one, the trigger last."""
        names = sorted(self.series, key=lambda name: name == self.ekf.trigger.name)
        times = [self.series[name].time for name in names]
        rows = [np.flatnonzero((time >= start) & (time <= end)) for time in times]
        stamps = np.concatenate([np.rint(t[r] * SECOND) for t, r in zip(times, rows, strict=True)])
        owners, indexes = np.repeat(range(len(names)), list(map(len, rows))), np.concatenate(rows)
        for i in np.argsort(stamps, kind="stable"):
            yield self._signal(names[owners[i]], int(indexes[i]), int(stamps[i]))

    def run(
        self,
        ekf: Ekf,
        events: Iterator[tuple[str, Signal]],
        on_estimate: Callable[[Outputs], object] = lambda outputs: None,
    ) -> dict[str, Innovations]:
        """Filter the signals, pass on each estimate, and return each sensor's innovations."""
        core = RecordingFilter(ekf.process)
        found = core.innovations
        ekf.run(ekf.process, core)
        pace = self.series[INPUT].period if INPUT in self.series else 0.0
        ekf.command_timeout = max(
            self._robot.plant.settings.command_timeout or 0.0, TIMEOUT_PERIODS * pace
        )
        ekf.reset()
        wanted, updated = {channel.name for channel in ekf.inputs}, -1
        with np.errstate(all="ignore"):
            for channel, signal in events:
                if channel in wanted:
                    ekf.receive(channel, signal, signal.stamp)
                    if channel in ekf.clocks and signal.stamp > updated:
                        for name in filter(found.__contains__, ekf.process.rejected):
                            found[name].spikes += 1
                        on_estimate(ekf.update(updated := signal.stamp))
        return {name: own for name, own in found.items() if own.stamps}

    def _add(self, channel: Channel) -> None:
        series = self.recording.series[channel.name]
        if channel.name == "joint_states":
            placed = "joint_position" in self.model.space.blocks and "position" in series.fields
            self.recording.require(channel.name, "position" if placed else "velocity")
        elif channel.sensor.kind == "state":
            values = series.fields.get("position", np.full((1, len(series.topic.names)), np.nan))
            had = set(np.array(series.topic.names)[np.isfinite(values).any(axis=0)])
            if had != set(channel.sensor.space.names):
                blocks = self.model.space.blocks.values()
                each = ([b.name] if had >= set(b.names) else had & set(b.names) for b in blocks)
                measures = tuple(name for names in each for name in sorted(names))
                sensor = channel.sensor.assuming(measures=measures, std=STD)
                channel, names = replace(channel, sensor=sensor), sensor.space.names
                columns = [series.topic.names.index(name) for name in names]
                fields = {key: values[:, columns] for key, values in series.fields.items()}
                series = Series(replace(series.topic, names=names), series.time, fields)
        self.series[channel.name] = series
        self.sensors.append(replace(channel, period=max(1, round(series.period * SECOND)), delay=0))

    def _check_imu(self, imu: Series) -> None:
        name, fault = imu.topic.name, self.recording.fault
        force = np.nanmedian(np.linalg.norm(imu.fields["linear_acceleration"], axis=1))
        if 0.7 < force < 1.5 and getattr(self.model.parameters, "gravity", 9.81) > 5:
            raise fault(
                f"the accelerometer reads about {force:.2f}, so it is probably in g. Say so, as in"
                f" --map '{name}.linear_acceleration=COLUMNS [g]'."
            )
        if (spin := np.nanpercentile(np.abs(imu.fields["angular_velocity"]), 99)) > _GYRO_RANGE:
            raise fault(
                f"the gyro reads up to {spin:.0f}, so it is probably in degrees a second. Say so,"
                f" as in --map '{name}.angular_velocity=COLUMNS [deg/s]'."
            )

    def _unclaimed_noise(self, channel: Channel) -> dict[str, Any]:
        """Return the declared noise of the fields whose samples do not say what theirs is."""
        fields, keys = self.series[channel.name].fields, channel.sensor.noise_fields
        given = {name: fields.get(name, np.zeros(1)) for name, *_ in keys.values()}
        claimed = {name for name, C in given.items() if np.any((C > 0) & (C < UNKNOWN_VARIANCE))}
        declared = self._declared_noise(channel)
        return {key: std for key, std in declared.items() if keys[key][0] not in claimed}

    def _declared_noise(self, channel: Channel) -> dict[str, Any]:
        """Return the noise that the scenario's `sensors` block gives it."""
        sensor = self._robot.plant.sensors.get(sensor_key(channel))
        if channel.name == "joint_states":
            return {}
        if channel.sensor.kind != "state":
            given = {
                key: getattr(sensor and sensor.settings, key, 0)
                for key in channel.sensor.noise_fields
            }
            return {key: max(plain(std), 1e-4) for key, std in given.items()}
        declared = (
            dict(zip(sensor.space.names, sensor.declared_variances, strict=True)) if sensor else {}
        )
        stds = np.sqrt([declared.get(n, STD**2) for n in self.series[channel.name].topic.names])
        return {"std": stds.tolist() if np.ptp(stds) else float(stds[0])}

    def _signal(self, name: str, row: int, stamp: int) -> tuple[str, Signal]:
        series = self.series[name]
        given = {key: values[row].copy() for key, values in series.fields.items()}
        if name == INPUT:
            port = self.model.ports[0]
            return port.name, port.write(stamp, given[INPUT])
        if series.topic.signal is JointState:
            arrays = (given.get(key, EMPTY) for key in JointState.layout.columns)
            signal = JointState(stamp, series.topic.names, *arrays)
            if name != "joint_states":
                signal.effort = np.nan_to_num(signal.effort)
            return name, signal
        if series.topic.signal is Imu:
            return name, _imu(stamp, given)
        if (kind := series.topic.signal) is Odometry:
            return name, _odometry(stamp, given)
        return name, kind(stamp, **kind.layout.join(given, np.nan))


def _with_all_axes(imu: Series) -> Series:
    """An axis that the recording lacks becomes zero, with a variance that says so."""
    fields, count = dict(imu.fields), len(imu.time)
    for name in Imu.layout.columns:
        values = fields.get(name, np.full((count, 3), np.nan))
        if (lacking := np.isnan(values).all(axis=0)).any():
            C = np.nan_to_num(fields.get(f"{name}_covariance", np.zeros((count, 3, 3))))
            C[:, lacking, lacking] = UNKNOWN_VARIANCE
            fields |= {name: np.where(lacking, 0.0, values), f"{name}_covariance": C}
    return Series(imu.topic, imu.time, fields)


def _imu(stamp: int, given: dict[str, Array]) -> Imu:
    covariances = (given.get(f"{key}_covariance", np.zeros((3, 3))) for key in Imu.layout.columns)
    imu = Imu(stamp, *(given[key] for key in Imu.layout.columns), *covariances)
    if "orientation" in given and given["orientation_covariance"][0, 0] != NOT_GIVEN:
        imu.orientation = given["orientation"]
        imu.orientation_covariance = given["orientation_covariance"]
    if finite(lever_arm := given.get("lever_arm", EMPTY)):
        imu.lever_arm = lever_arm
    return imu


def _odometry(stamp: int, given: dict[str, Array]) -> Odometry:
    """What it lacks is zero, with a variance that says so."""
    sizes = zip(Odometry.layout.columns, (3, 4, 3, 3), strict=True)
    values = np.concatenate([given.get(key, np.full(size, np.nan)) for key, size in sizes])
    lacking, C = np.isnan(values), np.zeros((12, 12))
    if lacking[3:7].any():
        lacking[3:7], values[3:7] = True, (0.0, 0.0, 0.0, 1.0)
    C[:6, :6], C[6:, 6:] = given.get("pose_covariance", 0.0), given.get("twist_covariance", 0.0)
    rows = np.flatnonzero(np.delete(lacking, 6))
    C[rows, rows], values = UNKNOWN_VARIANCE, np.nan_to_num(values)
    return Odometry(stamp, values[:7], values[7:], C[:6, :6].copy(), C[6:, 6:].copy())
