"""The part that listens to a run, and turns it into a judged Log."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_dynamics.errors import InputError, choices
from robot_dynamics.geometry.rotations import quat, rotate
from robot_dynamics.geometry.vectors import vec
from robot_dynamics.parts.part import ESTIMATE, REFERENCE, TRUE_STATE, Health, Part
from robot_dynamics.recording import metrics
from robot_dynamics.recording.log import Log, Verdict
from robot_dynamics.recording.track import Track
from robot_dynamics.scenario.build import Stack
from robot_dynamics.signals import SECOND, UNKNOWN_VARIANCE, Array, Odometry, finite

_ANOTHER_CLOCK = 10**8 * SECOND


class Recorder(Part):
    """The same part records offline and on ROS. Its time base is that of the ground truth."""

    name = "monitor"

    def __init__(self, stack: Stack) -> None:
        self._stack, self._model = stack, stack.model
        with stack.source.locating():
            for name in stack.scenario.expect:
                if name not in metrics.METRICS:
                    raise InputError(
                        f"unknown metric. {choices(name, metrics.METRICS)}", "expect", name
                    )
        self._ports = {port.name: port for port in stack.model.ports}
        wanted = (TRUE_STATE, REFERENCE, ESTIMATE, "odom", *self._ports)
        self.inputs = tuple(c for part in stack.parts for c in part.outputs if c.name in wanted)
        self.trigger = next(channel for channel in self.inputs if channel.name == TRUE_STATE)
        self.period = self.trigger.period

    def reset(self) -> None:
        super().reset()
        self.now = 0
        self.latest: dict[str, Any] = {}  # The newest signal on each channel.
        period = self.period
        self._tracks = {
            TRUE_STATE: Track(period, self._model.nx, lambda s: (s.position,)),
            REFERENCE: Track(period, 13, lambda s: (s.poses, s.velocities)),
            ESTIMATE: Track(period, 85, _estimate_row),
            "odom": Track(period, 3, lambda s: (s.pose[:3],)),
        }
        for name, port in self._ports.items():
            self._tracks[name] = Track(period, port.inputs.stop - port.inputs.start, lambda u: (u,))

    def receive(self, channel: str, signal: Any, now: int) -> None:
        stamp, sample = signal.stamp, signal
        plausible = stamp <= now + self.period + SECOND
        if port := self._ports.get(channel):
            # An outside controller may leave the stamp out, or take it from another clock.
            stamp = stamp if stamp and plausible else now
            sample = port.read(signal)
            if sample is None or not finite(sample):
                return
        elif not plausible:  # It was on its way when the plant was reset, or follows another clock.
            if stamp > now + _ANOTHER_CLOCK:
                detail = f"{channel} is not stamped in simulated time, so it is not scored"
                self.health.count(f"{channel} on another clock", None, detail)
            return
        elif channel == TRUE_STATE:
            self.now = stamp
        self.latest[channel] = signal
        self._tracks[channel].add(stamp, sample)

    def error(self) -> float | None:
        """Return the present distance [m] from the reference, once both are known."""
        truth, reference = self.latest.get(TRUE_STATE), self.latest.get(REFERENCE)
        if not (truth and reference):
            return None
        ahead = (truth.stamp - reference.stamp) / SECOND * reference.velocities[0, 0, :3]
        return float(np.linalg.norm(truth.position[:3] - reference.poses[0, 0, :3] - ahead))

    def log(self, healths: Mapping[str, Health], failure: str = "") -> Log:
        """Return all that was heard so far, judged, with what each part has to tell."""
        stack, tracks = self._stack, self._tracks
        time, states = tracks[TRUE_STATE].read()
        truth = self._model.space.split(states)
        rows = _interpolate(time, *tracks[REFERENCE].read(), quaternion=3)
        reference = {
            "position": rows[:, :3],
            "orientation": rows[:, 3:7],
            "velocity": rows[:, 7:10],
            "angular_velocity": rows[:, 10:13],
        }
        u = np.tile(self._model.safe_input(), (len(time), 1))
        for name, port in self._ports.items():
            times, rows = tracks[name].read()
            last = np.searchsorted(times, time, side="right") - 1
            u[last >= 0, port.inputs] = rows[last[last >= 0]]

        estimate = self._estimate(time)
        estimate["nees"] = metrics.nees(truth, estimate)
        log = Log(stack.source.name, time, truth, estimate, reference, self._model.inputs.split(u))
        log.units = {name: block.unit for name, block in self._model.inputs.blocks.items()}
        log.metrics = metrics.measure(
            log, stack.scenario.score_after, _sound(*tracks["odom"].read())
        )
        log.failure, log.warnings = failure, list(stack.reference.warnings)
        if stack.duration and stack.scenario.score_after > stack.duration:
            log.warnings.append("the run ends before score_after, so its tracking is not scored")
        for name, health in {**healths, self.name: self.health}.items():
            log.metrics |= health.metrics
            log.warnings += [f"{name}: {notice}" for notice in health.notices]
            if health.counts:
                log.counts[name] = dict(health.counts)
        log.expectations = [
            Verdict(name, log.metrics.get(name), bounds.min, bounds.max)
            for name, bounds in stack.scenario.expect.items()
            if bounds
        ]
        return log

    def _estimate(self, time: Array) -> dict[str, Array]:
        """Where `known` is false there was no estimate, and the nearest one stands in."""
        times, rows = self._tracks[ESTIMATE].read()
        known = ~(rows[:, 13] >= UNKNOWN_VARIANCE) & rows[:, 3:7].any(axis=1)
        times, rows = _sound(times[known], rows[known])
        rows = _interpolate(time, times, rows, quaternion=3)
        return {
            "position": rows[:, :3],
            "orientation": rows[:, 3:7],
            "velocity": np.array(rotate(quat(rows.T, 3), vec(rows.T, 7))).T,
            "angular_velocity": rows[:, 10:13],
            "pose_covariance": rows[:, 13:49].reshape(-1, 6, 6),
            "twist_covariance": rows[:, 49:].reshape(-1, 6, 6),
            "known": (time >= times.min(initial=np.inf)) & (time <= times.max(initial=-np.inf)),
        }


def _sound(times: Array, rows: Array) -> tuple[Array, Array]:
    """Leave out the samples whose pose or twist is not finite."""
    kept = np.isfinite(rows[:, :13]).all(axis=1)
    return times[kept], rows[kept]


def _estimate_row(estimate: Odometry) -> tuple[Array, ...]:
    return estimate.pose, estimate.twist, estimate.pose_covariance, estimate.twist_covariance


def _interpolate(wanted: Array, times: Array, rows: Array, quaternion: int) -> Array:
    """Return rows at other times. The four columns from `quaternion` on stay a unit quaternion."""
    if not len(times):
        return np.full((len(wanted), rows.shape[1]), np.nan)
    q = slice(quaternion, quaternion + 4)
    flipped = np.cumsum(np.sum(rows[1:, q] * rows[:-1, q], axis=1) < 0) % 2 == 1
    rows[1:][flipped, q] *= -1.0
    found = np.column_stack([np.interp(wanted, times, column) for column in rows.T])
    found[:, q] /= np.linalg.norm(found[:, q], axis=1, keepdims=True)
    return found
