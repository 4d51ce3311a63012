"""The log has every sample that a sensor sent."""

import tracemalloc

import numpy as np
import pytest
from helpers import simulation

import robot_dynamics as rd
from robot_dynamics.core.parts.part import Part
from robot_dynamics.results.log import Log
from robot_dynamics.results.samples import SampleBuffer


class Listener(Part):
    def __init__(self, channel):
        self.inputs, self.signals = (channel,), []

    def receive(self, channel, signal, now):
        self.signals.append(signal)


def test_it_has_what_was_sent_at_its_stamps_and_keeps_that_in_the_folder(tmp_path):
    run = simulation({"duration": 1, "sensors.imu": {"dropout": 0.2, "delay": 0.01}})
    run.attach(imu := Listener(run.stack.robots[""].channels["imu"]))
    run.advance()
    run.log().save(tmp_path)
    samples = Log.load(tmp_path).measurements["imu"]
    assert 170 < len(imu.signals) < 230
    assert samples["time"].tolist() == [signal.stamp / 1e9 for signal in imu.signals]
    for field in ("angular_velocity", "linear_acceleration"):
        assert np.array_equal(samples[field], [getattr(signal, field) for signal in imu.signals])


def test_each_robot_of_a_team_has_its_own_sensors():
    robots = {"a": {"initial": {"position": [3, 0, 0]}}, "b": {}}
    log = rd.simulate("quadrotor_hover", {"duration": 0.1, "robots": robots})
    starts = [log.measurements[f"{name}/odom"]["position"][0, 0] for name in robots]
    assert starts == pytest.approx([3, 0], abs=0.1)


def test_a_long_run_is_neither_held_nor_read_into_memory():
    buffer, count = SampleBuffer(1, 1000, lambda k: (np.full(1000, k),)), 5000
    tracemalloc.start()
    for k in range(count):
        buffer.add(k, k)
    times, rows = buffer.read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 20
    assert np.array_equal(rows[:, -1], np.arange(count)) and times[-1] == (count - 1) / 1e9
