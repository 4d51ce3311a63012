"""A recording's joint positions and efforts, checked and cut into windows."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from robot_dynamics.analysis.dataset.dataset import MOTION_THRESHOLD, true_runs
from robot_dynamics.analysis.dataset.spikes import SPIKES, burst_heights
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.models.model import Multibody
from robot_dynamics.recording.readers.series import GAP, INPUT, Recording, Series

TOPIC = "joint_states"
MIN_DURATION, MIN_SAMPLES = 1.5, 30  # [s] and samples, of a window that is worth filtering
MAX_DURATION = 60.0  # [s] of a window
_MAX_BRIDGED_GAP = 0.05  # [s]: a straight line across a shorter gap does less harm than a cut
_RESPONSE_TIME, _MIN_RESPONSE = 0.04, 0.2  # [s], and a share of the URDF's response to an impulse


class JointLog:
    """One recording's joints. It shares the recording's arrays, unless it has to change them."""

    def __init__(self, recording: Recording, model: Multibody) -> None:
        self.recording, self.model = recording, model
        series = recording.require(TOPIC, "position")
        self.time, self.position = series.time, series.fields["position"]
        self.effort, self.commanded = self._efforts(series)
        self.zero = np.zeros(model.tree.nv)  # The position that it records at the URDF's zero.
        known = np.isfinite(self.position).all(axis=1)
        for joint in model.driven:
            known &= np.isfinite(self.effort[:, joint])
        if (spiky := known & self._spikes()).any():
            recording.counts[f"{TOPIC}: {SPIKES}"] = int(spiky.sum())
        rows = np.flatnonzero(known & ~spiky)
        steps = np.diff(self.time[rows])
        self.period = float(np.median(steps)) if len(steps) else 0.0
        runs = np.split(rows, np.flatnonzero(steps > max(GAP * self.period, _MAX_BRIDGED_GAP)) + 1)
        stretches = [Window(self, run) for run in runs if len(run)]
        self.stretches = [stretch for stretch in stretches if stretch.usable]
        if not self.stretches:
            longest = max(stretches, key=lambda stretch: stretch.duration, default=None)
            found = f"{longest.duration:.3g} s in {len(longest.rows)}" if longest else "0"
            raise recording.fault(
                f"it is too short: its longest stretch without a gap has {found} complete samples."
                f" Record at least {MIN_DURATION:g} s and {MIN_SAMPLES} samples; 30 s is better."
            )
        self.noise, self.moves = np.array([self._inspect(j, rows) for j in range(model.tree.nv)]).T
        if not self.moves.any():
            raise recording.fault(
                "it holds no motion: no joint's position changes by more than its noise. Record"
                " the robot while its joints swing, as in the scenario arm_excitation."
            )

    def _efforts(self, series: Series) -> tuple[Array, bool]:
        """Return each joint's effort, and whether it is only the commanded one."""
        model, recording = self.model, self.recording
        measured = series.fields.get("effort")
        # Drivers that measure no effort often send zeros.
        if measured is not None and all((np.abs(measured[:, j]) > 0).any() for j in model.driven):
            return measured, False
        commands = recording.series[INPUT].complete("input") if INPUT in recording.series else None
        if commands is None or not commands.fields["input"].any() or len(self.time) < 2:
            if measured is None or np.isnan(measured[:, model.driven]).all(axis=0).any():
                recording.require(TOPIC, "effort")
            assert measured is not None
            idle = [
                model.joint_names[j] for j in model.driven if not np.nanmax(abs(measured[:, j]))
            ]
            raise recording.fault(
                f"the effort of {', '.join(idle)} is zero throughout. Record the efforts, or name"
                " each joint that has no motor under model.passive."
            )
        self._require_whole_efforts()
        # The mean of the held command around each sample, since commands may come faster.
        edges = np.concatenate(
            (self.time[:1], (self.time[1:] + self.time[:-1]) / 2, self.time[-1:])
        )
        times = np.append(commands.time, max(commands.time[-1], edges[-1]) + 1.0)
        efforts = np.zeros(self.position.shape)
        held = commands.fields["input"].T
        for joint, values, limit in zip(model.driven, held, model.input_limits[1], strict=True):
            impulse = np.append(0.0, np.cumsum(np.clip(values, -limit, limit) * np.diff(times)))
            efforts[:, joint] = np.diff(np.interp(edges, times, impulse, np.nan)) / np.diff(edges)
        return efforts, True

    def _require_whole_efforts(self) -> None:
        """Refuse commands with targets, for which the motors' PIDs add to the efforts."""
        series = self.recording.series
        sent = series.get("cmd_joints")
        if sent is None or sent.time is not series[INPUT].time:  # The user named the inputs.
            return
        for name in ("position", "velocity"):
            if name in sent.fields and np.isfinite(sent.fields[name]).any(axis=1).mean() > 0.5:
                raise self.recording.fault(
                    f"it has no measured efforts, and its commands hold {name} targets, for which"
                    " the motors add efforts of their own. Record the efforts. If the commanded"
                    f" ones are all that acts, name them with --map '{INPUT}=…'."
                )

    def _spikes(self) -> Mask:
        """Mark samples with a spike in a position, or in an effort that did not move its joint."""
        found = np.zeros(len(self.time), dtype=bool)
        for column in self.position.T:
            found |= burst_heights(self.time, column) != 0.0
        valid = np.flatnonzero(~found & np.isfinite(self.position).all(axis=1))
        for joint in self.model.driven if len(valid) >= MIN_SAMPLES else ():
            heights = burst_heights(self.time, self.effort[:, joint])
            if heights.any():
                found |= self._without_effect(int(joint), heights, valid)
        return found

    def _without_effect(self, joint: int, heights: Array, valid: NDArray[np.intp]) -> Mask:
        """Mark the spikes of an effort at which the joint's speed takes no step, as it would."""
        time, q, spans = self.time[valid], self.position[valid, joint], np.gradient(self.time)
        q = q if self.model.tree.slides[joint] else np.unwrap(q)
        found = heights != 0.0
        for start, end in true_runs(found):
            reach = max(_RESPONSE_TIME, 2 * (end - start + 1) * spans[start])
            near = self.position[valid[min(np.searchsorted(valid, start), len(valid) - 1)]]
            mobility = np.linalg.pinv(self.model.robot.mass_matrix(near))[joint, joint]
            expected = mobility * heights[start:end] @ spans[start:end]
            knots = self.time[start:end].mean() + reach * np.arange(-2, 3)
            changes = np.diff(np.interp(knots, time, q), 2) / reach  # of the speed
            step = changes[1] - 0.5 * (changes[0] + changes[2])  # beyond a steady acceleration
            found[start:end] = not step * expected > _MIN_RESPONSE * expected**2
        return found

    def _inspect(self, joint: int, rows: NDArray[np.intp]) -> tuple[float, bool]:
        """Check a joint's unit, and return its positions' noise and whether it moves."""
        model, q = self.model, self.position[rows, joint]
        lower, upper = (limits[joint] for limits in model.robot.position_limits)
        slides, room = model.tree.slides[joint], upper - lower
        low, high = np.quantile(q, (0.01, 0.99))
        if max(high - upper, lower - low) > (room if slides else 2 * np.pi):
            unit = "Give metres" if slides else "It is likely in degrees. Give radians"
            raise self.recording.fault(
                f"{model.joint_names[joint]} goes from {q.min():.4g} to {q.max():.4g}, far beyond"
                f" its limits [{lower:.3g}, {upper:.3g}]. {unit}, or name the unit with --map."
            )
        q = q if slides else np.unwrap(q)
        # Third differences leave little of the motion, and 20 times the variance of white noise.
        jerks = np.abs(np.diff(q, 3))
        noise = math.sqrt(np.mean(np.minimum(jerks, np.quantile(jerks, 0.99)) ** 2) / 20.0)
        smallest = 5e-3 * (model.size if slides else 1.0)
        return noise, bool(np.ptp(q) > smallest and np.ptp(q) > 2 * MOTION_THRESHOLD * noise)


@dataclass(frozen=True)
class Window:
    """Complete samples without a gap."""

    log: JointLog
    rows: NDArray[np.intp]
    angle_unit: float = 1.0  # [rad]

    @property
    def time(self) -> Array:
        return self.log.time[self.rows]

    @property
    def duration(self) -> float:
        return float(self.log.time[self.rows[-1]] - self.log.time[self.rows[0]])

    @property
    def usable(self) -> bool:
        return len(self.rows) >= MIN_SAMPLES and self.duration >= MIN_DURATION

    def positions(self) -> Array:
        """Return (joints, samples), with angles that count their turns."""
        q, turns = self.log.position[self.rows].T.copy(), ~self.log.model.tree.slides
        q[turns] = np.unwrap(self.angle_unit * q[turns])
        return q - self.log.zero[:, None]

    def efforts(self) -> Array:
        """Return (joints, samples). A joint without a motor has none, whatever was recorded."""
        efforts, driven = np.zeros((self.log.model.tree.nv, len(self.rows))), self.log.model.driven
        efforts[driven] = self.log.effort[self.rows].T[driven]
        return efforts

    def cut(self, *shares: float) -> list[Window]:
        """Return its parts between these shares of its samples."""
        ends = [round(share * len(self.rows)) for share in shares]
        return [replace(self, rows=self.rows[a:b]) for a, b in itertools.pairwise(ends)]

    def pieces(self, longest: float) -> list[Window]:
        """Return it in equal parts that last about so long [s] at most."""
        count = min(math.ceil(self.duration / longest), len(self.rows) // (2 * MIN_SAMPLES))
        return self.cut(*np.linspace(0.0, 1.0, max(count, 1) + 1))
