"""Friction by surface, against closed forms and on real robots' files."""

import math

import numpy as np
import pytest
from helpers import public_data
from urdf_text import joint, link, origin, write

import robot_dynamics as rd
from robot_dynamics.multibody.reading.urdf import read_urdf

G = 9.81
LIMP = {"controller": "none", "estimator": "truth", "duration": 1}
SLAB = '<box size="0.4 0.4 0.1"/>'
TILE = {"box": [0.2, 0.2, 0.02], "position": [3, 0, 0.01], "mass": 1}
BALL = {"sphere": 0.1, "position": [3, 0, 0.1], "mass": 2}


def gazebo(name="slab", **tags):
    inner = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags.items())
    return f'<gazebo reference="{name}">{inner}</gazebo>'


def slab(folder, *more, shape_at="", **keys):
    path = write(folder, link("slab", 1, (0.02, 0.02, 0.03), "", SLAB, shape_at), *more)
    return {"type": "urdf", "path": str(path), "floating": True, **keys}


def sliding_friction(model, velocity=(1, 0, 0), **blocks):
    """Return the slab's deceleration over g, as a vector."""
    blocks = LIMP | {"duration": 0.04, "initial": {"velocity": list(velocity)}} | blocks
    speeds = rd.simulate({"model": model, **blocks}).truth["velocity"]
    return (speeds[0] - speeds[-1])[:2] / (0.04 * G)


def run_object(found, initial, ground=0, model=None, duration=1):
    world = {"objects": {"it": found}, "ground": ground}
    initial = {f"it_{name}": value for name, value in initial.items()}
    blocks = {"model": {"type": "urdf", **(model or {})}, "world": world, "initial": initial}
    blocks["model"]["path"] = str(run_object.post)
    return rd.simulate(LIMP | blocks | {"duration": duration}).truth


@pytest.fixture(autouse=True)
def _post(tmp_path):
    """A robot that keeps out of the objects' way."""
    elements = link("base"), link("top"), joint("turn", "base", "top")
    run_object.post = write(tmp_path, *elements, name="post.urdf")


@pytest.mark.parametrize(
    ("tags", "keys", "ground", "expected"),
    [
        ({}, {}, None, 1.0),
        ({}, {"friction": 0.6}, None, 0.6),
        ({"mu1": 0.2, "mu2": 0.2}, {}, None, 0.2),
        ({"mu1": 1.5}, {}, None, 1.5),
        ({"mu1": 100000}, {}, None, 1.0),
        ({"mu1": 0.6}, {}, 0.05, 0.05),
        ({"mu1": 0.6}, {}, 2.0, 0.6),
        ({}, {}, 1.4, 1.4),
        ({"mu1": 0.6}, {"friction": 0.9}, None, 0.9),
        ({"mu1": 0, "mu2": 0}, {"friction": 0.9}, None, 0.0),
        ({"mu1": 0.6}, {"friction": 0.9, "link_friction": {"s*": 1.3}}, None, 1.3),
    ],
)
def test_which_coefficient_applies(tmp_path, tags, keys, ground, expected):
    model, world = slab(tmp_path, gazebo(**tags), **keys), {"ground": {"friction": ground}}
    assert sliding_friction(model, world=world) == pytest.approx((expected, 0), abs=1e-4)


@pytest.mark.parametrize("friction", [0.2, 1.5])
def test_an_object_stops_in_its_stopping_distance(friction):
    truth = run_object(TILE | {"friction": friction}, {"velocity": [1.5, 0, 0]})
    distance = truth["it_position"][-1, 0] - 3
    assert distance == pytest.approx(1.5**2 / (2 * friction * G), abs=1e-3)  # v dt / 2


@pytest.mark.parametrize("excess", [-0.002, 0.002])
def test_it_starts_to_slide_at_the_angle_of_friction(tmp_path, excess):
    slope = math.atan(0.3) + excess
    model, start = slab(tmp_path, link_friction={"slab": 0.3}), {"orientation": [0, -slope, 0]}
    log = rd.simulate(
        LIMP | {"model": model, "world": {"ground": {"slope": slope}}, "initial": start}
    )
    expected = max(G * (math.sin(slope) - 0.3 * math.cos(slope)), 0)
    assert np.linalg.norm(log.truth["velocity"][-1]) == pytest.approx(expected, abs=1e-4)


def test_each_piece_of_the_ground_has_its_own(tmp_path):
    def step(**own):
        return {"center": [0, 0, 0], "size": [9, 9, 0.2], **own}

    def found(**world):
        return sliding_friction(slab(tmp_path), world=world)[0]

    assert found(ground={"friction": 0.7, "boxes": [step()]}) == pytest.approx(0.7, abs=1e-4)
    ground = {"friction": 0.7, "boxes": [step(friction=0.1)]}
    assert found(ground=ground) == pytest.approx(0.1, abs=1e-4)
    table = {"box": [9, 9, 0.2], "position": [0, 0, 0]}
    assert found(ground={"friction": 0.7}, objects={"t": table}) == pytest.approx(1, abs=1e-4)
    assert found(objects={"t": table | {"friction": 0.3}}) == pytest.approx(0.3, abs=1e-4)


def test_between_a_link_and_a_loose_object(tmp_path):
    """A tile is thrown along a heavy slab of 1.5, which it has no coefficient against."""
    model = slab(tmp_path, gazebo(mu1=1.5), link_mass={"slab": 1000})
    tile = TILE | {"box": [0.1, 0.1, 0.01], "position": [0, 0, 0.105]}
    for own, expected in (({}, 1.5), ({"friction": 0.4}, 0.4)):
        blocks = {"model": model, "world": {"objects": {"it": tile | own}}, "duration": 0.04}
        blocks["initial"] = {"position": [0, 0, 0.05], "it_velocity": [1, 0, 0]}
        speed = rd.simulate(LIMP | blocks).truth["it_velocity"][-1, 0]
        assert (1 - speed) / (0.04 * G) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("heading", [0, 0.5, math.pi / 2, 2.5])
@pytest.mark.parametrize(("along", "across"), [(0.8, 0.2), (0.1, 0.5), (0.6, 0)])
def test_friction_with_a_direction_dissipates_the_most_that_its_ellipse_allows(
    tmp_path, heading, along, across
):
    """<fdir1> is in the axes of the shape, which is turned by a right angle on its link."""
    tags = gazebo(mu1=along, mu2=across, fdir1="0 -1 0.5")
    model = slab(tmp_path, tags, shape_at=origin(rpy=(0, 0, math.pi / 2)))
    way, mu = np.array((math.cos(heading), math.sin(heading))), np.array((along, across))
    expected = mu**2 * way / max(np.linalg.norm(mu * way), 1e-9)
    if across or heading != math.pi / 2:
        assert sliding_friction(model, (*(200 * way), 0)) == pytest.approx(expected, abs=2e-3)
    else:
        assert sliding_friction(model, (0, 1, 0)) == pytest.approx((0, 0), abs=1e-6)


def test_the_ground_may_have_the_direction(tmp_path):
    ground = {"friction": 0.1, "friction_across": 0.9, "friction_direction": [0, 1, 0]}
    for velocity, expected in (((1, 0, 0), (0.5, 0)), ((0, 1, 0), (0, 0.1))):
        found = sliding_friction(
            slab(tmp_path, gazebo(mu1=0.5)), velocity, world={"ground": ground}
        )
        assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("shape", "inertia"), [("sphere", 0.4), ("cylinder", 0.5)])
def test_rolling_friction_stops_it_in_its_stopping_distance(shape, inertia):
    found = BALL | {"rolling_friction": 0.01}
    start = {"velocity": [0.5, 0, 0], "angular_velocity": [0, 5, 0]}
    if shape == "cylinder":
        found |= {"sphere": None, "cylinder": [0.1, 0.3], "orientation": [-math.pi / 2, 0, 0]}
        start["angular_velocity"] = [0, 0, 5]
    truth, deceleration = run_object(found, start), G * 0.01 / 0.1 / (1 + inertia)
    assert truth["it_position"][-1, 0] - 3 == pytest.approx(0.5**2 / (2 * deceleration), abs=5e-4)
    assert np.abs(truth["it_angular_velocity"][-1]).max() < 1e-5


def test_spinning_friction_brakes_it_evenly():
    truth = run_object(BALL | {"spinning_friction": 0.005}, {"angular_velocity": [0, 0, 10]})
    spin = np.maximum(10 - 0.005 * G / (0.4 * 0.1**2) * np.linspace(0, 1, 51), 0)
    np.testing.assert_allclose(truth["it_angular_velocity"][:, 2], spin, atol=1e-4)


@pytest.mark.parametrize("excess", [-0.002, 0.002])
def test_rolling_friction_holds_a_ball_on_a_slope(excess):
    slope = math.atan(0.02 / 0.1) + excess
    ball = BALL | {"position": [3, 0, 3 * math.tan(slope) + 0.1 / math.cos(slope)]}
    truth = run_object(ball, {}, {"slope": slope, "rolling_friction": 0.02})
    expected = max(G * (math.sin(slope) - 0.2 * math.cos(slope)) / 1.4, 0)
    assert np.linalg.norm(truth["it_velocity"][-1]) == pytest.approx(expected, abs=1e-4)


def test_a_heavy_plate_on_light_balls_is_braked_by_both_of_their_contacts(tmp_path):
    """The mass ratio stalls Gauss-Seidel, so this is Newton's method."""
    ball = {"sphere": 0.02, "mass": 1e-3, "rolling_friction": 0.001}
    corners = [(x, y) for x in (-0.1, 0.1) for y in (-0.1, 0.1)]
    balls = {f"b{k}": ball | {"position": [*xy, 0.02]} for k, xy in enumerate(corners)}
    blocks = {"model": slab(tmp_path, link_mass={"slab": 100}), "world": {"objects": balls}}
    blocks |= {"initial": {"position": [0, 0, 0.09], "velocity": [0.2, 0, 0]}, "duration": 0.1}
    speeds = rd.simulate(LIMP | blocks).truth["velocity"][:, 0]
    assert (speeds[1] - speeds[-1]) / 0.08 == pytest.approx(G * 0.001 / 0.02, rel=0.01)


def test_a_loose_ball_comes_to_rest_unless_it_is_told_not_to():
    start = {"velocity": [0.01, 0, 0], "angular_velocity": [0, 0.1, 1]}
    assert np.abs(run_object(BALL, start)["it_angular_velocity"][-1]).max() < 1e-5
    ideal = BALL | {"rolling_friction": 0, "spinning_friction": 0}
    assert run_object(ideal, start)["it_velocity"][-1, 0] == pytest.approx(0.01, rel=1e-6)


def test_events_and_copies_change_it(tmp_path):
    model = slab(tmp_path, gazebo(mu1=0.6))
    events = [{"at": 0.02, "parameters": {"link_friction": {"slab": 0.2}}}]
    assert sliding_friction(model, events=events)[0] == pytest.approx(0.4, abs=1e-4)
    plant = {"parameters": {"friction": 0.3}}
    assert sliding_friction(model, plant=plant)[0] == pytest.approx(0.3, abs=1e-4)

    scenario = LIMP | {"model": model, "initial": {"velocity": [1, 0, 0]}, "events": events}
    batch = rd.Batch(scenario, 4)
    assert batch.parameters["link_friction.slab"] == 0.6
    batch.set("link_friction.slab", 1.2, [2, 3])
    batch.set("friction", 0.9, [1, 3])
    for _ in range(2):
        batch.reset()
        first, second = (batch.step(steps=20)[:, 7].copy() for _ in range(2))
        assert (1 - first) / (0.02 * G) == pytest.approx([0.6, 0.9, 1.2, 1.2], abs=1e-4)
        assert (first - second) / (0.02 * G) == pytest.approx([0.2] * 4, abs=1e-4)


@pytest.mark.parametrize(
    ("floor", "geom"),
    [
        ('friction="0.3"', 'friction="0.7"'),
        ('friction="0.3" priority="1"', 'friction="0.7"'),
        ("", 'friction="0.4"'),
        ("", 'friction="0.4" priority="2"'),
    ],
)
def test_two_mjcf_geoms_combine_as_in_mujoco_but_ice_is_slippery(tmp_path, floor, geom):
    mujoco = pytest.importorskip("mujoco")
    (path := tmp_path / "slab.xml").write_text(
        f'<mujoco><worldbody><geom type="plane" size="9 9 1" {floor}/><body pos="0 0 0.0499">'
        f'<freejoint/><geom type="box" size="0.2 0.2 0.05" {geom}/></body></worldbody></mujoco>'
    )
    peer = mujoco.MjModel.from_xml_path(str(path))
    mujoco.mj_forward(peer, data := mujoco.MjData(peer))
    model, ice = {"type": "urdf", "path": str(path)}, {"ground": {"friction": 0.05}}
    assert sliding_friction(model)[0] == pytest.approx(data.contact[0].friction[0], abs=1e-3)
    assert sliding_friction(model, plant=ice)[0] == pytest.approx(0.05, abs=1e-3)


def drive(model, wheel_speeds):
    """Return the base's twist in its own axes, after a second."""
    batch = rd.Batch(LIMP | {"model": model}, 1)
    x = batch.step(steps=1000, velocity=wheel_speeds)
    return batch.model.body.odometries(x, np.zeros(4), batch.model.p)[0, [7, 8, 12]]


@pytest.mark.parametrize("twist", [(0, 0.3, 0), (0.2, -0.2, 0), (0.1, 0.2, 0.8)])
@pytest.mark.parametrize("keys", [{}, {"friction": 0.7}])
def test_a_mecanum_base_moves_as_its_kinematics_say(twist, keys):
    path = public_data("wheeled/rosbot_xl_mecanum.urdf")
    model = {"type": "urdf", "path": str(path), "floating": True, **keys}
    robot = rd.Robot.from_urdf(path)
    speeds = []
    for name in robot.joint_names:
        x, y = robot.forward_kinematics(robot.neutral, name.replace("joint", "link"))[:2, 3]
        side = -np.sign(x * y)  # The rollers on the ground lie along (1, side).
        speeds.append((twist[0] - twist[2] * y + side * (twist[1] + twist[2] * x)) / 0.05)
    assert drive(model, speeds) == pytest.approx(twist, abs=3e-3)


def test_the_scenario_can_make_a_wheel_a_mecanum_wheel():
    sides = {"front_left": -1, "front_right": 1, "rear_left": 1, "rear_right": -1}
    rollers = {"friction": 1, "friction_across": 0, "expressed_in": "base_link"}
    model = {"type": "urdf", "path": str(public_data("wheeled/jackal.urdf")), "floating": True}
    model["link_friction"] = {
        f"{name}_wheel_link": rollers | {"friction_direction": [1, side, 0]}
        for name, side in sides.items()
    }
    speeds = [0.3 / 0.098 * side for side in sides.values()]
    assert drive(model, speeds) == pytest.approx((0, 0.3, 0), abs=3e-3)


def test_a_quadrupeds_controller_plans_with_its_feets_friction():
    def planned(file, **keys):
        path = public_data(f"urdf/{file}.urdf")
        return rd.model("quadruped", path=str(path), **keys).lumped.parameters.friction

    assert (planned("a1"), planned("solo12"), planned("a1", friction=0.9)) == (0.6, 0.8, 0.9)
    assert planned("solo12", link_friction={"HL_FOOT": 0.5}) == 0.5  # A ball stands in for it.


def test_each_way_to_write_the_tags_is_read(tmp_path):
    def surface(inner):
        path = slab(tmp_path, f'<gazebo reference="slab">{inner}</gazebo>', gazebo("gone", mu1=1))
        return read_urdf(path["path"]).links["slab"].collisions[0].surface

    def nested(inner):
        return surface(f"<collision><surface><friction>{inner}</friction></surface></collision>")

    assert surface('<mu1 value="0.3"/>')[:3] == surface("<mu2> .3 </mu2>")[:3] == (0.3, None, None)
    assert surface("<mu1>0.3</mu1><mu2>0.1</mu2><fdir1>0 0 0</fdir1>")[:3] == (0.3, None, None)
    assert surface("<mu1>-1</mu1>") == surface("<mu1/>") == surface("<mu1>inf</mu1>") == surface("")
    found = nested('<ode><mu>0.9</mu><mu2>0</mu2><fdir1 gz:expressed_in="slab">1 1 0</fdir1></ode>')
    assert found[:3] == (0.9, 0, (1, 1, 0))
    found = nested("<torsional><patch_radius>0.02</patch_radius></torsional>")
    assert found.spinning == pytest.approx(3 * math.pi / 16 * 0.02)
    unused = "<use_patch_radius>false</use_patch_radius><patch_radius>0.02</patch_radius>"
    assert nested(f"<torsional>{unused}</torsional>").spinning == 0


@pytest.mark.parametrize(
    ("tags", "keys", "message"),
    [
        (gazebo(mu1="high"), {}, r"robot.urdf:3: link 'slab' has <mu1 value='high'>. Write a num"),
        (gazebo(mu2=0, fdir1="1 0"), {}, "robot.urdf:3: .*3 numbers"),
        (
            gazebo(mu2=0, fdir1="1 0 0").replace("<fdir1", '<fdir1 gz:expressed_in="b"'),
            {},
            "no link",
        ),
        ("", {"link_friction": {"slap": 1}}, "link_friction.slap: unknown link. Did you mean"),
        ("", {"link_friction": {"slab": -1}}, "link_friction.slab.*greater than or equal to 0"),
        ("", {"link_friction": {"slab": {"friction_across": 0}}}, "give both"),
    ],
)
def test_bad_friction_is_refused_with_its_place(tmp_path, tags, keys, message):
    with pytest.raises(rd.InputError, match=message):
        rd.simulate(LIMP | {"model": slab(tmp_path, tags, **keys)})
