"""The share of a path that a vehicle has driven."""

import pytest

import robot_dynamics as rd


def drive(folder, points, changes):
    (folder / "path.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in points))
    plain = {"estimator": "truth", "model.process_noise": {}, "expect": {}}
    return rd.simulate("unicycle_path", {"reference.path": folder / "path.csv"} | plain | changes)


@pytest.mark.parametrize("points", [[(0, 0), (1, 0)], [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]])
def test_a_vehicle_that_stands_makes_no_progress(tmp_path, points):
    changes = {"controller": "none", "plant.rate": 100, "estimator": {"type": "truth", "rate": 10}}
    log = drive(tmp_path, points, changes | {"duration": 30})
    assert log.metrics["progress"] == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("duration", [1, 3, 7])
def test_progress_is_a_share_of_the_length(tmp_path, duration):
    log = drive(tmp_path, [(0, 0), (4, 0)], {"duration": duration})
    assert log.metrics["progress"] == pytest.approx(log.truth["position"][-1, 0] / 4, abs=3e-3)
