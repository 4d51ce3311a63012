"""What a scenario's expectations and sensors mean for its failures."""

import pytest
from external_plant import stack_of


def criteria(**keys):
    return stack_of({"model": "double_integrator", **keys}).plant.supervisor.context.criteria


@pytest.mark.parametrize(
    ("expect", "allowed"),
    [
        ({"track_margin_min": {"max": 0.5}, "falls": {"min": 0}}, set()),
        ({"track_margin_min": {"min": 0}, "falls": {"max": 0}}, set()),
        ({"track_margin_min": {"min": -0.1}, "falls": {"max": 1}}, {"off_track", "fall"}),
        ({"track_margin_min": {"max": -0.1}, "falls": {"min": 1}}, {"off_track", "fall"}),
    ],
)
def test_only_a_bound_that_names_a_failure_allows_it(expect, allowed):
    assert criteria(expect=expect).allowed == allowed


@pytest.mark.parametrize(
    ("sensor", "distance"),
    [
        ({"std": 1.5}, 3.0 * 2**0.5),  # The model has two axes.
        ({"measures": "position.x", "std": 2.0}, 4.0),
        ({"measures": ["position", "velocity"], "std": {"position": 0.01, "velocity": 5}}, 1.0),
    ],
)
def test_only_the_noise_of_a_position_widens_its_tolerance(sensor, distance):
    assert criteria(sensors={"state": sensor}).distance == pytest.approx(distance)
