"""Where a robot starts among fixed objects and a map's walls."""

import numpy as np
import pytest
from PIL import Image

import robot_dynamics as rd


@pytest.mark.parametrize(
    ("shape", "top"), [({"sphere": 1}, 1), ({"cylinder": [1, 0.6]}, 0.3), ({"box": [1] * 3}, 0.5)]
)
def test_a_quadrotor_starts_on_top_of_a_fixed_object(shape, top):
    sim = rd.Simulation({"model": "quadrotor"}, {"world.objects.a": shape | {"position": [0] * 3}})
    assert sim.truth["position"][2] == pytest.approx(top, rel=0.02)


@pytest.mark.parametrize("place", [[1.05, 1], [1.05, 1, 0.5], [2.5, 1]])
def test_a_robot_that_starts_inside_a_maps_wall_is_refused(tmp_path, place):
    pixels = np.full((20, 40), 254, np.uint8)
    pixels[:, 10] = pixels[:, 20:30] = pixels[::2, 30] = 0
    Image.fromarray(pixels).save(tmp_path / "room.pgm")
    (path := tmp_path / "room.yaml").write_text(
        "{image: room.pgm, resolution: 0.1, origin: [0, 0, 0], negate: 0, occupied_thresh: 0.65,"
        " free_thresh: 0.25}"
    )
    with pytest.raises(rd.InputError, match=r"initial\.position: .* inside a wall of the map"):
        rd.Simulation("bouncing_ball", {"world.map": str(path), "initial.position": place})
    rd.Simulation("bouncing_ball", {"world.map": str(path), "initial.position": [0.5, 1]})


def test_a_lumped_quadruped_stands_on_a_box_that_it_is_told_of():
    stage = {"box": [2, 2, 0.3], "position": [0, 0, 0.15]}
    log = rd.simulate({"model": "quadruped_srb", "duration": 1}, {"world.objects.stage": stage})
    assert not log.failure and np.ptp(log.truth["position"][:, 2]) < 0.01
