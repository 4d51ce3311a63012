"""Cables, beside the catenary, the pendulum, Atwood's machine and the cantilever."""

import numpy as np
import pytest
from helpers import ROBOTS
from ropes import HOOK, ball, off_the_catenary, rope, simulate

import robot_dynamics as rd
from robot_dynamics.core.errors import InputError


def test_a_cable_starts_and_stays_in_its_catenary():
    points = simulate(0.5, rope=rope(links=50, end=[2.7, 0, 2])).truth["rope_points"]
    assert max(map(off_the_catenary, points)) < 0.001


@pytest.mark.slow
def test_a_cable_falls_into_its_catenary():
    log = simulate(12.0, rope=rope(links=50, end=[2.7, 0, 2], through=[[2.35, 0.2, 2.29]]))
    assert off_the_catenary(log.truth["rope_points"][0]) > 1.0
    assert off_the_catenary(log.truth["rope_points"][-1]) < 0.01


def test_a_heavy_load_on_a_light_cable_is_a_pendulum():
    load = ball(1000.0, [2 + np.sin(0.1), 0, 2 - np.cos(0.1)])
    log = simulate(2.0, rope=rope(0.01, end="load"), load=load)
    expected = np.sin(0.1 * np.cos(np.sqrt(9.81) * (1 - 0.1**2 / 16) * log.time))
    assert log.truth["load_position"][:, 0] - 2 == pytest.approx(expected, abs=1e-3)


def test_a_slack_cable_catches_a_load_and_gives_it_no_energy():
    log = simulate(1.5, rope=rope(0.01, end="load"), load=ball(100.0, [2.3, 0, 1.9]))
    p, v = log.truth["load_position"], log.truth["load_velocity"]
    assert np.linalg.norm(p - HOOK, axis=1).max() == pytest.approx(1.0, abs=1e-6)
    assert np.diff(9.81 * p[:, 2] + 0.5 * (v**2).sum(axis=1)).max() < 0.01


@pytest.mark.slow
def test_two_loads_over_a_smooth_bar_are_atwoods_machine():
    bar = {
        "cylinder": [0.1, 0.5],
        "position": HOOK,
        "orientation": [np.pi / 2, 0, 0],
        "friction": 0,
    }
    over = [[2 - 0.107 * np.cos(a), 0, 2 + 0.107 * np.sin(a)] for a in np.linspace(0, np.pi, 9)]
    cable = rope(0.01, length=1.94, links=60, start="a", end="b", through=over)
    loads = {"a": ball(2.0, [1.893, 0, 1.2]), "b": ball(1.0, [2.107, 0, 1.2])}
    log = simulate(0.5, bar=bar, rope=cable, **loads)
    assert log.truth["a_velocity"][-1, 2] == pytest.approx(-0.5 * 9.81 / 3, rel=0.08)


def test_a_stiff_cable_on_two_supports_sags_as_a_beam():
    """One end hangs from a long thread, so that it can move in as the beam bends."""
    beam = rope(end="weight", stiffness=2.0, damping=0.05)
    thread = rope(1e-4, links=1, start=[3, 0, 3], end="weight")
    log = simulate(1.0, rope=beam, thread=thread, weight=ball(0.01, [3, 0, 2]))
    sag = 2 - log.truth["rope_points"][-1, 10, 2]
    assert sag == pytest.approx(5 * 0.1 * 9.81 / (384 * 2.0), rel=0.02)


def test_slack_lies_on_the_ground():
    points = simulate(0.5, rope=rope(start=[2, 0, 0.2], end=[2.4, 0, 0.2])).truth["rope_points"]
    assert points[..., 2].min() > 0.0
    assert (points[-1, :, 2] < 0.006).sum() >= 5


def test_a_multirotor_lifts_a_slung_load():
    corners = [[0.15, 0.15, 0], [0.15, -0.15, 0], [-0.15, -0.15, 0], [-0.15, 0.15, 0]]
    rotors = {f"rotor_{i}": {"type": "rotor", "position": p} for i, p in enumerate(corners)}
    model = {"type": "urdf", "path": str(ROBOTS / "ball.urdf"), "actuators": rotors}
    log = rd.simulate({
        "model": model,
        "world": {"objects": {
            "rope": rope(0.01, length=0.8, links=8, start="base_link", end="load"),
            "load": ball(0.15, [0.4, 0, 0.04]),
        }},
        "reference": {"type": "hover", "position": [0.4, 0, 2]},
        "duration": 6,
    })  # fmt: skip
    assert log.passed
    assert log.truth["position"][-1] == pytest.approx((0.4, 0, 2), abs=0.05)
    assert log.truth["load_position"][-1, 2] == pytest.approx(1.2, abs=0.05)


@pytest.mark.parametrize(
    ("model", "cable", "problem"),
    [
        ("urdf", rope(end=[4, 0, 2]), r"cable\.length: 1 m is too short for the 2 m"),
        ("urdf", rope(start="tol"), r"cable\.start: .* Did you mean 'tool'"),
        ("urdf", rope(links=1, end=[2.5, 0, 2]), r"cable\.links: so few links"),
        ("quadrotor", rope(start="base_link"), "only one from a file can feel a cable"),
    ],
)
def test_a_cable_that_cannot_hang_is_refused(model, cable, problem):
    with pytest.raises(InputError, match=problem):
        rd.simulate({"model": model, "world": {"objects": {"rope": cable}}})


def test_a_slack_cable_starts_on_a_fixed_cylinder_under_it():
    table = {"cylinder": [0.6, 1.8], "position": [2.3, 0, 0.9]}
    points = simulate(0.01, rope=rope(end=[2.5, 0, 2]), table=table).truth["rope_points"]
    assert points[0, :, 2].min() == pytest.approx(1.805, abs=0.01)
