"""Weights on the states that a reference leaves open."""

import numpy as np
import pytest
from helpers import ROOT, stack

import robot_dynamics as rd
from robot_dynamics.control.open_states import implied_states

BOAT = ROOT / "examples" / "boat" / "boat.yaml"


def test_a_boat_on_a_circle_has_its_speed_and_yaw_rate_and_no_sway():
    angles = 2.5 + 0.03 * np.arange(31)  # 0.3 rad/s on a radius of 4 m
    xs = np.full((31, 6), np.nan)
    xs[:, :3] = np.column_stack((4 * np.sin(angles), -4 * np.cos(angles), angles))
    found = implied_states(stack(None, BOAT).model, xs, np.zeros((31, 2)), 0.1, np.isnan(xs[0]))
    assert found[1:-1, 3:] == pytest.approx(np.tile((1.2, 0.0, 0.3), (29, 1)), abs=1e-3)


@pytest.mark.parametrize("controller", ["lqr", pytest.param("mpc", marks=pytest.mark.slow)])
def test_a_weight_on_sway_lowers_it_and_one_on_surge_does_not_slow_the_boat(controller):
    def sail(**weights):
        block = {"type": controller, "state_weights": {"position": 10, **weights}}
        return rd.simulate(
            BOAT, {"controller": block, "estimator": "truth", "duration": 8, "expect": {}}
        )

    plain, steady, paced = sail(), sail(sway=1e3), sail(surge=100)
    assert np.std(steady.truth["sway"]) < 0.8 * np.std(plain.truth["sway"])
    assert paced.metrics["progress"] > 0.97 * plain.metrics["progress"]
    assert not np.allclose(paced.truth["surge"], plain.truth["surge"], atol=0.01)


def test_a_weight_on_the_pose_is_refused_if_only_speeds_are_followed():
    changes = {"reference": {"type": "velocity", "linear": 0.5}, "expect": {}}
    stack(changes | {"controller.state_weights.speed": 2}, "bicycle_path")
    with pytest.raises(rd.InputError, match=r"state_weights\.heading: .* no effect"):
        stack(changes | {"controller.state_weights.heading": 2}, "bicycle_path")
