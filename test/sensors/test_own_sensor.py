"""A user's sensor class takes the same route as ours, with no Jacobian written."""

import numpy as np
import pytest
from helpers import plant_outputs, robot

import robot_dynamics as rd

CODE = """
import numpy as np
import robot_dynamics as rd


class Tag(rd.Sensor):
    outputs = ("tag.x [m]", "tag.y [m]")

    def measure(self, states):
        return states.odometry(self.frame)[:, :2]


class Short(Tag):
    def measure(self, states):
        return states["position"][:, 0]


class Steps(rd.Sensor):
    outputs, last = "step [m]", 0.0

    def measure(self, states):
        x = states["position"][:, 0]
        step, self.last = x - self.last, x
        states.x[:] += 1
        return step


class Blind(rd.Sensor):
    outputs = "range [m]"
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "tag.py").write_text(CODE)
    return tmp_path / "tag.py"


@pytest.mark.parametrize("estimator", ["ekf", "particle"])
def test_filters_find_the_pose_from_two_of_them(file, estimator):
    front, rear = ({"type": "tag.py:Tag", "position": [x, 0, 0], "rate": 50} for x in (0.5, -0.5))
    (scenario := file.with_name("tags.yaml")).write_text(
        f"version: 1\nmodel: unicycle\nreference: circle\nduration: 4\nscore_after: 2\n"
        f"sensors: {{odom: null, front: {front}, rear: {rear}}}\ninitial: {{heading: 0.3}}\n"
        f"estimator: {{type: {estimator}, initial_std: {{position: 0.1, heading: 0.3}}}}\n"
    )
    log = rd.simulate(scenario)
    assert log.metrics["estimate_position_rmse"] < 0.01
    assert log.metrics["estimate_heading_rmse"] < 0.02
    gap = log.measurements["front"]["tag"] - log.measurements["rear"]["tag"]
    assert np.linalg.norm(gap, axis=1).mean() == pytest.approx(1, abs=0.005)


def test_the_plant_and_a_batch_read_the_same_point(file):
    tag = {"type": f"{file}:Tag", "position": [1, 0, 0], "std": 0}
    overrides = {"sensors.tag": tag, "initial": {"position": [3, 4, 5], "orientation": [0, 0, 0.5]}}
    wanted = pytest.approx([3 + np.cos(0.5), 4 + np.sin(0.5)])
    (signal,) = plant_outputs(overrides, 0)[0]["measurements/tag"]
    assert signal.name == ("tag.x", "tag.y") and signal.position == wanted
    envs = rd.make_vector_env("quadrotor_hover", 2, overrides)
    assert list(envs.observation_names[:2]) == ["tag/tag.x", "tag/tag.y"]
    assert envs.reset(seed=0)[0][1, :2] == wanted


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"type": "FILE:Short"}, "sensors.own: .*shape \\(1,\\).*2 values"),
        ({"type": "FILE:Blind"}, "sensors.own: Blind needs a method measure"),
        ({"type": "FILE:Tag", "link": "mast"}, "sensors.own.link: only a URDF robot has links"),
        ({"type": "FILE:Tag", "orientation": [1, 2]}, "sensors.own.orientation: got"),
        ({"type": "FILE:np"}, "no class 'np' derived from rd.Sensor"),
        ({"type": "imo"}, "sensors.own.type: unknown sensor 'imo'. Did you mean 'imu'"),
        ({"type": 3}, "sensors.own.type: got 3"),
        ({"rate": 10}, "sensors.own: unknown sensor.*give its 'type'"),
    ],
)
def test_mistakes_are_named(file, block, message):
    block = {k: v.replace("FILE", str(file)) if isinstance(v, str) else v for k, v in block.items()}
    with pytest.raises(rd.InputError, match=message):
        robot({"sensors.own": block})


def test_a_further_sensor_leaves_the_usual_topics_alone():
    built = robot({"sensors.spare": {"type": "imu"}, "sensors.imu": {"type": "imu", "rate": 500}})
    topics = {name: sensor.topic for name, sensor in built.plant.sensors.items()}
    assert (topics["spare"], topics["imu"]) == ("measurements/spare", "imu")


def test_a_sensor_named_gyro_does_not_share_the_imus_bias(file):
    tag = {"type": f"{file}:Tag"}
    log = rd.simulate("quadrotor_hover", {"sensors.gyro": tag, "duration": 0.5, "score_after": 0})
    assert not log.failure and log.metrics["estimate_position_rmse"] < 0.02
    with pytest.raises(rd.InputError, match=r"named gyro_bias\. Rename sensors\.gyro"):
        robot({"sensors.gyro": tag | {"bias_std": 0.1}})


def test_there_is_only_one_set_of_wheels():
    with pytest.raises(rd.InputError, match="Name this sensor 'wheels'"):
        robot({"sensors.spare": {"type": "wheels"}}, "unicycle_path")


def test_noise_lands_on_values_that_are_a_view_of_a_wider_array(file):
    tag = robot({"sensors.tag": {"type": f"{file}:Tag", "std": 2}}).plant.sensors["tag"]
    wide = np.zeros((3, 5))
    noisy = tag.add_errors(wide[:, :2], lambda _, width: np.ones((3, width)), np.empty((3, 0)), 1.0)
    assert (noisy == 2).all() and not wide[:, 2:].any()


def test_it_may_keep_and_change_the_states_that_it_is_given(file):
    given = {"duration": 1, "estimator": "truth", "score_after": 0, "expect": {}}
    steps = {"type": f"{file}:Steps", "std": 0, "rate": 50}
    log = rd.simulate("unicycle_path", given | {"sensors.steps": steps})
    alone = rd.simulate("unicycle_path", given).truth["position"]
    assert np.array_equal(log.truth["position"], alone) and np.ptp(alone[:, 0]) > 0.01
    assert log.measurements["steps"]["step"][1:, 0] == pytest.approx(np.diff(alone[:, 0]))
