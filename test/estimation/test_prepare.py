import subprocess
import sys

import pytest

# A node is a process of its own, so no other part has loaded anything for it.
SCRIPT = """
import sys
from robot_dynamics.core.compiler.cache import Cache
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load

ekf = build(load(sys.argv[1])).estimator_and_controllers[0]
ekf.prepare()
ekf.reset()
load_code = Cache.load_overload
Cache.load_overload = lambda cache, kinds, context: print(kinds) or load_code(cache, kinds, context)
for k in (0, 1, 2, 4, 3, 5, 6, 7, 8):
    for channel in ekf.sensors:
        signal = channel.sensor.example(k * ekf.period)
        if channel.name == "imu" and k == 6:
            signal.angular_velocity = signal.angular_velocity + 20.0
        ekf.receive(channel.name, signal, k * ekf.period)
    ekf.update(k * ekf.period)
assert ekf.health.counts["rejected measurements"] == 1
"""


@pytest.mark.parametrize("scenario", ["quadrotor_figure8", "quadruped_trot"])
def test_a_prepared_filter_loads_no_code_for_a_late_sample_or_an_outlier(scenario):
    assert not subprocess.check_output([sys.executable, "-c", SCRIPT, scenario], text=True)
