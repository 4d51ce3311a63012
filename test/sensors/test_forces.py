"""Force-torque and contact sensors, against statics, momentum and MuJoCo's sensors."""

from pathlib import Path

import numpy as np
import pytest
from helpers import simulation
from rosbags.highlevel import AnyReader
from urdf_text import joint, link, origin, words, write

import robot_dynamics as rd

G = 9.81
LIMP = {"controller": "none", "estimator": "truth", "duration": 0.2}
EXACT = {"type": "force_torque", "std": 0}
TOUCH = {"type": "contact", "std": 0}
SPHERE = '<sphere radius="0.1"/>'


def wrenches(log, name="ft"):
    return np.hstack((log.measurements[name]["force"], log.measurements[name]["torque"]))


@pytest.fixture
def crane(tmp_path):
    """A jib of 3 kg that turns about z, with 2 kg fixed to it at 1 m and 0.5 kg at 1.2 m."""
    path = write(
        tmp_path,
        link("base", 10),
        link("jib", 3, at=origin((0.5, 0, 0))),
        link("hand", 2),
        link("tip", 0.5),
        link("cab", 0),
        joint("seat", "jib", "cab", "fixed", extra=origin((0.3, 0, 0))),
        joint("slew", "base", "jib", axis=(0, 0, 1)),
        joint("wrist", "jib", "hand", "fixed", extra=origin((1, 0, 0))),
        joint("end", "hand", "tip", "fixed", extra=origin((0.2, 0, 0))),
    )
    return {"type": "urdf", "path": str(path), "joint_friction": 100}


@pytest.fixture
def ball(tmp_path):
    """A ball of 1 kg, with 4 kg fixed in its middle."""
    elements = link("top", 4), link("foot", 1, shape=SPHERE), joint("ankle", "top", "foot", "fixed")
    return {"type": "urdf", "path": str(write(tmp_path, *elements)), "floating": True}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"link": "hand"}, (0, 0, -2.5, 0, 0.1, 0)),
        ({"joint": "wrist", "direction": "parent_to_child"}, (0, 0, 2.5, 0, -0.1, 0)),
        ({"joint": "slew"}, (0, 0, -5.5, 0, 4.1, 0)),
        ({"link": "base"}, (0, 0, -15.5, 0, 4.1, 0)),
        ({}, (0, 0, -0.5, 0, 0, 0)),
        ({"position": [0, 0.1, 0], "orientation": [np.pi / 2, 0, 0]}, (0, -0.5, 0, 0.05, 0, 0)),
    ],
)
def test_it_weighs_what_is_beyond_its_joint_from_the_first_sample_on(crane, keys, expected):
    log = rd.simulate(LIMP | {"model": crane, "sensors": {"ft": EXACT | keys}})
    np.testing.assert_allclose(wrenches(log), G * np.tile(expected, (101, 1)), atol=1e-9)


def test_it_feels_only_the_pushes_payloads_and_rotors_beyond_it(crane):
    rotor = {"type": "rotor", "position": [0, 0.1, 0]}
    crane["actuators"] = {"near": rotor | {"link": "jib"}, "far": rotor | {"link": "tip"}}
    events = [
        {"at": 0, "push": [0, 1, 0], "link": name, "duration": 0.1} for name in ("cab", "tip")
    ]
    events.append({"at": 0.1, "parameters": {"payload": {"jib": 7, "hand": 1}}})
    blocks = {"model": crane, "sensors": {"ft": EXACT | {"link": "hand"}}, "events": events}
    found = wrenches(rd.simulate(LIMP | blocks))
    np.testing.assert_allclose(found[1:51] - (0, 10, -2.5 * G, 0, 0.1 * G, 2), 0, atol=1e-6)
    np.testing.assert_allclose(found[51:] - (0, 0, -3.5 * G, 0, 0.1 * G, 0), 0, atol=1e-6)

    batch = rd.Batch(LIMP | blocks | {"events": []}, 3)
    batch.set("payload.jib", 7, [1])
    batch.set("payload.tip", 1, [2])
    batch.step([0, 5, 3], steps=1000)
    found = batch.measure("ft")
    assert found["force"][:, 2] == pytest.approx(3 - G * np.array((2.5, 2.5, 3.5)), abs=1e-3)
    assert found["torque"][:, 0] == pytest.approx([0.3] * 3, abs=1e-3)


def test_a_foot_passes_on_the_weight_above_it(ball):
    sensors = {"ft": EXACT | {"link": "foot"}, "touch": TOUCH | {"link": "foot"}}
    log = rd.simulate(LIMP | {"model": ball, "sensors": sensors})
    np.testing.assert_allclose(wrenches(log)[-1], (0, 0, 4 * G, 0, 0, 0), atol=1e-4)
    np.testing.assert_allclose(wrenches(log, "touch")[-1], (0, 0, 5 * G, 0, 0, 0), atol=1e-4)


def test_each_of_several_robots_has_its_own_sensors_and_friction(ball):
    sensors = {"ft": EXACT | {"link": "foot"}, "touch": TOUCH}
    robots = {
        name: {"model": ball | own, "initial": {"position": [0, y, 0.1], "velocity": [3, 0, 0]}}
        for name, y, own in (("a", 0, {"friction": 0.3}), ("b", 1, {"payload": {"top": 2}}))
    }
    blocks = {"model": ball, "sensors": sensors, "robots": robots, "duration": 0.02}
    log = rd.simulate(LIMP | blocks)
    for name, mass, friction in (("a", 5, 0.3), ("b", 7, 1)):
        forces = (wrenches(log, f"{name}/{key}")[1, :3] for key in sensors)
        expected = G * np.hypot(1, friction) * np.array((mass - 1, mass))
        assert list(map(np.linalg.norm, forces)) == pytest.approx(expected, rel=1e-3)


def test_a_bounce_between_two_samples_is_not_lost(ball):
    sensors = {
        "ft": EXACT | {"link": "foot", "rate": 10},
        "touch": TOUCH | {"rate": 10, "std": 1e-4},
    }
    start = {"position": [0, 0, 0.25], "velocity": [0, 0, -1]}
    model = ball | {"restitution": 0.5, "gravity": 0}
    scenario = LIMP | {"model": model, "sensors": sensors, "initial": start, "duration": 0.3}
    log = rd.simulate(scenario)
    touch = log.measurements["touch"]
    assert touch["touching"].ravel().tolist() == [0, 0, 1, 0]
    assert touch["force"][2, 2] / 10 == pytest.approx(5 * 1.5, rel=1e-3)
    assert not touch["force"][[0, 1, 3]].any()  # Not even noise.
    assert wrenches(log)[:, 2] / 10 == pytest.approx([0, 0, 4 * 1.5, 0], abs=1e-3)

    envs = rd.make_vector_env(
        scenario | {"model": model | {"actuators": {"r": {"type": "rotor"}}}}, 2
    )
    column = list(envs.observation_names).index("touch/touching")
    envs.reset(seed=0)
    seen = [envs.step(envs.action_space.low)[0][0, column] for _ in range(14)]
    assert seen == [0] * 9 + [1] * 5


def test_a_contact_sensor_feels_an_object_and_the_friction_on_it(tmp_path):
    rail = joint("rail", "base", "cart", "prismatic", (1, 0, 0), origin((0, 0, 1)))
    path = write(tmp_path, link("base"), link("cart", 2, shape='<box size="1 1 0.2"/>'), rail)
    tile = {"box": [0.1, 0.1, 0.02], "position": [0, 0.3, 1.11], "mass": 3, "friction": 0.2}
    blocks = {"model": {"type": "urdf", "path": str(path), "joint_friction": 100}}
    blocks |= {"world": {"objects": {"tile": tile}}, "initial": {"tile_velocity": [0.5, 0, 0]}}
    blocks["sensors"] = {"touch": TOUCH | {"link": "cart"}, "ft": EXACT | {"link": "cart"}}
    log = rd.simulate(LIMP | blocks | {"duration": 2})
    expected = 3 * G * np.array((0.2, 0, -1, -0.3))
    np.testing.assert_allclose(wrenches(log, "touch")[10, :4], expected, atol=1e-3)
    np.testing.assert_allclose(wrenches(log)[-1, :4], G * np.array((0, 0, -5, -0.9)), atol=1e-3)


def test_it_feels_a_cable_and_its_load(crane):
    rope = {"length": 0.5, "links": 3, "start": "tip", "end": "load"}
    objects = {"rope": {"cable": rope, "mass": 0.1}}
    objects["load"] = {"sphere": 0.02, "position": [1.2, 0, -0.5], "mass": 4}
    blocks = {"model": crane, "world": {"objects": objects, "ground": -2}}
    log = rd.simulate(LIMP | blocks | {"sensors": {"ft": EXACT | {"link": "hand"}}})
    expected = G * np.array((0, 0, -6.6, 0, 0.2 * 4.6, 0))
    np.testing.assert_allclose(wrenches(log)[-1], expected, atol=0.02)


def test_a_closed_loop_carries_its_share(crane):
    """The jib is a beam on a hinge, whose end rests on a pin."""
    path = Path(crane["path"])
    path.write_text(path.read_text().replace('<axis xyz="0.0 0.0 1.0"/>', '<axis xyz="0 1 0"/>'))
    crane |= {"joint_friction": 0, "passive": "slew", "loops": {"pin": {"link": "tip"}}}
    sensors = {"ft": EXACT | {"joint": "slew"}, "end": EXACT | {"joint": "end"}}
    log = rd.simulate(LIMP | {"model": crane, "sensors": sensors})
    pin = 4.1 / 1.2
    assert wrenches(log)[-1, [2, 4]] == pytest.approx((G * (pin - 5.5), 0), abs=1e-3)
    assert wrenches(log, "end")[-1, 2] == pytest.approx(G * (pin - 0.5), abs=1e-3)


@pytest.mark.parametrize("floating", [False, True])
def test_it_agrees_with_mujoco_in_motion(tmp_path, floating):
    mujoco = pytest.importorskip("mujoco")
    random, elements, bodies = np.random.default_rng(3), [], ""
    kinds = ["", "continuous", "fixed", "continuous", "fixed", "prismatic"]
    for i, kind in enumerate(kinds):
        mass, center, place = random.uniform(1, 2), *random.uniform(-0.2, 0.2, (2, 3))
        inertia, angles, axis = random.uniform(0.02, 0.03, 3), *random.uniform(-1, 1, (2, 3))
        place, angles = place * bool(i), angles * bool(i)
        elements.append(link(f"l{i}", mass, inertia, origin(center)))
        if i:
            elements.append(joint(f"j{i}", f"l{i - 1}", f"l{i}", kind, axis, origin(place, angles)))
        moves = {"continuous": "hinge", "prismatic": "slide"}.get(kind)
        bodies += f'<body pos="{words(place)}" euler="{words(angles)}"><site name="s{i}"/>'
        bodies += f'<inertial mass="{mass}" pos="{words(center)}" diaginertia="{words(inertia)}"/>'
        bodies += f'<joint type="{moves}" axis="{words(axis)}" damping="0.3"/>' if moves else ""
        bodies += "<freejoint/>" * (floating and not i)
    sensed = range(1, len(kinds))
    sensors = "".join(f'<force site="s{i}"/><torque site="s{i}"/>' for i in sensed)
    peer = mujoco.MjModel.from_xml_string(
        f'<mujoco><compiler angle="radian" eulerseq="XYZ"/><worldbody>{bodies}'
        f"{'</body>' * len(kinds)}</worldbody><sensor>{sensors}</sensor></mujoco>"
    )
    model = {"type": "urdf", "path": str(write(tmp_path, *elements)), "floating": floating}
    model |= {"passive": ["j1", "j3", "j5"], "joint_damping": 0.3}
    start = {"joint_velocity": [3, -4, 0.5]}
    start |= {"velocity": [1, 0, 2], "angular_velocity": [1, 2, -3]} if floating else {}
    own = {f"s{i}": EXACT | {"link": f"l{i}", "rate": 5000} for i in sensed}
    plant = {"rate": 5000, "ground": None}
    log = rd.simulate(LIMP | {"model": model, "initial": start, "sensors": own, "plant": plant})
    found, data = np.hstack([wrenches(log, name) for name in own]), mujoco.MjData(peer)
    for k in range(len(log.time) - 1):
        x = {name: values[k] for name, values in log.truth.items()}
        data.qpos[-3:], data.qvel[-3:] = x["joint_position"], x["joint_velocity"]
        if floating:
            data.qpos[:7] = *x["position"], *np.roll(x["orientation"], 1)
            data.qvel[:6] = *x["velocity"], *x["angular_velocity"]
        mujoco.mj_forward(peer, data)
        # MuJoCo gives the parent's wrench on the child. Ours is the mean of the step after x.
        error = np.abs(found[100 * k + 1] + data.sensordata).max()
        assert error < 5e-3 * np.abs(data.sensordata).max()


def test_its_noise_and_bias_are_as_declared_and_the_filter_ignores_it(crane):
    sensor = {"type": "force_torque", "std": 2, "torque_std": 0.3, "bias_std": 50, "delay": 0.01}
    task = {"model": crane, "controller": "none", "duration": 3}
    log = rd.simulate(task | {"sensors": {"ft": sensor}})
    assert wrenches(log).std(axis=0) == pytest.approx([2] * 3 + [0.3] * 3, rel=0.07)
    assert np.abs(wrenches(log)[:, :2].mean(axis=0)).max() > 5
    assert log.metrics == rd.simulate(task).metrics


@pytest.mark.parametrize(
    ("frame", "down"), [("child", (0, -1, 0)), ("parent", (0, 0, -1)), ("sensor", (-1, 0, 0))]
)
def test_a_file_declares_it_in_any_of_gazebos_frames(tmp_path, frame, down):
    keys = f"<frame>{frame}</frame><measure_direction>parent_to_child</measure_direction>"
    sensor = f"<pose>0 1 0 0 0 {np.pi / 2}</pose><force_torque>{keys}</force_torque>"
    path = write(
        tmp_path,
        *(link(name) for name in ("base", "arm", "load")),
        joint("turn", "base", "arm", axis=(0, 0, 1)),
        joint("mount", "arm", "load", "fixed", extra=origin(rpy=(np.pi / 2, 0, 0))),
        '<gazebo reference="mount">',
        f'<sensor name="ft" type="force_torque">{sensor}</sensor></gazebo>',
    )
    log = rd.simulate(LIMP | {"model": {"type": "urdf", "path": str(path)}})
    np.testing.assert_allclose(wrenches(log)[-1], (*np.multiply(-G, down), 0, 0, 0), atol=1e-9)


def test_the_bag_holds_both_as_wrenches_in_their_links_frames(ball, tmp_path):
    sensors = {"ft": EXACT | {"link": "foot"}, "touch": TOUCH}
    run = simulation(None, LIMP | {"model": ball, "sensors": sensors})
    run.record(tmp_path / "run")
    run.advance()
    run.log()
    with AnyReader([tmp_path / "run" / "bag"]) as bag:
        last = {c.topic: bag.deserialize(data, c.msgtype) for c, _, data in bag.messages()}
    for topic, frame, mass in (("/wrench", "foot", 4), ("/contact", "top", 5)):
        assert last[topic].__msgtype__ == "geometry_msgs/msg/WrenchStamped"
        assert last[topic].header.frame_id == frame
        assert last[topic].wrench.force.z == pytest.approx(mass * G)


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (EXACT, "sensors.ft.link: 'top' floats"),
        (EXACT | {"joint": "ankel"}, "sensors.ft.joint: there is no joint 'ankel'. Did you mean"),
        (EXACT | {"joint": "ankle", "link": "foot"}, "not both"),
        (TOUCH | {"link": "toe"}, "sensors.ft.link: there is no link 'toe'"),
    ],
)
def test_a_bad_mount_is_refused(ball, block, message):
    with pytest.raises(rd.InputError, match=message):
        rd.simulate(LIMP | {"model": ball, "sensors": {"ft": block}})
    with pytest.raises(rd.InputError, match="only a URDF or MJCF robot"):
        rd.simulate("quadrotor_hover", {"sensors.ft": block})
