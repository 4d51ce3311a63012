"""Reading MJCF, against MuJoCo's own kinematics, dynamics, constraints and collision filter."""

import itertools
import sys

import numpy as np
import pytest
import trimesh
from helpers import ROOT, public_data
from mjcf_twin import TEN, dynamics_errors, mujoco, ours_of, random_state, without_meshes

import robot_dynamics as rd
from robot_dynamics.multibody.reading.robot_file import read_robot
from robot_dynamics.multibody.tree import Tree

SCENE = ROOT / "examples" / "mjcf" / "scene.xml"
ROD = '<geom type="capsule" size="0.02" fromto="0 0 0 0.2 0.05 0"/>'
ARM = f'<worldbody><body name="a"><joint name="j"/>{ROD}</body></worldbody>'
# Several joints on a body, with `pos` and `ref`, in degrees, frames and replicas.
AWKWARD = f"""
<default><joint armature="0.01"/></default>
<worldbody>
  <body name="a" pos="0.1 0.2 0.3" euler="10 20 30">
    <joint name="s" type="slide" axis="1 1 0" ref="0.3" pos="5 5 5"/>
    <joint name="h" axis="0 1 1" pos="0.1 0 -0.2" ref="25"/>
    <joint pos="0 0.3 0" ref="-70"/>{ROD}<site name="a" pos="0.1 0 0"/>
    <frame pos="0 0 1" euler="0 90 0"><body name="b">
      <joint type="ball" pos="0.1 0.1 0"/><geom type="ellipsoid" size="0.1 0.2 0.3"/>
      <site name="on_b" pos="0 0.2 0" euler="5 0 50"/>
    </body></frame>
    <replicate count="2" offset="0 0.2 0" euler="0 0 40">
      <body name="r"><joint name="k" ref="15"/><geom type="box" size="0.1 0.02 0.03"/></body>
    </replicate>
  </body>
  <body name="free" pos="1 0 1" euler="30 0 0"><joint type="free"/>{ROD}<site name="on_free"/>
    <body><joint pos="0.2 0 0"/>{ROD}</body>
  </body>
</worldbody>"""


def write(folder, text, name="robot.xml"):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(f"<mujoco>\n{text}</mujoco>")
    return folder / name


def both(folder, text):
    path = write(folder, text)
    return read_robot(path), mujoco.MjModel.from_xml_path(str(path))


@pytest.mark.parametrize("name", TEN)
def test_a_real_robot_has_mujocos_dynamics(name):
    path = public_data(f"mjcf/{name}.xml")
    assert dynamics_errors(path, without_meshes(path), states=2).max() < 1e-9


def test_awkward_joints_and_inertias_from_geoms_have_mujocos_dynamics(tmp_path):
    path = write(tmp_path, AWKWARD)
    assert dynamics_errors(path, mujoco.MjModel.from_xml_path(str(path))).max() < 1e-9


def test_the_derivatives_allow_for_a_free_joints_armature(tmp_path):
    body = f'<body><joint type="free" armature="0.7"/>{ROD}<body><joint/>{ROD}</body></body>'
    robot = rd.Robot.from_mjcf(write(tmp_path, f"<worldbody>{body}</worldbody>"))
    v, a, change = np.random.default_rng(0).normal(size=(3, robot.nv))
    q, zero = robot.integrate(robot.neutral, change), np.zeros(robot.nv)
    by_q, by_v, _ = robot.inverse_dynamics_derivatives(q, v, a)
    ahead, behind = (
        robot.inverse_dynamics(robot.integrate(q, h * change), v + h * a, a) for h in (1e-6, -1e-6)
    )
    np.testing.assert_allclose(by_q @ change + by_v @ a, (ahead - behind) / 2e-6, atol=1e-6)
    forces = robot.inverse_dynamics(q, v, zero) - robot.inverse_dynamics(q, zero, zero)
    np.testing.assert_allclose(robot.coriolis_matrix(q, v) @ v, forces, atol=1e-12)


def test_equalities_have_mujocos_residuals_at_any_state(tmp_path):
    equalities = """<equality>
      <connect body1="b" body2="r0" anchor="0.1 0.2 0.3"/><connect body1="r1" anchor="0 0 0.4"/>
      <weld body1="b" body2="free" anchor="0.3 0 0.1"/><connect site1="on_b" site2="on_free"/>
      <joint joint1="h" joint2="k0" polycoef="0.1 2 0.3 0 0.5"/><joint joint1="s"/>
      <tendon tendon1="t" polycoef="0.2 0 0 0 0"/><weld body1="r0" active="false"/></equality>
      <tendon><fixed name="t"><joint joint="k0" coef="1"/><joint joint="k1" coef="3"/></fixed>
      </tendon>"""
    description, model = both(tmp_path, AWKWARD + equalities)
    robot, data = (
        rd.Robot(Tree(description, False, 9.81)),
        random_state(model, np.random.default_rng(1)),
    )
    mujoco.mj_fwdPosition(model, data)
    q, residuals = ours_of(model, data)[0], []
    for loop in description.loops:
        T_WA = robot.forward_kinematics(q, loop.first) @ loop.T_FA
        T_WB = robot.forward_kinematics(q, loop.second or "world") @ loop.T_SB
        residuals.append(np.linalg.norm((T_WA - T_WB)[:3, 3]))
        if loop.kind == "fixed":  # MuJoCo's is the sine of half the angle.
            residuals.append(np.sqrt(3.0 - np.trace(T_WA[:3, :3].T @ T_WB[:3, :3])) / 2)
    at = dict(zip(robot.joint_names, q[7:], strict=True))
    for each in description.couplings:
        residuals.append(
            at[each.joint] - np.polyval(each.coefficients[::-1], at.get(each.other, 0))
        )
    theirs = data.efc_pos[: data.ne]
    assert residuals == pytest.approx(
        [*np.linalg.norm(theirs[:15].reshape(5, 3), axis=1), *theirs[15:]]
    )


@pytest.mark.parametrize("seed", range(3))
def test_masks_pairs_and_excludes_let_through_what_mujoco_collides(tmp_path, seed):
    masks = np.random.default_rng(seed).integers(0, 8, (8, 2)) << 28
    bodies = "".join(
        f'<body name="b{i}" pos="{i / 100} 0 0"><freejoint/>'
        f'<geom name="g{i}" size="1" contype="{own}" conaffinity="{other}"/></body>'
        for i, (own, other) in enumerate(masks)
    )
    description, model = both(
        tmp_path,
        f'<worldbody><geom name="floor" type="plane" size="0 0 1" contype="{1 << 28}"/>{bodies}'
        '</worldbody><contact><exclude body1="b0" body2="b1"/><pair geom1="g2" geom2="g3"/>'
        '<pair geom1="g4" geom2="g5"/><pair geom1="floor" geom2="g6"/></contact>',
    )
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    theirs = {
        frozenset(model.body(b).name for b in model.geom_bodyid[c.geom]) for c in data.contact
    }
    shapes = {"world": (1, 1)}
    for link in description.links.values():
        for shape in link.collisions:
            shapes[link.name] = shape.contact_type, shape.contact_affinity
    pairs = itertools.combinations(shapes.items(), 2)
    ours = {frozenset((a, b)) for (a, m), (b, n) in pairs if m[0] & n[1] or m[1] & n[0]}
    assert ours - description.excluded == theirs


@pytest.mark.parametrize("attributes", ["", 'scale="2 1 0.5"', 'refpos="1 0 0" refquat="1 2 0 0"'])
@pytest.mark.parametrize("inertial", ["", '<inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>'])
def test_a_mesh_lies_where_mujoco_puts_it(tmp_path, attributes, inertial):
    points = np.random.default_rng(0).uniform(0.1, 0.4, (12, 3))
    (tmp_path / "parts").mkdir()
    trimesh.PointCloud(points).convex_hull.export(tmp_path / "parts" / "lump.stl")
    description, model = both(
        tmp_path,
        f'<compiler meshdir="parts"/><asset><mesh file="lump.stl" {attributes}/></asset>'
        f'<worldbody><body name="a"><joint/>{inertial}'
        '<geom type="mesh" mesh="lump" pos="0 0.1 0" euler="10 20 30"/></body></worldbody>',
    )
    (shape,), data = description.links["a"].collisions, mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    theirs = model.mesh_vert @ data.geom_xmat.reshape(3, 3).T + data.geom_xpos
    ours = trimesh.transform_points(trimesh.load(shape.file).vertices * shape.size, shape.T_LG)
    assert np.sort(ours, axis=0) == pytest.approx(np.sort(theirs, axis=0), abs=1e-6)
    assert dynamics_errors(description.path, model, states=1).max() < 1e-9


def test_an_inertia_from_a_missing_mesh_is_a_guess_with_a_notice(tmp_path):
    text = """<asset><mesh file="gone.stl"/><texture name="t" type="2d" file="gone.png"/></asset>
    <worldbody><body name="a"><joint/><geom type="mesh" mesh="gone" mass="8"/></body></worldbody>"""
    description = read_robot(write(tmp_path, text))
    link = description.links["a"]
    assert link.mass == 8 and link.inertia == pytest.approx(np.eye(3) * 8 * 0.2**2 / 6)
    assert link.collisions[0].mesh and not link.collisions[0].file
    assert "robot.xml:3: the inertia of 'a' is a guess" in description.notices[0]


def test_includes_and_attached_models_keep_their_places(tmp_path):
    write(tmp_path, f"<!-- a -- b\n-->{ARM}", "parts/arm.xml")
    write(tmp_path, '<include file="arm.xml"/>', "parts/whole.xml")
    text = """<include file="parts/arm.xml"/><asset><model name="m" file="parts/whole.xml"/></asset>
    <worldbody><body name="c"><attach model="m" body="a" prefix="p_"/></body></worldbody>"""
    links = read_robot(write(tmp_path, text)).links
    places = [links[name].place.removeprefix(f"{tmp_path}/") for name in ("a", "c", "p_a")]
    assert places == ["parts/arm.xml:3", "robot.xml:3", "parts/arm.xml:3"]


def test_what_mujoco_allows_and_xml_does_not_is_read(tmp_path):
    text = (
        '<worldbody><body name="a & b &amp; c"><joint/><geom size="1"mass="2"/></body></worldbody>'
    )
    assert read_robot(write(tmp_path, text)).links["a & b & c"].mass == pytest.approx(2)


def test_the_generated_urdf_has_the_same_kinematics_and_masses(tmp_path):
    path = write(tmp_path, AWKWARD.replace('type="ball"', "").replace("0.01", "0"))
    (tmp_path / "robot.urdf").write_text(read_robot(path).text)
    ours, again = rd.Robot.from_mjcf(path), rd.Robot.from_urdf(tmp_path / "robot.urdf")
    q = ours.neutral + np.pad(np.random.default_rng(0).normal(size=ours.nq - 7), (7, 0))
    assert again.link_names == ours.link_names
    assert again.forward_kinematics(q) == pytest.approx(ours.forward_kinematics(q), abs=1e-12)
    assert again.mass_matrix(q) == pytest.approx(ours.mass_matrix(q), abs=1e-12)


SITES = '<worldbody><site name="s"/><site name="t" pos="1 0 0"/></worldbody>'
TENDON = '<tendon><fixed name="f" {}><joint joint="j" coef="1"/></fixed></tendon>'
REFUSED = {
    "flex": '<worldbody><flexcomp name="f" type="grid" count="2 2 1"/></worldbody>',
    "plugin": '<extension><plugin plugin="mujoco.pid"/></extension>',
    "'m' is a muscle": '<actuator><muscle name="m" joint="j"/></actuator>',
    "dyntype 'muscle'": '<actuator><general joint="j" dyntype="muscle"/></actuator>',
    "spatial tendon": '<tendon><spatial><site site="s"/><site site="t"/></spatial></tendon>',
    "adhesion": '<actuator><adhesion body="a" ctrlrange="0 1"/></actuator>',
    "a site": SITES + '<actuator><motor site="s"/></actuator>',
    "damper": '<actuator><damper joint="j" kv="1" ctrlrange="0 1"/></actuator>',
    "fluid": '<option viscosity="0.1"/>',
    "gravity": '<option gravity="1 0 -9"/>',
    "tendon 'f' has a range": TENDON.format('range="0 1"'),
    "gravcomp": '<worldbody><body gravcomp="1"><geom size="1"/></body></worldbody>',
    "mocap": '<worldbody><body name="m" mocap="true"/></worldbody>'
    '<equality><weld body1="m" body2="a"/></equality>',
    "unrecognized attribute: 'colour'": '<worldbody><geom size="1" colour="red"/></worldbody>',
    "must be positive": "<worldbody><geom/></worldbody>",
    "invalid qpos size": '<keyframe><key name="k" qpos="1 2"/></keyframe>',
    'pos="0 nan 0"': '<worldbody><body pos="0 nan 0"/></worldbody>',
    "1e+30 in its pos": '<worldbody><body pos="0 1e30 0"/></worldbody>',
    "includes itself": '<include file="robot.xml"/>',
    "gone.xml, which is no file": '<include file="gone.xml"/>',
    "gone.png, which is no file": '<asset><hfield file="gone.png" size="1 1 1 1"/></asset>',
    "more samples": '<asset><hfield name="h" nrow="9999" ncol="9999" size="1 1 1 1"/></asset>',
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_refusal_names_the_thing_and_its_included_file_and_line(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, f"\n\n{REFUSED[words]}", "part.xml")
    with pytest.raises(rd.InputError) as error:
        rd.Robot.from_mjcf(write(tmp_path, f'{ARM}<include file="part.xml"/>'))
    place, _, problem = str(error.value).partition(": ")
    assert place == f"{tmp_path}/part.xml:4" and words in problem and "\n" not in problem
    assert sorted(file.name for file in tmp_path.iterdir()) == ["part.xml", "robot.xml"]


def test_replicas_are_counted_before_they_are_made(tmp_path):
    nested = '<replicate count="1000">' * 3 + ROD + "</replicate>" * 3
    with pytest.raises(rd.InputError, match="above the limit of 100,000"):
        read_robot(write(tmp_path, f"<worldbody>{nested}</worldbody>"))


def test_without_mujoco_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(rd.InputError, match=r"pip install '\.\[mjcf\]'"):
        rd.Robot.from_mjcf(SCENE)
