"""What each model does when its commands stop."""

import numpy as np
import pytest
from external_plant import stack_of

from robot_dynamics.core.signals import SECOND, JointState
from robot_dynamics.simulation.offline import OfflineDriver

GRIP = 1.0489 * 9.81


def abandoned(model, initial, seconds=5, **plant):
    """Return the states, 100 a second, after one command of zeros."""
    stack = stack_of({"model": model, "initial": initial, "controller": "none", "plant": plant})
    stack.plant.reset()
    stack.plant.receive("cmd", JointState(0, (), np.zeros(stack.model.nu)), 0)
    states = []
    for tick in range(0, 1000 * seconds, 10):
        stack.plant.physics.run_to(tick)
        states.append(stack.plant.physics.x.copy())
    return stack.model.space.split(np.array(states))


@pytest.mark.parametrize("speed", [20.0, -3.0])
@pytest.mark.parametrize(
    ("model", "block", "braking"),
    [
        ({"type": "kinematic_bicycle"}, "speed", 0.7 * 11.5),
        ({"type": "dynamic_bicycle"}, "velocity", 0.7 * GRIP),
        ({"type": "double_integrator", "max_acceleration": 5}, "velocity", 5.0),
    ],
)
def test_it_stops_within_its_braking_distance_and_stays(model, block, braking, speed):
    states = abandoned(model, {block: speed if block == "speed" else [speed, 0]})
    way = np.sign(speed) * states["position"][:, 0]
    assert way[-1] == pytest.approx(0.25 * abs(speed) + speed**2 / (2 * braking), abs=0.03)
    assert np.diff(way).min() > -1e-9 and np.abs(states[block][-1]).max() < 1e-9


def test_a_car_that_brakes_in_a_corner_on_little_grip_comes_to_rest():
    model = {"type": "dynamic_bicycle", "tyres": "pacejka", "friction": 0.4}
    states = abandoned(model, {"velocity": [12, -0.2], "yaw_rate": 0.25}, seconds=7)
    assert states["velocity"][:, 0].min() > -1e-6 and np.abs(states["heading"]).max() < 0.5
    assert np.abs(states["velocity"][-1]).max() < 1e-6


def test_the_filter_expects_the_car_to_brake():
    car = {"model": {"type": "kinematic_bicycle"}, "initial": {"speed": 15}}
    run = OfflineDriver(stack_of(car | {"controller": "none", "duration": 4}))
    run.advance(0.5)
    run.send("cmd", JointState(0, (), np.zeros(2)))
    run.advance()
    log = run.log()
    assert log.truth["speed"][-1] == pytest.approx(0)
    assert log.metrics["nees"] < 2 and "ekf" not in log.counts


def test_a_safe_input_that_is_given_replaces_the_brake():
    states = abandoned({"type": "kinematic_bicycle"}, {"speed": 5}, safe_input=[0, 0])
    assert states["speed"][-1, 0] == 5


def test_a_controller_without_estimates_brakes_the_car():
    reference = {"type": "velocity", "linear": 5}
    stack = stack_of({"model": {"type": "kinematic_bicycle"}, "reference": reference})
    controller, model = stack.estimator_and_controllers[-1], stack.model
    controller.reset()
    x, speeds = model.state(speed=5), []
    for k in range(150):
        stamp, estimate = k * SECOND // 50, x if k == 0 else np.empty(0)
        controller.receive("state/filtered", JointState(stamp, model.space.names, estimate), stamp)
        x = model.step(x, controller.update(stamp)[0][1].position, 0.02)
        speeds.append(x[3])
    assert min(speeds) >= 0 and speeds[-1] < 0.005
