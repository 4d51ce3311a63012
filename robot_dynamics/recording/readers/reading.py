"""Read a robot's recording, whichever kind of file or folder it is."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.text import missing
from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE, TRUE_JOINTS, TRUE_STATE
from robot_dynamics.core.signals import SECOND, Imu, JointState, Odometry, Wrench
from robot_dynamics.models.model import Model
from robot_dynamics.recording.folder import BAG
from robot_dynamics.recording.readers.bag_files import storage_files
from robot_dynamics.recording.readers.bags import read_bag
from robot_dynamics.recording.readers.mapping import Mapping, TopicMapping
from robot_dynamics.recording.readers.samples import Samples
from robot_dynamics.recording.readers.series import (
    INPUT,
    STATE,
    TRUE_ODOMETRY,
    Progress,
    Recording,
    Series,
    Topic,
    silent,
)
from robot_dynamics.recording.readers.tables import file_name, read_csv
from robot_dynamics.scenario.frames import located
from robot_dynamics.scenario.stack import Robot


def read_recording(
    path: str | os.PathLike[str],
    robot: Robot,
    mapping: Sequence[str] = (),
    progress: Progress = silent,
    only: Sequence[str] = (),
) -> Recording:
    """Read a bag, a CSV file, a folder of one CSV file a topic, or a run's folder.

    `mapping` is as in --map. With `only`, other topics are left unread.
    """
    path = Path(os.path.expanduser(path))
    if not os.path.exists(path):
        raise InputError(missing(path, "recording"))
    topics = _topics(robot)
    parsed = Mapping(mapping, topics)
    topics = [topic for topic in topics if topic.name in only or not only]
    recording = Recording(path, {})
    with np.errstate(over="ignore", invalid="ignore"):  # Such values count as empty.
        found, recording.contents = _samples(path, topics, parsed, recording.counts, progress)
    for samples in found:
        try:
            series = samples.series(recording.counts)
        except InputError as error:
            raise recording.fault(error.problem) from None
        if series:
            name = series.topic.name
            recording.series[name] = _as_asked(series, parsed.of[name], robot.scenario.seed)
    start = min((series.time[0] for series in recording.series.values()), default=0.0)
    for series in recording.series.values():
        series.time -= start
    _gather_input(recording, robot)
    return recording


def _samples(
    path: Path, topics: list[Topic], mapping: Mapping, counts: Counter[str], progress: Progress
) -> tuple[list[Samples], str]:
    bag = path / BAG if os.path.isdir(path / BAG) else path
    if storage_files(bag):
        return read_bag(bag, topics, mapping, counts, progress)
    if not path.is_dir():
        return read_csv(path, topics, mapping, counts, progress)
    files = {t: file for t in topics if os.path.lexists(file := path / file_name(t.name))}
    if not files:
        raise InputError(
            f"{path} holds no bag, and no CSV file named after a topic. A run records only with"
            " --out."
        )
    found = [read_csv(file, [t], mapping, counts, progress)[0] for t, file in files.items()]
    listed = ", ".join(file.name for file in files.values())
    return [samples for each in found for samples in each], f"Its files are: {listed}."


def _topics(robot: Robot) -> list[Topic]:
    """Return all that a recording of this robot could hold. The first get the first pick."""
    model, found = robot.model, {}
    if model.joint_names:
        found["joint_states"] = Topic("joint_states", JointState, model.joint_names)
    for channel in robot.plant.predictable:
        names = getattr(channel.sensor.example(0), "name", ())
        found[channel.name] = Topic(channel.name, channel.signal, names)
    if not model.multibody:
        found[STATE] = Topic(STATE, JointState, model.space.names)
    for port in model.ports:
        if port.signal.layout.columns:
            command = port.write(0, model.safe_input()[port.inputs])
            found[port.name] = Topic(port.name, port.signal, getattr(command, "name", ()))
    others = [Topic(INPUT, JointState, model.inputs.names)]
    others += [Topic(TRUE_STATE, JointState, model.space.names)]
    others += [Topic(TRUE_JOINTS, JointState, model.joint_names)] * bool(model.joint_names)
    if model.body:
        others += [Topic(name, Odometry) for name in (TRUE_ODOMETRY, ODOMETRY_ESTIMATE)]
        others += [Topic("odom", Odometry), Topic("imu", Imu)]
    topics = [*found.values(), *(topic for topic in others if topic.name not in found)]
    frames = robot.scenario.ros.world_frame, robot.scenario.ros.body_frame or model.base
    return [replace(t, frames=frames) if t.name in located(robot) else t for t in topics]


def _as_asked(series: Series, mapped: TopicMapping, seed: int) -> Series:
    """Thin it, add the noise that was asked for, and give an odometry its usual fields."""
    rows = np.s_[:: mapped.every]
    fields = {name: values[rows] for name, values in series.fields.items()}
    if mapped.noise and "position" in fields:
        noise = np.random.default_rng(seed).normal(0.0, mapped.noise, fields["position"].shape)
        fields["position"] = fields["position"] + noise
    if {"angles", "world_velocity"} & set(fields):
        from scipy.spatial.transform import Rotation

        if (angles := fields.pop("angles", None)) is not None:
            angles[:, np.isnan(angles).all(axis=0)] = 0.0  # A planar robot gives its yaw alone.
            fields["orientation"] = Rotation.from_euler("xyz", np.nan_to_num(angles)).as_quat()
            fields["orientation"][np.isnan(angles).any(axis=1)] = np.nan
        if "world_velocity" in fields and "orientation" in fields:
            known = np.linalg.norm(fields["orientation"], axis=1) > 0
            fields["velocity"] = np.where(known[:, None], fields["world_velocity"], np.nan)
            R_WB = Rotation.from_quat(fields["orientation"][known])
            fields["velocity"][known] = R_WB.apply(fields["velocity"][known], inverse=True)
    return Series(series.topic, series.time[rows], fields)


def _gather_input(recording: Recording, robot: Robot) -> None:
    """Make INPUT hold the model's input: from its own columns, or else from the commands."""
    model, series = robot.model, recording.series
    if given := series.get(INPUT):
        given.fields = {INPUT: given.fields.get("position", np.empty((len(given.time), 0)))}
        return
    if len(model.ports) > 1 or not (commands := series.get(model.ports[0].name)):
        return
    if sent := robot.channels.get(commands.topic.name):
        commands.time += sent.delay / SECOND  # It has the stamp of the estimate that it answers.
    if (values := _inputs(model, commands)) is not None:
        topic = Topic(INPUT, JointState, model.inputs.names)
        series[INPUT] = Series(topic, commands.time, {INPUT: values})


def _inputs(model: Model, commands: Series) -> np.ndarray | None:
    """Return the inputs that the plant would take from these commands, if they hold them all."""
    fields, port = commands.fields, model.ports[0]
    if port.signal is not Wrench:
        return fields.get("effort" if port.name == "cmd_joints" else "position")
    # Reading a wrench that holds the indexes of its six values tells which of them are inputs.
    taken = np.array(port.read(Wrench(0, np.arange(3.0), np.arange(3.0, 6.0))), dtype=int)
    absent = np.full((len(commands.time), 3), np.nan)
    values = np.hstack([fields.get(name, absent) for name in ("force", "torque")])[:, taken]
    return values if np.isfinite(values).any(axis=0).all() else None
