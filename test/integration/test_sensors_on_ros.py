"""A registered sensor and a user's own, on real rclpy and DDS."""

import numpy as np
import pytest
from test_runner import assert_repeats_offline

ALTIMETER = """
import robot_dynamics as rd


class Altimeter(rd.Sensor):
    outputs = "height [m]"

    def measure(self, states):
        return states.odometry(self.frame)[:, 2]
"""


def test_they_are_published_and_fused_as_offline(run, probe, tmp_path):
    (tmp_path / "altimeter.py").write_text(ALTIMETER)
    overrides = (
        "sensors.fix.measures=[position.x, position.y]",
        "sensors.air={type: barometer}",
        f"sensors.own.type={tmp_path}/altimeter.py:Altimeter",
        "duration=5",
        "expect={}",
    )
    pressures = probe.listen("pressure", "sensor_msgs/FluidPressure")
    heights = probe.listen("measurements/own", "sensor_msgs/JointState")
    program = run("quadrotor_fixes", *overrides)
    probe.until(lambda: pressures and heights, "both sensors")
    log = program.wait().log()
    assert (pressures[-1].header.frame_id, pressures[-1].variance) == ("base_link", 4)
    assert pressures[-1].fluid_pressure == pytest.approx(101325, abs=50)
    assert pressures[-1].fluid_pressure in log.measurements["air"]["pressure"]
    assert heights[-1].name == ["height"]
    assert np.isin(heights[-1].position, log.measurements["own"]["height"]).all()
    assert_repeats_offline(log, "quadrotor_fixes", *overrides)
