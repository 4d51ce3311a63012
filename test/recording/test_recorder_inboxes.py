"""A compiled sender's signals give the same rows as signals from Python."""

import resource

import numpy as np
import pytest
from helpers import simulation

from robot_dynamics.core.parts.buffers import SignalBuffer
from robot_dynamics.core.signals import EMPTY, JointState
from robot_dynamics.recording.logger.inbox import row_inbox
from robot_dynamics.recording.recorder import Recorder
from robot_dynamics.results.resampling import interpolate
from robot_dynamics.results.samples import SampleBuffer, named_row

JOINTS = JointState(0, ("a", "b", "c"), np.zeros(3), np.zeros(3), EMPTY)


def send(inbox, signal, now):
    inbox.buffer.write(signal)
    inbox.take(now)


@pytest.mark.parametrize("scenario", ["quadrotor_hover", "unicycle_path"])
def test_both_routes_give_the_same_rows_for_spoilt_signals_too(scenario):
    run, rng = simulation({"duration": 1}, scenario), np.random.default_rng(0)
    compiled, python = recorders = Recorder(run.stack), Recorder(run.stack)
    inboxes, in_python, sent = {}, [], []
    receive = compiled.receive
    compiled.receive = lambda *given: (in_python.append(given), receive(*given))

    class Spoiler(Recorder):
        def inbox(self, channel, sent):
            return None

        def receive(self, channel, signal, now):
            buffer = SignalBuffer(signal)
            if channel not in inboxes and len(buffer.values):
                inboxes[channel] = compiled.inbox(channel, buffer)
            buffer.stamp = int(rng.choice([signal.stamp] * 30 + [0, -5, now + 1, now + 10**10]))
            if len(buffer.values) and rng.random() < 0.1:
                buffer.values[rng.integers(len(buffer.values))] = rng.choice([np.nan, np.inf, 1e7])
            signal = buffer.read()
            sent.append(signal)
            python.receive(channel, signal, now)
            if channel in inboxes and inboxes[channel].buffer.fits(signal):
                send(inboxes[channel], signal, now)
            else:
                compiled.receive(channel, signal, now)

    for recorder in recorders:
        recorder.reset()
    run.attach(Spoiler(run.stack))
    run.advance()
    assert not run.failure and 0 < len(in_python) < 0.3 * len(sent)
    for channel in inboxes:
        for pair in zip(*(r.loggers[""].buffers[channel] for r in recorders), strict=True):
            ours, theirs = (np.column_stack(buffer.read()) for buffer in pair)
            assert len(ours) > 10
            np.testing.assert_array_equal(ours, theirs)
    assert compiled.now == python.now > 0


def test_an_inbox_takes_values_by_their_names():
    samples = SampleBuffer(1, 4, named_row(("c", "a"), "velocity", "position"))
    inbox = row_inbox(SignalBuffer(JOINTS), [samples], None)
    send(inbox, JointState(7, JOINTS.name, np.array([1.0, 2, 3]), np.array([4.0, 5, 6])), 7)
    assert np.column_stack(samples.read()).tolist() == [[7e-9, 6, 4, 3, 1]]


@pytest.mark.parametrize(
    "change",
    [
        np.abs,
        np.sqrt,
        np.sort,
        lambda x: 2 * x,
        lambda x: np.minimum(x, 100),
        lambda x: np.where(np.abs(x) < 1e-3, 0, x),
        lambda x: x[:2],
        lambda x: x[5],
    ],
)
def test_a_row_that_is_computed_stays_in_python(change):
    samples = SampleBuffer(1, 3, lambda s: (change(s.position),))
    assert row_inbox(SignalBuffer(JOINTS), [samples], None) is None


@pytest.mark.parametrize("step", [1, 3, 4, 10, 13, 25])
def test_the_samples_around_each_period_are_kept_across_blocks(step):
    samples, stamps = SampleBuffer(10, 500, lambda k: (np.full(500, k),)), range(0, 2000, step)
    for stamp in stamps:
        samples.add(stamp, stamp)
    marks = range(0, stamps[-1] + 1, 10)
    wanted = sorted({k for mark in marks for k in (mark - mark % step, mark + -mark % step)})
    times, rows = samples.read()
    assert rows[:, -1].tolist() == wanted and times.tolist() == [k / 1e9 for k in wanted]


def test_interpolation_is_numpys():
    rng = np.random.default_rng(0)
    times, rows = np.sort(rng.random(20)), rng.normal(size=(20, 3))
    rows[5, 1] = np.nan
    wanted = np.concatenate((times, rng.uniform(-0.5, 1.5, 200)))
    expected = np.column_stack([np.interp(wanted, times, column) for column in rows.T])
    np.testing.assert_allclose(interpolate(wanted, times, rows), expected, atol=1e-14)


def test_rows_stay_in_memory_once_the_disk_is_full():
    samples = SampleBuffer(1, 100, lambda k: (np.full(100, k),))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_001, limits[1]))  # In the middle of a number.
    try:
        for k in range(1000):
            samples.add(k, k)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert samples.read()[1][:, -1].tolist() == list(range(1000))
