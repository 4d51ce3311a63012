"""Rotors as actuators: on URDFs, and on the quadrotor."""

import numpy as np
import pytest
from drones import drone, fly, ring
from helpers import distance, robot
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.spatial.transform import Rotation
from urdf_text import joint, link, write

import robot_dynamics as rd
from robot_dynamics.cli.recordings import require_replayable
from robot_dynamics.core.jit import kernel
from robot_dynamics.core.signals import EMPTY, JointState
from robot_dynamics.robots.multirotor import allocation, x_frame
from robot_dynamics.robots.multirotor.airframe import Airframe

BIRD = rd.model("quadrotor", preset="hummingbird")
KEYS = ("thrust_coefficient", "moment_coefficient", "motor_lag", "max_rotor_speed", "rotor_drag")
PUSHER = {"pusher": {"type": "rotor", "position": [-0.4, 0, 0], "axis": [1, 0, 0]}}


def urdf(path, actuators):
    return {"type": "urdf", "path": path, "actuators": actuators}


def bird_as_urdf(folder):
    rotors = ring(4, 0.17, **{key: getattr(BIRD.parameters, key) for key in KEYS})
    rotors["rotor_1"]["spin"] = "cw"
    return urdf(drone(folder, 0.5, BIRD.parameters.inertia), rotors)


def constant(folder, u):
    (folder / "constant.py").write_text(
        "import robot_dynamics as rd\n"
        "class Constant(rd.Controller):\n"
        f"    def command(self, t, x): return {list(map(float, u))}\n"
    )
    return f"{folder}/constant.py:Constant"


@pytest.mark.parametrize(
    ("count", "body"),
    [
        (4, {}),
        (6, {}),
        (4, {"center": (0.05, -0.03, 0.02)}),
        (4, {"arm": True}),
        (4, {"inertia": (1, 1, 1)}),  # Its rotors can hardly turn it.
        pytest.param(4, {"mass": 0.03, "inertia": (2e-5, 2e-5, 3e-5)}, marks=pytest.mark.slow),
        pytest.param(8, {"mass": 40, "inertia": (1, 1, 1.8)}, marks=pytest.mark.slow),
        pytest.param(5, {"shape": ""}, marks=pytest.mark.slow),
    ],
)
def test_a_urdf_with_rotors_hovers_from_a_scenario_alone(tmp_path, count, body):
    log = fly(tmp_path, urdf(drone(tmp_path, **body), ring(count)))
    assert log.passed, log.failure
    start = log.truth["position"][0]
    assert_allclose(log.truth["position"][-1], start + np.array((0, 0, 1)), atol=0.03)
    assert distance(log).max() < 0.08
    assert Rotation.from_quat(log.truth["orientation"][-1]).magnitude() < 0.05
    assert log.metrics["energy_used"] > 0 and 0.2 < log.metrics["effort_peak"] < 1
    if "joint_position" in log.truth:
        assert np.abs(log.truth["joint_position"]).max() < 0.05


def test_a_hexarotor_follows_a_circle_in_wind_with_a_load_that_it_is_not_told_of(tmp_path):
    plant = {"wind": [3, 0, 0], "parameters": {"payload": {"base_link": 0.3}}}
    model = urdf(drone(tmp_path), ring(6))
    log = fly(tmp_path, model, reference="circle", plant=plant, duration=8)
    assert log.passed and distance(log, after=4).max() < 0.05
    thrust = sum(log.command[f"rotor_{i}_thrust"][log.time > 4].mean() for i in range(1, 7))
    assert thrust == pytest.approx(1.8 * 9.81, rel=0.03)


def test_four_rotor_actuators_are_the_quadrotor_s_equations(tmp_path):
    block, random = bird_as_urdf(tmp_path), np.random.default_rng(0)
    model = rd.model(block.pop("type"), **block)
    x = BIRD.state(**{name: random.normal(size=3) for name in list(BIRD.space.blocks)[:4]})
    x[13:], thrusts = random.uniform(300, 600, 4), random.uniform(0.5, 3, 4)
    wrench = Airframe(BIRD, x).mixer @ thrusts
    assert_allclose(model.f(x, thrusts), BIRD.f(x, wrench), rtol=1e-9, atol=1e-9)


def test_the_plant_flies_them_as_it_does_the_quadrotor_and_wind_acts(tmp_path):
    thrusts = 0.5 * 9.81 / 4 * np.array((1.002, 1.0, 0.999, 1.001))
    wrench = Airframe(BIRD, BIRD.state()).mixer @ thrusts
    blocks = {"initial.position": [0, 0, 5], "plant.wind": [4, -2, 1], "duration": 1}
    ours = fly(tmp_path, bird_as_urdf(tmp_path), controller=constant(tmp_path, thrusts), **blocks)
    model = {"type": "quadrotor", "preset": "hummingbird"}
    theirs = fly(tmp_path, model, controller=constant(tmp_path, wrench), **blocks)
    assert ours.truth["velocity"][-1, 0] > 1
    for name in ("position", "orientation", "velocity"):  # A step holds the rotors' wrench.
        assert_allclose(ours.truth[name], theirs.truth[name], atol=3e-3)
    assert ours.metrics["energy_used"] == pytest.approx(theirs.metrics["energy_used"], rel=1e-3)


def test_a_batch_steps_as_the_equations_do(tmp_path):
    (tmp_path / "run.yaml").write_text("initial: {position: [0, 0, 5]}")
    pushed = {"type": "quadrotor", "actuators": PUSHER}
    for block, u in ((bird_as_urdf(tmp_path), [1.3, 1.2, 1.3, 1.25]), (pushed, [5, 0, 0, 0, 2])):
        batch = rd.Batch(tmp_path / "run.yaml", 3, {"model": block})
        expected = batch.model.rollout(batch.x[0], [u] * 200, 1e-3)[-1]
        batch.step(u, 200)
        assert_allclose(batch.x[2], expected, rtol=1e-3, atol=2e-3)


def test_a_pusher_accelerates_the_quadrotor_and_rests_under_the_cascade(tmp_path):
    model = {
        "type": "quadrotor",
        "rotors": False,
        "actuators": {
            "pusher": PUSHER["pusher"]
            | {"rotor_drag": [0, 0], "moment_coefficient": 0, "motor_lag": 0.1}
        },
    }
    controller = constant(tmp_path, [0.5 * 9.81, 0, 0, 0, 1.0])
    log = fly(tmp_path, model, controller=controller, duration=2, initial={"position": [0, 0, 5]})
    # The thrust is (1 - exp(-t / lag))², whose integral falls 1.5 lags short of t.
    assert_allclose(log.truth["velocity"][-1], [(2 - 0.15) / 0.5, 0, 0], atol=0.02)
    log = fly(tmp_path, {"type": "quadrotor", "actuators": PUSHER})
    assert log.passed and distance(log).max() < 0.05 and not log.truth["pusher_speed"].any()


def test_an_arm_with_a_fan_on_its_tool_tracks_as_one_without():
    short = {"duration": 1, "expect": {}}
    fan = {"model.actuators": {"fan": {"type": "rotor", "link": "tool"}}}
    plain, fanned = (rd.simulate("arm_tracking", short | more) for more in ({}, fan))
    assert_allclose(fanned.truth["joint_position"], plain.truth["joint_position"], atol=1e-3)


@pytest.mark.parametrize(
    "blocks",
    [
        {"controller": [{"type": "computed_torque"}, {"type": "barrier"}]},
        {"reference": {"type": "state", "target": {"joint_position": {"spin": 7}}}},
    ],
)
def test_an_idle_fan_changes_neither_a_filtered_command_nor_a_planned_turn(tmp_path, blocks):
    limit = '<limit lower="-1" upper="1" effort="20" velocity="5"/>'
    path = write(
        tmp_path,
        *(link(name, 1, (0.01, 0.01, 0.01)) for name in ("base", "table", "tool")),
        joint("spin", "base", "table", "continuous", extra='<limit effort="20" velocity="9"/>'),
        joint("tilt", "table", "tool", "revolute", extra=limit),
    )
    plain, fanned = (
        fly(tmp_path, urdf(path, actuators), duration=0.5, **{"reference": "sweep"} | blocks)
        for actuators in ({}, {"fan": {"type": "rotor", "link": "tool"}})
    )
    assert not fanned.failure and np.ptp(plain.truth["joint_position"], axis=0).max() > 0.01
    assert_allclose(fanned.truth["joint_position"], plain.truth["joint_position"], atol=2e-3)


def test_replaying_the_commands_of_a_urdf_s_rotors_is_refused_with_the_reason(tmp_path):
    (tmp_path / "run.yaml").write_text("{}")
    flying = robot({"model": urdf(drone(tmp_path), ring(4))}, tmp_path / "run.yaml")
    with pytest.raises(rd.InputError, match=r"model\.actuators .* 'replay --ekf'"):
        require_replayable(flying)


def test_rotors_stop_when_commands_do(tmp_path):
    (tmp_path / "run.yaml").write_text("{}")
    plant = robot({"model": urdf(drone(tmp_path, arm=True), ring(4))}, tmp_path / "run.yaml").plant
    plant.reset()
    plant.receive("cmd_actuators", JointState(0, (), np.ones(4), EMPTY, EMPTY), 0)
    speeds = {}
    for now in plant.ticks(600_000_000):
        plant.update(now)
        speeds[now // 1_000_000] = plant.physics.x[-4:].copy()
    assert speeds[240].min() > 50 and speeds[600].max() < 1e-2


@pytest.mark.parametrize("controller", ["lqr", pytest.param("mpc", marks=pytest.mark.slow)])
def test_general_controllers_fly_a_urdf_on_its_rotors(tmp_path, controller):
    model, start = urdf(drone(tmp_path), ring(4)), {"position": [0, 0, 1]}
    reference = {"type": "hover", "position": [0.5, 0, 1.5]}
    log = fly(
        tmp_path, model, controller=controller, reference=reference, initial=start, duration=3
    )
    assert log.passed and distance(log).max() < 0.05


@kernel
def allocate(rotors, wrench, thrusts):
    allocation.allocate(rotors, wrench, thrusts)


WRENCHES = st.tuples(st.floats(-10, 80), *[st.floats(-5, 5)] * 2, st.floats(-1, 1))


@settings(deadline=None)
@given(WRENCHES)
def test_the_general_allocation_is_the_quadrotor_s_closed_form(wrench):
    allocate(Airframe(BIRD, BIRD.state()).table, wrench, thrusts := np.empty(4))
    assert_allclose(thrusts, x_frame.allocate(wrench, BIRD.p), atol=1e-7)


@pytest.mark.parametrize("count", [4, 6])
def test_allocation_is_exact_until_yaw_gives_way(tmp_path, count):
    model = rd.model("urdf", path=drone(tmp_path, center=(0.03, 0.02, 0)), actuators=ring(count))
    airframe, thrusts = Airframe(model, model.state()), np.empty(count)
    allocate(airframe.table, wanted := (16.0, 0.2, -0.3, 0.05), thrusts)
    assert_allclose(airframe.mixer @ thrusts, wanted)
    allocate(airframe.table, (*wanted[:3], 9.0), thrusts)
    mixer, most = airframe.mixer, model.input_limits[1, 0]
    best = linprog(-mixer[3], A_eq=mixer[:3], b_eq=wanted[:3], bounds=(0, most))
    assert_allclose(mixer[:3] @ thrusts, wanted[:3])
    assert thrusts.min() == pytest.approx(0, abs=1e-9) and thrusts.max() <= most
    assert wanted[3] < mixer[3] @ thrusts <= -best.fun + 1e-9
    if count == 4:  # With more, least squares leaves some of their freedom unused.
        assert mixer[3] @ thrusts == pytest.approx(-best.fun)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3), (3, 0, 2, 1)])
def test_default_spins_alternate_in_any_order_of_listing(tmp_path, order):
    rotors = list(ring(4).items())
    model = rd.model("urdf", path=drone(tmp_path), actuators=dict(rotors[i] for i in order))
    spins = [model.parameters.actuators[name]["spin"] for name, _ in rotors]
    assert spins in (["cw", "ccw"] * 2, ["ccw", "cw"] * 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.floating": False}, "rotor_1.*fixed to the world.*floating: true"),
        ({"model.actuators.rotor_1.link": "bse_link"}, r"rotor_1\.link.*Did you mean 'base_link'"),
        ({"model.actuators.rotor_1.type": "roter"}, r"rotor_1\.type.*Did you mean 'rotor'"),
        ({"model.actuators.rotor_1.axis": [0, 0, 0]}, r"rotor_1\.axis.*no direction"),
        ({"model.actuators.rotor_1.spinn": "cw"}, "Did you mean 'spin'"),
        ({"model.actuators": ring(4, spin="cw")}, "independently"),
        ({"model.actuators": ring(4, 0.0)}, "independently"),
        ({"model.actuators.rotor_4.axis": [1, 0, 0]}, "four or more"),
        (
            {"model.actuators": ring(4, thrust_coefficient=1e-6, max_rotor_speed=1e3)},
            "too little to fly a weight of 17.7 N",
        ),
        ({"model.actuators": {"a b": {"type": "rotor"}}}, "name is a letter"),
        ({"plant.parameters.actuators": {"rotor_9": {}}}, "unknown actuator"),
    ],
)
def test_mistakes_name_the_fix(tmp_path, changes, message):
    with pytest.raises(rd.InputError, match=message):
        fly(tmp_path, urdf(drone(tmp_path, arm=True), ring(4)), **changes)
