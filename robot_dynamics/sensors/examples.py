"""A signal of each sensor, on which a filter can load its compiled code before time starts."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.signals import Imu, JointState, Odometry, Signal
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.coordinates import Selection
from robot_dynamics.sensors.imu import resting_imu
from robot_dynamics.sensors.joints import exact_joints
from robot_dynamics.sensors.ranges import beacon_names
from robot_dynamics.sensors.reports import true_odometry


def example(model: Model, channel: Channel, stamp: int) -> Signal:
    """Return roughly what the sensor on this channel would say of a robot at rest."""
    x = model.state()
    if channel.signal is Odometry:
        return true_odometry(model, stamp, x, model.safe_input(), model.p)
    if channel.signal is Imu:
        imu = resting_imu(0.0)
        imu.stamp = stamp
        return imu
    if isinstance(channel.layout, tuple):
        part = Selection(model.space, channel.layout)
        return JointState(stamp, part.names, part.origin())
    if channel.layout is None:
        return exact_joints(model, stamp, x)
    return JointState(stamp, beacon_names(channel.layout), np.linalg.norm(channel.layout, axis=1))
