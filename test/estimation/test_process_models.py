"""Each process takes any sensor, and any free body gets the inertial one."""

import numpy as np
import pytest
from helpers import simulation, stack
from urdf_text import link, write

import robot_dynamics as rd

slow = pytest.mark.slow
CODE = """
import robot_dynamics as rd


class Ruler(rd.Sensor):
    outputs = ("x [m]",)

    def measure(self, states):
        return states.odometry(self.frame)[:, 0]


class Hopper(rd.FreeBody):
    inputs = {"thrust [N]": (0, 40)}

    def wrench(x, u, p, frame):
        return 0, 0, u[0], 0, 0, 0
"""
FIX = {"odom": None, "fix": {"measures": "position", "rate": 10, "std": 0.02}}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "own.py").write_text(CODE)
    return tmp_path / "own.py"


@pytest.mark.parametrize(
    ("scenario", "overrides"),
    [
        ("unicycle_path", {}),
        ("quadrotor_hover", {}),
        ("quadrotor_hover", {"estimator.model": "vehicle"}),
        ("quadrotor_fixes", {}),
        ("arm_tracking", {"sensors.ruler.link": "forearm"}),
        ("diff_drive_base", {}),
        pytest.param("quadruped_trot", {}, marks=slow),
    ],
)
def test_every_process_learns_the_bias_of_a_sensor_that_it_does_not_know(file, scenario, overrides):
    ruler = {"type": f"{file}:Ruler", "std": 0.01, "bias_std": 0.5, "rate": 50}
    run = simulation({"sensors.ruler": ruler, "duration": 2, "expect": {}} | overrides, scenario)
    exact = {"sensors.ruler": ruler | {"std": 0, "bias_std": 0}, "duration": 0.1, "expect": {}}
    biased = exact | {"sensors.ruler": ruler | {"std": 0}}
    readings = [rd.simulate(scenario, given | overrides).measurements for given in (biased, exact)]
    bias = np.ravel(readings[0]["ruler"]["x"][0] - readings[1]["ruler"]["x"][0])
    run.advance()
    ekf = run.stack.estimator_and_controllers[0]
    estimated = ekf.belief.x[ekf.process.space.slices["ruler_bias"]]
    assert abs(bias) > 0.1 and estimated == pytest.approx(bias, abs=0.015)
    assert not ekf.health.counts


def drone(folder):
    places = [[0.15, 0.15, 0], [0.15, -0.15, 0], [-0.15, -0.15, 0], [-0.15, 0.15, 0]]
    rotors = {f"rotor_{i}": {"type": "rotor", "position": p} for i, p in enumerate(places)}
    path = write(
        folder, link("base_link", 1.5, (0.02, 0.02, 0.035), shape='<sphere radius="0.1"/>')
    )
    return {"type": "urdf", "path": str(path), "floating": True, "actuators": rotors}


@pytest.mark.parametrize("sensors", [{}, FIX], ids=["odometry", "fixes"])
@pytest.mark.parametrize("kind", ["urdf", "equations"])
def test_any_free_body_is_filtered_from_its_imu(file, kind, sensors):
    blocks = {"model": drone(file.parent), "reference": {"type": "circle"}}
    if kind == "equations":
        blocks = {"model": {"type": f"{file}:Hopper"}, "controller": "none"}
    (scenario := file.with_name("run.yaml")).write_text("duration: 4\nscore_after: 1")
    log = rd.simulate(scenario, blocks | {"sensors": sensors})
    assert log.metrics["estimate_position_rmse"] < 0.02 * np.sqrt(3)  # That of the sensor.
    assert 0.15 < log.metrics["nees"] < 2.5 and "ekf" not in log.counts


def test_a_urdf_that_flies_is_not_filtered_by_its_own_model(tmp_path):
    with pytest.raises(rd.InputError, match=r"estimator\.model: .*Use 'inertial'"):
        stack({"model": drone(tmp_path), "estimator.model": "vehicle"})


def test_a_floating_urdf_needs_its_imu():
    with pytest.raises(rd.InputError, match="Use 'inertial', with an IMU"):
        stack({"sensors.imu": None}, "ragdoll")
