"""Peaks are those of every step, whatever the rate of the log."""

import math

import numpy as np
import pytest
from helpers import simulation

import robot_dynamics as rd

slow = pytest.mark.slow
PEAKS = ("_max", "_min", "_peak", "height_loss", "rebound_height", "energy_used", "saturation_time")
KNOCK = {"at": 1.203, "duration": 0.004}


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("quadrotor_figure8", {"events": [KNOCK | {"twist": [1e-4, 0, 0], "push": [0, 0, -0.05]}]}),
        ("arm_tracking", {"events": [KNOCK | {"push": [0, 1, 0]}]}),
        ("bouncing_ball", {}),
        ("unicycle_path", {"obstacles": [{"center": [1, 1], "radius": 0.2}]}),
        pytest.param("racing", {"score_after": 0, "events": []}, marks=slow),
        pytest.param("formation", {"score_after": 1.05}, marks=slow),
    ],
)
def test_a_slow_log_has_the_peaks_of_one_with_every_step(name, changes):
    sparse, dense = (
        rd.simulate(name, changes | {"duration": 2, "plant.truth_rate": rate}) for rate in (1, 1000)
    )
    peaks = {key: value for key, value in dense.metrics.items() if key.endswith(PEAKS)}
    assert len(peaks) >= 3
    assert {key: sparse.metrics[key] for key in peaks} == pytest.approx(peaks, rel=0.03, abs=1e-4)
    if "tilt_max" in peaks:
        lean = np.hypot(*dense.truth["orientation"][:, :2].T).max()
        assert sparse.metrics["tilt_max"] == pytest.approx(2 * math.asin(min(lean, 1)), abs=1e-6)


@pytest.mark.parametrize("model", ["pendulum", "urdf"])
def test_one_command_between_two_rows_of_the_log_is_the_peak(tmp_path, model):
    (tmp_path / "spike.py").write_text(
        "import robot_dynamics as rd\n"
        "class Spike(rd.Controller):\n"
        "    def command(self, t, x):\n"
        "        return self.model.input_limits[1] * (1.5 if abs(t - 0.108) < 1e-6 else 0.0)\n"
    )
    (tmp_path / "run.yaml").write_text("{estimator: truth, controller: 'spike.py:Spike'}")
    limit = {"max_torque": 2} if model == "pendulum" else {}
    log = rd.simulate(tmp_path / "run.yaml", {"model": {"type": model, **limit}, "duration": 0.2})
    assert not log.command["effort"].any()
    assert log.metrics["input_peak"] == 1.5 and log.metrics["effort_peak"] == pytest.approx(1)
    assert 0.0039 < log.metrics["saturation_time"] < 0.01  # A wrist stays at top speed a little.


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("quadrotor_figure8", {"events": [{"at": 1.7, "parameters": {"mass": 50}}]}),
        ("ragdoll", {"allow": []}),
    ],
)
def test_the_verdict_and_the_peaks_do_not_depend_on_when_steps_are_judged(name, changes):
    healths = []
    for stride in (3.0, 0.13):
        run = simulation(changes | {"duration": 3, "score_after": 0}, name)
        while not run.finished:
            run.advance(stride)
            run.stack.plant.flush()
        healths.append(run.stack.plant.health)
    at_once, in_pieces = healths
    assert at_once.failure and at_once.failure == in_pieces.failure
    assert at_once.metrics == in_pieces.metrics


def test_a_run_in_short_strides_hears_of_a_crash_within_half_a_second():
    run = simulation({"controller": "none", "initial.position": [0, 0, 1], "duration": 10})
    for _ in range(11):
        run.advance(0.1)
    assert "crashed" in run.stack.plant.health.failure
