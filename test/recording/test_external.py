"""The record of an external plant, whose clock may jump and whose monitor may be killed."""

import json

import numpy as np
import pytest
from external_plant import EPOCH, stack_of

from robot_dynamics.core.parts.timekeeper import Timekeeper
from robot_dynamics.core.signals import SECOND, JointState, Pose
from robot_dynamics.recording.external import ExternalRecorder
from robot_dynamics.recording.recovery import UNFINISHED, recovered_log

STEP = SECOND // 50


def base(**plant):
    blocks = {"model": "single_integrator", "estimator": "external"}
    return stack_of(blocks | {"plant": {"type": "external", **plant}})


def record(stack, folder, stamps, root=""):
    """The robot moves 1 cm between two stamps. It gets a goal and a command at the eleventh."""
    recorder, names = ExternalRecorder(stack), stack.model.space.names
    recorder.record(folder, root)
    recorder.reset()
    recorder.live.write_to(folder)
    keeper = Timekeeper(recorder, recorder.reset, external=True)
    command = stack.model.ports[0].write
    for k, stamp in enumerate(stamps):
        signals = {"state/filtered": JointState(stamp, names, np.array((0.01 * k, 0.0)))}
        if k == 10:
            signals["goal_pose"] = Pose(0, np.array((1.0, 2.0, 0.0, 0.0, 0.0, 0.0, 1.0)))
            signals["cmd"] = command(stamp, np.array((0.5, 0.25)))
        for channel, signal in signals.items():
            list(keeper.take(channel, signal, k * STEP))
            recorder.keep(channel, signal, keeper.origin + keeper.now)
    return recorder.log({})


def test_a_clock_that_is_set_back_loses_no_row_and_no_goal(tmp_path):
    stamps = [EPOCH + k * STEP - 30 * SECOND * (k >= 50) for k in range(100)]
    log = record(base(), tmp_path, stamps)
    assert log.estimate["position"][:, 0] == pytest.approx(0.01 * np.arange(100))
    assert log.time == pytest.approx(np.arange(100) / 50)
    assert [what for _, what in log.events] == ["goal (1, 2, 0)", "the plant's time jumped"]
    assert json.loads((tmp_path / "live_inputs.jsonl").read_text())["pose"][:2] == [1, 2]


@pytest.mark.parametrize("root", ["", "/robot1"])
def test_the_bag_alone_gives_the_same_log(tmp_path, root):
    stack = base(remap={"cmd": "/base/cmd", "state/filtered": "pose"})
    log = record(stack, tmp_path, [EPOCH + k * STEP for k in range(50)], root)
    recovered = recovered_log(tmp_path, stack)
    assert recovered.failure == UNFINISHED and recovered.events == log.events
    assert len(log.time) == 50 and np.array_equal(recovered.time, log.time)
    assert np.array_equal(recovered.estimate["position"], log.estimate["position"])
    assert np.hstack(list(recovered.command.values()))[-1] == pytest.approx((0.5, 0.25))
