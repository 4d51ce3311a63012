"""A run's signals, to spoil and give to its estimator again, as its node would."""

import copy
import functools
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from helpers import simulation, stack
from scipy.spatial.transform import Rotation
from urdf_text import limbs, write

from robot_dynamics.core.parts.part import Part
from robot_dynamics.core.parts.timekeeper import Timekeeper
from robot_dynamics.core.signals import SECOND
from robot_dynamics.sensors.reports import covariance_entries

# It turns through ±π after 1.6 s.
TURNING = {"reference": {"type": "velocity", "linear": 0.8, "angular": 2.0}}
TROTTING = {"model.posture": "standing", "reference": {"type": "velocity", "linear": [0.7, 0]}}
GPS = {"measures": "position", "rate": 10, "std": 0.05}
TUMBLING = {"initial.velocity": [1, 0, 0], "initial.angular_velocity": [0, 0, 2]}
# The scenario, its overrides, and the channel that tells where the robot is.
KINDS = {
    "general": ("unicycle_path", TURNING, "odom"),
    "particle": (
        "unicycle_path",
        TURNING | {"estimator": {"type": "particle", "particles": 400}, "sensors.odom.rate": 25},
        "odom",
    ),
    "wheels": ("diff_drive_base", TURNING | {"sensors.gps": GPS}, "measurements/gps"),
    "inertial": ("quadrotor_figure8", {}, "odom"),
    "vehicle": ("quadrotor_figure8", {"estimator.model": "vehicle"}, "odom"),
    # It turns at first. After a start at rest the sound run would know more than one that joins.
    "fixes": ("quadrotor_fixes", {"initial.angular_velocity": [0, 0, 1]}, "measurements/fix"),
    "arm": ("arm_tracking", {}, ""),
    "many joints": ("arm_tracking", {}, ""),
    "floating": ("ragdoll", {"plant.ground": None} | TUMBLING, "odom"),
    "legged": ("quadruped_trot", TROTTING | {"sensors.odom.rate": 50}, "odom"),
    "legs alone": ("quadruped_trot", TROTTING, ""),
    "legs and fixes": (
        "quadruped_trot",
        TROTTING | {"sensors": {"odom": None, "gps": GPS}},
        "measurements/gps",
    ),
    "foreign": ("quadrotor_figure8", {}, "odom"),
}
DURATION = 4


@dataclass
class Arrival:
    time: int
    channel: str
    signal: object


class _Ear(Part):
    name = "ear"

    def __init__(self, inputs):
        self.inputs, self.heard = inputs, []

    def receive(self, channel, signal, now):
        self.heard.append(Arrival(now, channel, signal))


def listen(scenario, overrides):
    """Return all that is sent in a run, in order."""
    run = simulation(overrides | {"expect": {}}, scenario)
    ear = _Ear(tuple(channel for part in run.stack.parts for channel in part.outputs))
    run.attach(ear)
    run.advance()
    assert not run.failure
    return run, ear.heard


class Flight:
    """One kind of filter, what it heard in a sound run, and the truth by stamp."""

    def __init__(self, kind, duration=DURATION, seed=0):
        scenario, overrides, self.fix = KINDS[kind]
        with tempfile.TemporaryDirectory() as folder:
            if kind == "many joints":
                overrides = {"model.path": write(Path(folder), *limbs(33, 3))}
            run, heard = listen(scenario, overrides | {"duration": duration, "seed": seed})
        self.filter = (
            stack({}, "external_ekf") if kind == "foreign" else run.stack
        ).estimator_and_controllers[0]
        inputs = {channel.name for channel in self.filter.inputs}
        self.arrivals = [arrival for arrival in heard if arrival.channel in inputs]
        self.sensors = sorted(inputs & {channel.name for channel in run.stack.plant.measurements})
        self.trigger, self._body = self.filter.trigger.name, bool(run.stack.model.body)
        true = "ground_truth/odom" if self._body else "ground_truth/state"
        self.truth = {a.signal.stamp: a.signal for a in heard if a.channel == true}
        self._counts_from_start = kind == "legs alone"  # Its place and heading, that is.

    @functools.cached_property
    def clean(self):
        """The estimates without a fault. The health stays that of the last other run."""
        health, estimates = getattr(self.filter, "health", None), self.run(self.arrivals)
        self.filter.health = health or self.filter.health
        return estimates

    def run(self, arrivals):
        """Return the estimates, each as its signals by channel."""
        self.filter.reset()
        keeper = Timekeeper(self.filter, self.filter.reset, takes_late=True)
        return [
            dict(self.filter.update(now))
            for arrival in arrivals
            for now in keeper.take(arrival.channel, arrival.signal, arrival.time)
        ]

    @property
    def counts(self):
        return dict(self.filter.health.counts)

    def errors(self, estimates, since=0.0, until=np.inf, delay=0, moved=0.0):
        """Return the size of the error and the NEES a dimension, of the estimates that are known.

        Their stamps are `delay` [ns] after the truth's, and the robot is `moved` along x [m].
        """
        found = []
        for signals in estimates:
            stamp = next(iter(signals.values())).stamp - delay
            if stamp in self.truth and since <= stamp / SECOND < until:
                for error, P in self._error(signals, self.truth[stamp], moved):
                    rows = P.diagonal() > 1e-11
                    if self._counts_from_start:
                        rows[[0, 1, 5]] = False
                    error, P = error[rows], P[np.ix_(rows, rows)]
                    nees = error @ np.linalg.solve(P, error) / len(error)
                    found.append((np.linalg.norm(error), nees))
        return np.array(found).reshape(-1, 2).T

    def _error(self, signals, truth, moved):
        if not self._body and len(x := signals["state/filtered"].position):
            P = np.zeros((len(x), len(x)))
            P[covariance_entries(self.filter.model)] = signals["state/covariance"].position
            yield x - truth.position, P + np.triu(P, 1).T
        elif self._body and (odom := signals["odometry/filtered"]).known:
            turn = Rotation.from_quat(odom.pose[3:]) * Rotation.from_quat(truth.pose[3:]).inv()
            shift = odom.pose[:3] - truth.pose[:3] - (moved, 0, 0)
            P = np.zeros((9, 9))
            P[:6, :6], P[6:, 6:] = odom.pose_covariance, odom.twist_covariance[:3, :3]
            yield np.r_[shift, turn.as_rotvec(), odom.twist[:3] - truth.twist[:3]], P

    def spoilt(self, channels, spoil, every=1, since=0.5, until=np.inf):
        """Return the arrivals, with each such sample of each channel given to `spoil` as a copy."""
        arrivals, seen = [], dict.fromkeys(channels, 0)
        for arrival in self.arrivals:
            if arrival.channel in seen and since <= arrival.time / SECOND < until:
                seen[arrival.channel] += 1
                if seen[arrival.channel] % every == 0:
                    arrival = copy.deepcopy(arrival)
                    arrivals += spoil(arrival) or [arrival]
                    continue
            arrivals.append(arrival)
        return sorted(arrivals, key=lambda arrival: arrival.time)


flight = functools.cache(Flight)


def later(arrivals, delay, stamps=None):
    """Return the arrivals `delay` [ns] later, and stamped that much later unless told otherwise."""
    stamps = delay if stamps is None else stamps
    return [
        Arrival(a.time + delay, a.channel, replace(a.signal, stamp=a.signal.stamp + stamps))
        for a in arrivals
    ]


def numbers(signals):
    """Return all the numbers in an estimate."""
    fields = (getattr(s, name) for s in signals.values() for name in s.__dataclass_fields__)
    return np.concatenate([field.ravel() for field in fields if isinstance(field, np.ndarray)])
