import pytest
from helpers import stack

from robot_dynamics.core.parts.reset_order import ResetOrder
from robot_dynamics.core.parts.timekeeper import Timekeeper
from robot_dynamics.core.signals import Signal
from robot_dynamics.recording.recorder import Recorder


@pytest.mark.parametrize("reference_first", [True, False])
def test_a_recorder_keeps_the_first_samples_after_a_reset(reference_first):
    run = stack()
    recorder, plant = Recorder(run), run.plant
    recorder.reset()
    keeper = Timekeeper(recorder, recorder.reset)
    order = ResetOrder("ground_truth/state", {channel.name for channel in plant.outputs})
    for end in (500_000_000, 200_000_000):
        plant.reset()
        for now in plant.ticks(end):
            for sent in plant.update(now)[:: 1 if reference_first else -1]:
                for channel, signal in order.take(*sent):
                    list(keeper.take(channel, signal, 0))
    for channel in ("ground_truth/state", "reference", "odom"):
        times, _ = recorder.loggers[""].buffers[channel][0].read()
        assert times == pytest.approx([i / 50 for i in range(11)])


def test_a_stream_with_one_wrong_stamp_is_passed_on_whole_and_in_order():
    order, passed = ResetOrder("clock", ("clock", "other")), []
    stamps = [*range(1, 20), 0, *range(21, 40)]
    for now, stamp in enumerate(stamps, 1):
        passed += order.take("other", Signal(stamp)) + order.take("clock", Signal(now))
    assert [signal.stamp for channel, signal in passed if channel == "other"] == stamps
