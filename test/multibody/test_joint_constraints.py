"""Dry friction and end stops of many joints at once, against SciPy's bounded least squares."""

import numpy as np
import pytest
from scipy.optimize import lsq_linear
from urdf_text import DT, joint, link, origin, run, world_of, write

import robot_dynamics as rd
from robot_dynamics.actuators.motor import ACCELERATION

FRICTION = 0.5


@pytest.mark.parametrize("mimic", [False, True])
@pytest.mark.parametrize("count", [3, 30])
def test_a_chain_sticks_slips_and_rests_on_its_stops_as_the_least_energy_asks(
    tmp_path, count, mimic
):
    """From rest, the impulses are those within their bounds that leave the least kinetic energy."""
    random, elements = np.random.default_rng(count), [link("l0")]
    on_stop = np.arange(count) % 3 == 1
    for i in range(count):
        extra = origin((0.1, 0, 0), random.uniform(-1, 1, 3)) + f'<dynamics friction="{FRICTION}"/>'
        extra += f'<limit lower="{0 if on_stop[i] else -1}" upper="1" effort="99" velocity="99"/>'
        elements += [
            link(f"l{i + 1}"),
            joint(f"j{i}", f"l{i}", f"l{i + 1}", "revolute", extra=extra),
        ]
    if mimic:
        follows = origin((0.1, 0, 0)) + '<mimic joint="j0" multiplier="-2"/>'
        elements += [link("tip"), joint("tip", f"l{count}", "tip", extra=follows)]
    path = write(tmp_path, *elements)
    world, x = world_of(path, False, gravity=0.0, rk4=False)
    x[:] = 0.0
    root = np.linalg.inv(np.linalg.cholesky(rd.Robot.from_urdf(path).mass_matrix(x[:count])))
    bounds = -FRICTION, np.where(on_stop, np.inf, FRICTION)
    for torques in random.normal(0, 2 * FRICTION, (20, count)):  # Each starts from a wrong guess.
        found = lsq_linear(root, -root @ torques, bounds, "bvls", tol=1e-14, max_iter=1000)
        world.drives[:, ACCELERATION] = 0.0  # The step would extrapolate v from it for C v.
        speeds = run(world, x, DT, torques)[1, count:]
        np.testing.assert_allclose(speeds, DT * root.T @ root @ (torques + found.x), atol=1e-9)
        assert not speeds[(found.active_mask == 0) & ~on_stop].any()
