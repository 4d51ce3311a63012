"""One file and one registry line give a barometer to the plant, filters, batches and recordings."""

import numpy as np
import pytest
from helpers import plant_outputs, robot, simulation
from rosbags.highlevel import AnyReader

import robot_dynamics as rd
from robot_dynamics.analysis.filtering.feed import Feed
from robot_dynamics.recording.readers.reading import read_recording
from robot_dynamics.recording.writers.csv_export import export_csv

EXACT = {"type": "barometer", "std": 0, "bias_std": 0, "bias_drift": 0}
# The height comes from the barometer alone.
FLIGHT = {
    "sensors.fix.measures": ["position.x", "position.y"],
    "sensors.air": {"type": "barometer", "bias_std": 0.5},
    "duration": 6,
    "expect": {},
}


def pressures(block, duration):
    heard = plant_outputs({"sensors.air": block, "initial.position": [0, 0, 0]}, duration)[0]
    return np.array([(*signal.pressure, *signal.variance) for signal in heard["pressure"]]).T


@pytest.mark.parametrize(("height", "pressure"), [(0, 101325), (1000, 89874.6), (5000, 54019.9)])
def test_it_reads_the_standard_atmospheres_table(height, pressure):
    found = pressures(EXACT | {"position": [0, 0, height]}, 0)[0]
    assert found == pytest.approx([pressure], abs=0.2)


def test_its_noise_is_as_declared_and_its_bias_is_a_random_walk():
    found, variances = pressures(EXACT | {"std": 3, "rate": 500}, 4)
    assert found.std() == pytest.approx(3, rel=0.06) and (variances == 9).all()
    found = pressures(EXACT | {"bias_drift": 2, "rate": 500}, 4)[0]
    assert np.diff(found).std() == pytest.approx(2 / 500**0.5, rel=0.06)


def test_the_ekf_flies_by_it_and_the_log_keeps_its_samples():
    log = rd.simulate("quadrotor_fixes", FLIGHT)
    errors = (log.estimate["position"] - log.truth["position"])[log.time > 3, 2]
    assert log.passed and np.abs(errors).max() < 0.25 and log.metrics["nees"] < 3
    samples = log.measurements["air"]
    heights = np.interp(samples["time"], log.time, log.truth["position"][:, 2])
    noise = samples["pressure"][:, 0] - (101325 - 12.01 * heights)
    assert len(noise) == 301 and noise.std() == pytest.approx(2, rel=0.15)


def test_the_ekf_learns_its_bias_where_another_sensor_gives_the_height():
    """Taken at its word, this barometer would put the vehicle metres off, or be rejected."""
    air = {"type": "barometer", "bias_std": 100, "std": 0.1}
    log = rd.simulate("quadrotor_hover", {"sensors.air": air, "duration": 3, "expect": {}})
    assert log.metrics["estimate_position_rmse"] < 0.02 and not any(log.counts.values())


def test_each_copy_of_a_batch_has_its_own_bias():
    air = {"type": "barometer", "bias_std": 4, "std": 3}
    overrides = {"sensors.air": air, "initial.position": [0, 0, 1000]}
    envs = rd.make_vector_env("quadrotor_hover", 2000, overrides)
    column = list(envs.observation_names).index("air/pressure")
    first = envs.reset(seed=0)[0][:, column].astype(float)
    second = envs.step(np.zeros(envs.action_space.shape))[0][:, column]
    assert first.mean() == pytest.approx(89874.6, abs=0.5)
    assert first.std() == pytest.approx(5, rel=0.06)
    assert (second - first).std() == pytest.approx(3 * 2**0.5, rel=0.06)


def test_the_bag_and_its_csv_files_hold_it_and_it_replays(tmp_path):
    run = simulation(FLIGHT | {"duration": 2}, "quadrotor_fixes")
    run.record(tmp_path)
    run.advance()
    export_csv(run.log(), tmp_path)
    with AnyReader([tmp_path / "bag"]) as bag:
        wanted = [connection for connection in bag.connections if connection.topic == "/pressure"]
        messages = [bag.deserialize(data, c.msgtype) for c, _, data in bag.messages(wanted)]
    assert wanted[0].msgtype == "sensor_msgs/msg/FluidPressure"
    assert (messages[0].header.frame_id, messages[0].variance) == ("base_link", 4)
    table = np.genfromtxt(tmp_path / "csv" / "pressure.csv", delimiter=",", names=True)
    assert table["pressure"].tolist() == [message.fluid_pressure for message in messages]

    flyer = robot(FLIGHT, "quadrotor_fixes")
    for path in (tmp_path / "bag", tmp_path / "csv"):
        feed = Feed(flyer, read_recording(path, flyer))
        replayed = [signal.pressure[0] for topic, signal in feed.events() if topic == "pressure"]
        assert replayed == table["pressure"].tolist()


def test_a_model_without_a_position_is_refused():
    with pytest.raises(rd.InputError, match=r"sensors\.barometer: this model has no position"):
        rd.simulate("pendulum_swingup", {"sensors.barometer": {}})
