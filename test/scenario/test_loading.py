import sys

import numpy as np
import pytest
from helpers import stack

import robot_dynamics as rd
from robot_dynamics.scenario.source import load, parse_overrides

MODEL = "model: {type: quadrotor}\n"
BOMB = "a0: &a0 [1, 1]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(30)
)


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "s.yaml").write_text(text, encoding)
        return tmp_path / "s.yaml"

    return write


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODEL + "duraton: 5", r"s.yaml:2: duraton: unknown key. Did you mean 'duration'"),
        ("Model: quadrotor", r"s.yaml:1: Model: unknown key. Did you mean 'model'"),
        (MODEL + "sensors:\n  odom:\n    rat: 5", r"s.yaml:4: sensors.odom.rat: .* mean 'rate'"),
        ("model:\n  type: quadrotor\n  mass: -1", r"s.yaml:3: model.mass: got -1; .*\[kg\]"),
        ("model: {type: quadrotor, mass: true}", "model.mass: got true"),
        ("model: {type: quadrotor, mass: .nan}", "model.mass: got nan; it should be a finite"),
        (
            "model: {type: quadrotor, mass: '0,5'}",
            "model.mass: got '0,5'; it should be a valid number",
        ),
        ("model: {type: quadrotor, inertia: [1, 1, 3]}", "model.inertia: no body has the inertia"),
        ("model: {type: quadrotor, inertia: [1, 1]}", "model.inertia: got .* too few"),
        ("model: {type: quadrotor, preset: crazyflie, mass: 2}", "too little to fly"),
        ("model: {mass: 2}", "model.type: this key is required"),
        (MODEL + "plant: {parameters: {mass: 0}}", "s.yaml:2: plant.parameters.mass: got 0"),
        (MODEL + "sensors: {imu: {rate: 300}}", r"sensors.imu.rate: 300 Hz .* Use 250 or 500"),
        (MODEL + "sensors: {imu: {rate: 4000}}", r"sensors.imu.rate: .* Use 1000,"),
        (MODEL + "sensors: {odom: null}", "the EKF needs odometry"),
        (MODEL + "controller: {rate: 500}", "controller.rate: estimates come at only 250 Hz"),
        (MODEL + "controller: {type: pid}", "controller.type: unknown controller 'pid'"),
        (MODEL + "reference: {type: 8}", "reference.type: got 8. Choose from: .* figure8"),
        (MODEL + "estimator: {type: null}", "estimator.type: got null. Choose from: .* truth"),
        (MODEL + "controller: {type: mine.py:Mine}", r"there is no file .*mine.py"),
        (MODEL + "controller: external", "controller.type: an external node needs ROS"),
        (
            MODEL + "controller: [{type: cascade}, {type: cascade}]",
            "controller.1: .* already sends",
        ),
        (MODEL + "reference: {type: file}", "s.yaml:2: reference.path: this key is required"),
        (
            MODEL + "reference: {type: file, path: no.csv}",
            r"reference.path: there is no file .*no.csv",
        ),
        (MODEL + "initial: {pos: [0, 0, 1]}", "initial.pos: unknown state"),
        (MODEL + "initial: {position: [0, 0, -1]}", "initial.position: .* below the ground"),
        (MODEL + "initial: {orientation: [0, 0, 0, 0]}", "zero quaternion"),
        (
            MODEL + "events:\n- {at: 1, push: [0, 1, 0]}\n- {at: 2}",
            "s.yaml:4: events.1: .* does nothing",
        ),
        (
            MODEL + "events: [{at: 1, psh: [0, 1, 0]}]",
            "events.0.psh: unknown key. Did you mean 'push'",
        ),
        (MODEL + "plant: {process_noise: {speed: 1}}", "plant.process_noise.speed: unknown name"),
        (MODEL + "expect: {rmse: {max: 1}}", "expect.rmse: unknown metric"),
        (MODEL + "expect: {nees: 1}", "expect.nees: got 1; it should be a block"),
        (MODEL + "duration: 1e9", "duration: got 1000000000.0; it should be less than"),
        (MODEL + "version: 2", "this release reads version 1"),
        (MODEL + "seed: 1\nseed: 2", "s.yaml:3: seed: given twice, first on line 2"),
        ("model:\n\ttype: quadrotor", "s.yaml:2: .* Indent with spaces"),
        ("model: {type: quadrotor\nseed: 1", "s.yaml:2: not valid YAML"),
        ("", "holds nothing"),
        (BOMB, "past the limits"),
        ("a: &a [*a]", "past the limits"),
        ("[" * 5000, "nested deeper"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_input_names_the_place_and_the_fix(write, text, message):
    with pytest.raises(rd.InputError, match=message):
        rd.simulate(write(text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_way_to_write_a_float_is_good(write, encoding):
    text = "model: {type: quadrotor, mass: 5, motor_lag: 1e-3, gravity: 1E1}\r\n"
    text += "duration: .5\r\nplant:\r\n"
    built = stack(scenario=write(text, encoding))
    values = built.model.parameters
    assert (values.mass, values.motor_lag, values.gravity, built.duration) == (5, 0.001, 10, 0.5)


def test_a_model_alone_is_a_scenario(write):
    log = rd.simulate(write("model: quadrotor"), {"duration": np.float32(4), "seed": np.int64(3)})
    assert log.passed and log.truth["position"][-1] == pytest.approx([0, 0, 1], abs=0.03)


def test_overrides_merge_but_a_new_type_starts_afresh_in_either_order():
    overrides = parse_overrides(
        ["reference.radius=2", "reference.type=circle", "sensors.odom.rate=5e1"]
    )
    data = load("quadrotor_figure8", overrides).data
    assert data["reference"] == {"type": "circle", "radius": 2}
    assert data["sensors"]["odom"] == {"rate": 50, "position_std": 0.02}
    assert load("quadrotor_wind", {"events.0.at": 3, "expect": {}}).data["events"][0]["at"] == 3


def test_paths_are_relative_to_the_file_or_in_overrides_to_the_working_directory(
    write, monkeypatch
):
    file = write(MODEL + "reference: {type: file, path: a.csv}")
    (file.parent / "elsewhere").mkdir()
    monkeypatch.chdir(file.parent / "elsewhere")
    assert load(file).data["reference"]["path"] == str(file.parent / "a.csv")
    overridden = load(file, {"reference.path": "b.csv"})
    assert overridden.data["reference"]["path"] == str(file.parent / "elsewhere" / "b.csv")


def test_a_robots_own_block_may_be_short_like_any_other(write):
    file = write(MODEL + "robots: {a: {controller: mine.py:Mine}, b: {estimator: truth}}")
    robots = load(file, {"robots.b.estimator.rate": 100}).data["robots"]
    assert robots["a"]["controller"] == {"type": f"{file.parent / 'mine.py'}:Mine"}
    assert robots["b"]["estimator"] == {"type": "truth", "rate": 100}


def test_a_loop_keeps_its_links_under_a_new_type():
    model = {"type": "urdf", "loops": {"pin": {"link": "tool"}}}
    loops = load({"model": model}, {"model.loops.pin.type": "fixed"}).data["model"]["loops"]
    assert loops == {"pin": {"link": "tool", "type": "fixed"}}


def test_a_xacro_argument_named_type_leaves_the_others_alone(write):
    file = write("model: {type: urdf, xacro_args: {type: short, prefix: left_}}")
    model = load(file, {"model.xacro_args.type": "long"}).data["model"]
    assert model["xacro_args"] == {"type": "long", "prefix": "left_"}


def test_importing_a_file_beside_the_script_keeps_the_search_order(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(
        "from robot_dynamics.robots.mechanisms.pendulum import Pendulum"
    )
    monkeypatch.syspath_prepend(tmp_path)
    before = list(sys.path)
    assert rd.model(f"{tmp_path}/mine.py:Pendulum").nx == 2
    assert sys.path == before


def test_a_saved_scenario_reads_back_the_same(tmp_path):
    source = load("quadrotor_wind", {"description": "1e3", "model.rotor_drag": [1e-7, 0.1 + 0.2]})
    assert load(source.save(tmp_path)).data == source.data


def test_a_xacro_argument_or_a_topic_named_path_is_kept_as_written(write):
    file = write("model: {type: urdf, xacro_args: {path: left, packages: {a: b}}}")
    assert load(file).data["model"]["xacro_args"] == {"path": "left", "packages": {"a": "b"}}
    data = load(file, parse_overrides(["model.xacro_args.path=x/y", "plant.remap.path=plan"])).data
    assert (data["model"]["xacro_args"]["path"], data["plant"]["remap"]["path"]) == ("x/y", "plan")


def test_types_and_choices_may_be_in_any_letter_case(write):
    text = "model: {type: Pendulum}\nestimator: Truth\ncontroller: [LQR]\nplant: {type: Simulated}"
    built = stack(scenario=write(text))
    assert type(built.model) is type(rd.model("pendulum"))
    assert [type(part).__name__ for part in built.estimator_and_controllers] == ["Lqr"]
    assert type(rd.model("CartPole")) is type(rd.model("cart_pole"))
    assert rd.model("Quadrotor", preset="Crazyflie").parameters.mass == 0.03
    assert load("Racing", {"reference.type": "Figure-8"}).data["reference"] == {"type": "figure8"}
