import numpy as np
import pytest
from helpers import plant_outputs, stack
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import robot_dynamics as rd
from robot_dynamics.core.signals import Wrench
from robot_dynamics.sensors.imu import ImuSensor
from robot_dynamics.sensors.joints import JointSensor
from robot_dynamics.sensors.odometry import OdometrySensor

WEIGHT = 0.5 * 9.81
FALLING = {"model.rotors": False, "plant.ground": None}
NO_BIAS = {f"{a}_bias_{b}": 0 for a in ("gyro", "accelerometer") for b in ("std", "drift")}


def thrust(at, newtons):
    return at, "cmd_wrench", Wrench(0, np.array([0.0, 0.0, newtons]), np.zeros(3))


def states(heard):
    return np.array([signal.position for signal in heard["ground_truth/state"]])


def test_rests_on_the_ground_until_commanded_even_in_wind():
    overrides = {"plant.wind": [8, 0, 0], "plant.process_noise": {"velocity": 0.1}}
    heard, _ = plant_outputs(overrides, 2, [thrust(1.0, 0.5 * WEIGHT)])
    assert not states(heard)[:, :3].any()


def test_noise_is_what_the_messages_declare():
    heard, _ = plant_outputs({"sensors.imu": NO_BIAS, "initial.orientation": [0, 0, 1]}, 20)
    poses = np.array([odom.pose for odom in heard["odom"]])
    turns = (Rotation.from_quat(poses[:, 3:]) * Rotation.from_rotvec([0, 0, -1])).as_rotvec()
    odom, imu = heard["odom"][0], heard["imu"][0]
    for errors, covariance in (
        (np.hstack((poses[:, :3], turns)), odom.pose_covariance),
        ([s.twist for s in heard["odom"]], odom.twist_covariance),
        ([s.angular_velocity for s in heard["imu"]], imu.angular_velocity_covariance),
        (
            [s.linear_acceleration - [0, 0, 9.81] for s in heard["imu"]],
            imu.linear_acceleration_covariance,
        ),
    ):
        assert_allclose(np.mean(np.square(errors), axis=0), np.diag(covariance), rtol=0.12)


def test_the_bias_is_a_random_walk():
    imu = NO_BIAS | {"gyro_std": 0, "gyro_bias_drift": 0.1}
    heard, _ = plant_outputs({"sensors.imu": imu}, 10)
    steps = np.diff([s.angular_velocity for s in heard["imu"]], axis=0)
    assert steps.std() == pytest.approx(0.1 * np.sqrt(0.004), rel=0.05)


def test_the_accelerometer_reads_nothing_in_free_fall_and_all_of_a_landing():
    overrides = {"model.rotors": False, "initial.position": [0, 0, 1]}
    heard, plant = plant_outputs(overrides | {"sensors.imu": NO_BIAS | {"accelerometer_std": 0}}, 1)
    up = np.array([s.linear_acceleration[2] for s in heard["imu"][1:]])
    assert_allclose(up[:100], 0, atol=1e-9)
    assert np.sum(up - 9.81) * 0.004 == pytest.approx(0, abs=1e-9)  # It ends at rest.
    assert "hit the ground at 4." in plant.health.notices[0]


def test_rate_delay_and_dropout_are_as_the_schedule_foretells():
    overrides = {"sensors.odom": {"rate": 50, "delay": 0.033, "dropout": 0.25}}
    plant = stack(overrides).plant
    plant.reset()
    stamps = []
    for now in plant.ticks(20 * 10**9):
        foretold = plant.releases(now)
        assert [(name, signal.stamp) for name, signal in plant.update(now)] == foretold
        stamps += [(now, stamp) for name, stamp in foretold if name == "odom"]
    assert {(now - stamp, stamp % 20_000_000) for now, stamp in stamps} == {(33_000_000, 0)}
    assert len(stamps) == pytest.approx(750, abs=45)


def test_one_sensor_changes_no_other():
    overrides = FALLING | {"plant.process_noise": {"velocity": 0.1}, "plant.wind.gust_std": 1}
    first, _ = plant_outputs(overrides, 2)
    second, _ = plant_outputs(
        overrides | {"sensors.imu.rate": 125, "sensors.joint_states": None}, 2
    )
    assert np.array_equal([s.pose for s in first["odom"]], [s.pose for s in second["odom"]])


def test_process_noise_has_covariance_q():
    Q = np.zeros((12, 12))
    Q[6:9, 6:9] = [[4, 1, 0], [1, 2, -1], [0, -1, 3]]
    heard, _ = plant_outputs(FALLING | {"plant.process_noise": Q, "plant.truth_rate": 500}, 20)
    assert_allclose(
        np.cov(np.diff(states(heard)[:, 7:10], axis=0).T) / 0.002, Q[6:9, 6:9], atol=0.15
    )


def test_a_push_gives_its_impulse():
    events = [{"at": 0.2, "push": [0.1, -0.2, 0], "twist": [0, 0, 0.00703], "duration": 0.0333}]
    live = (0.5, "push", Wrench(0, np.array([5.0, 0, 0]), np.zeros(3)))
    heard, _ = plant_outputs(FALLING | {"events": events}, 1, [live])
    assert_allclose(states(heard)[-1, [7, 8, 12]], [0.2 + 1.0, -0.4, 1.0])


def test_wind_drags_the_vehicle_along():
    overrides = {
        "initial.position": [0, 0, 5],
        "plant.wind": [3, 0, 0],
        "plant.safe_input": [WEIGHT, 0, 0, 0],
    }
    heard, _ = plant_outputs(overrides, 2)
    rate = 4 * np.sqrt(WEIGHT / 4 / 5.57e-6) * 1.19e-4 / 0.5
    assert states(heard)[-1, 7] == pytest.approx(3 * (1 - np.exp(-2 * rate)))


def test_gusts_have_their_strength_and_correlation_time():
    plant = stack({"plant.wind": {"gust_std": 2, "gust_time": 0.1}}).plant
    plant.reset()
    winds = []
    for k in range(1, 1500):
        plant.update(k * 10**8)
        winds.append(plant.physics.p[plant._model.p_slices["wind"]].copy())
    winds = np.array(winds)
    assert winds.std() == pytest.approx(2, rel=0.06)
    assert np.mean(winds[1:] * winds[:-1]) / winds.var() == pytest.approx(np.exp(-1), abs=0.05)


def test_a_command_acts_after_its_delay_and_until_the_timeout():
    overrides = FALLING | {"model.command_delay": 0.1, "plant.command_timeout": 0.3}
    heard, plant = plant_outputs(overrides, 1, [thrust(0.2, WEIGHT), thrust(0.3, WEIGHT)])
    assert states(heard)[-1, 9] == pytest.approx(-9.81 * 0.6)  # Held up from 0.3 s to 0.7 s.
    assert plant.health.notices == ["commands stopped; applying the safe input at t = 0.700 s"]


def test_true_parameters_differ_and_change():
    overrides = {"plant.parameters.mass": 1.0, "events": [{"at": 0.5, "parameters": {"mass": 0.5}}]}
    heard, _ = plant_outputs(
        FALLING | overrides | {"plant.command_timeout": 5}, 1, [thrust(0, WEIGHT)]
    )
    assert states(heard)[-1, 9] == pytest.approx(-9.81 / 2 * 0.5)


def test_a_nan_command_is_dropped_and_counted():
    commands = [thrust(0, WEIGHT), thrust(0.05, np.nan), thrust(0.1, np.inf)]
    heard, plant = plant_outputs(FALLING, 0.2, commands)
    assert states(heard)[-1, 9] == pytest.approx(0)
    assert plant.health.counts == {"dropped cmd_wrench": 2}


def test_a_diverging_run_stops_with_its_time_and_cause_and_keeps_its_log():
    overrides = FALLING | {"events": [{"at": 1, "twist": [1e5, 3e5, 2e5]}]}
    log = rd.simulate("quadrotor_hover", overrides)
    assert not log.passed
    assert "diverged at t = 1.00" in log.failure and "angular_velocity" in log.failure
    assert log.time[-1] == pytest.approx(1.0) and np.isfinite(log.truth["position"]).all()


def test_commands_wait_in_the_order_in_which_they_act():
    """The first hundred are still on their way when the delay shrinks, and act after the next."""
    events = [{"at": 0.1, "parameters": {"command_delay": 0.0}}]
    overrides = FALLING | {"model.command_delay": 0.5, "plant.command_timeout": 5, "events": events}
    commands = [thrust(k / 1000, WEIGHT * k / 100) for k in range(100)] + [thrust(0.2, WEIGHT)]
    heard, _ = plant_outputs(overrides, 0.6, commands)
    assert states(heard)[-1, 9] == pytest.approx(-9.81 * (0.6 - 0.3 - 0.1 * 0.495))


@pytest.mark.parametrize("scenario", ["quadrotor_hover", "arm_tracking"])
def test_an_inbox_takes_commands_as_receive_does(scenario):
    ends = []
    for direct in (True, False):
        plant = stack({}, scenario).plant
        plant.reset()
        ((name, inbox),) = plant.inboxes.items()
        values, random = inbox.buffer.values, np.random.default_rng(0)
        for now in range(0, 10**8, 10**7):
            values[:] = random.uniform(0, 0.01, len(values)) + np.where(now == 10**7, np.nan, 0)
            inbox.take(now) if direct else plant.receive(name, inbox.buffer.read(), now)
            plant.update(now + 10**7)
        assert plant.health.counts == {f"dropped {name}": 1}
        ends.append(np.append(plant.physics.x, plant.physics.u))
    assert np.array_equal(*ends) and plant.physics.u.all()


@pytest.mark.parametrize(
    ("kind", "name"), [(ImuSensor, "imu"), (OdometrySensor, "odom"), (JointSensor, "joint_states")]
)
def test_a_compiled_sampler_gives_what_the_sensors_definition_does(monkeypatch, kind, name):
    events = [{"at": 0.5, "twist": [0.01, 0.02, 0], "parameters": {"gravity": 5}}]
    overrides = {"plant.ground": None, "events": events, "initial.position": [0, 0, 5]}
    overrides[f"sensors.{name}"] = {"delay": 0.05, "dropout": 0.2}
    compiled = plant_outputs(overrides, 1.2)[0][name]
    monkeypatch.setattr(kind, "sampler", None)
    defined = plant_outputs(overrides, 1.2)[0][name]
    assert len(compiled) > 30
    assert [signal.pack() for signal in compiled] == [signal.pack() for signal in defined]


def test_a_subclass_that_measures_otherwise_is_sampled_by_its_own_code(tmp_path):
    (tmp_path / "high.py").write_text(
        "from robot_dynamics.sensors.odometry import OdometrySensor\n"
        "class High(OdometrySensor):\n"
        "    def measure(self, states):\n"
        "        return super().measure(states) + ([0, 0, 7] + [0] * 10)\n"
    )
    heard, _ = plant_outputs({"sensors.high": {"type": f"{tmp_path}/high.py:High"}}, 0)
    assert heard["measurements/high"][0].pose[2] == pytest.approx(7, abs=0.1)


def test_a_python_sensor_with_a_delay_is_prepared_and_then_runs_from_the_start():
    overrides = {"sensors.barometer": {"rate": 100, "delay": 0.01, "dropout": 0.3}}
    plant = stack(overrides).plant
    plant.prepare()
    plant.reset()
    sent = [s for now in plant.ticks(10**9) for name, s in plant.update(now) if name == "pressure"]
    fresh = plant_outputs(overrides, 1)[0]["pressure"]
    assert 50 < len(sent) < 90 and [s.pack() for s in sent] == [s.pack() for s in fresh]


def test_a_subclass_of_the_encoders_still_sends_the_motors_efforts(monkeypatch):
    def last_message():
        plant = stack({"plant.safe_input": [1.0] * 6}, "arm_tracking").plant
        plant.reset()
        sent = (output for now in plant.ticks(10**8) for output in plant.update(now))
        return [signal for name, signal in sent if name == "joint_states"][-1]

    compiled = last_message()
    monkeypatch.setattr(JointSensor, "sampler", None)
    assert compiled.effort.all() and last_message().pack() == compiled.pack()
