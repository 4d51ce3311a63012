"""What users' programs and files rely on: see docs/reference/compatibility.md."""

import json

import numpy as np
import promises
import pytest
from helpers import robot

import robot_dynamics as rd
from robot_dynamics.recording.readers.reading import read_recording
from robot_dynamics.results.log import Log
from robot_dynamics.view.report.report import report

STORED = promises.PROMISED / "version1"
RUN = STORED / "run"
# A seed's noise is not promised, so the flight is compared without any.
_ODOM = ("dropout", "position_std", "orientation_std", "velocity_std", "angular_velocity_std")
_IMU = [
    f"{s}_{key}" for s in ("gyro", "accelerometer") for key in ("std", "bias_std", "bias_drift")
]
NO_NOISE = dict.fromkeys(
    (
        "plant.wind.gust_std",
        *(f"sensors.odom.{k}" for k in _ODOM),
        *(f"sensors.imu.{k}" for k in _IMU),
    ),
    0,
)
# As the release of format version 1 flies it [m], every 0.1 s.
PATH_WITHOUT_NOISE = [
    [1.0, 0.0, 1.0],
    [1.0009, 0.0, 0.9832],
    [1.0036, 0.0, 0.9577],
    [1.0067, 0.0, 0.9451],
    [1.0093, 0.0073, 0.9443],
    [1.0106, 0.0175, 0.9505],
    [1.0107, 0.0185, 0.9594],
]


def test_every_promised_name_is_there_and_every_public_name_is_promised():
    present, promised = promises.present(), promises.promised()
    assert not promised - present, "users rely on these"
    assert not present - promised, "if these are to stay for good, run test/promises.py"


@pytest.mark.parametrize("folder", [STORED, RUN], ids=["as typed", "as saved"])
def test_a_version_1_scenario_still_means_the_same(folder):
    then, now = Log.load(RUN), rd.simulate(folder / "scenario.yaml")
    assert now.passed and now.metrics.keys() >= then.metrics.keys()
    # A better controller may fly it a little differently. The push alone moves it by more.
    quiet = rd.simulate(folder / "scenario.yaml", NO_NOISE)
    np.testing.assert_allclose(quiet.truth["position"], PATH_WITHOUT_NOISE, atol=0.002)


def test_a_version_1_log_opens_whole():
    log, result = Log.load(RUN), json.loads((RUN / "result.json").read_text(encoding="utf-8"))
    assert log.passed and log.metrics == result["metrics"] and log.events == [(0.3, "push")]
    with np.load(RUN / "log.npz") as arrays:
        for key, stored in arrays.items():
            group, _, name = key.partition(".")
            np.testing.assert_array_equal(getattr(log, group)[name] if name else log.time, stored)
    assert b"A heavy Crazyflie" in report([log])


def test_a_version_1_recording_opens_whole():
    series = read_recording(RUN, robot({}, RUN / "scenario.yaml")).series
    counts = {name: len(series[name].time) for name in ("odom", "imu", "input")}
    assert counts == {"odom": 28, "imu": 76, "input": 76}
    truth = series["ground_truth/odom"].fields["position"]
    np.testing.assert_array_equal(truth, Log.load(RUN).truth["position"])
