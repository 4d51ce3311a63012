"""Reading URDF and xacro as people write them, and refusing what cannot be read."""

import locale
import re

import numpy as np
import pytest
from helpers import ROBOTS, public_data
from urdf_text import chain, joint, link, origin, world_of, write

import robot_dynamics as rd
from robot_dynamics.cli.commands import inspect
from robot_dynamics.multibody.reading.urdf import read_urdf
from robot_dynamics.world.terrain import Ground

ARM = (ROBOTS / "arm.urdf").read_text()
A, B, J = link("a"), link("b"), joint("j", "a", "b")
XACRO = '<robot name="x" xmlns:xacro="http://www.ros.org/wiki/xacro">\n{}\n</robot>'


def fingerprint(path, **options):
    robot, q = rd.Robot.from_urdf(path, **options), np.linspace(0.1, 0.9, 6)
    return (
        robot.joint_names,
        robot.inverse_dynamics(q, q, q).tolist(),
        robot.position_limits.tolist(),
    )


def in_values(pattern, replacement):
    return re.sub(r'(?<!version)="[-\d. e]+"', lambda m: re.sub(pattern, replacement, m[0]), ARM)


@pytest.mark.parametrize(
    "data",
    [
        ARM.encode("utf-8-sig"),
        ARM.encode("utf-16"),
        ARM.replace("\n", "\r\n").encode(),
        ("\n\n<!-- Ärm -->\n" + ARM).encode("cp1252"),
        in_values(r"\.", ",").encode(),
        in_values(" ", ", ").encode(),
        in_values(" ", ",").encode(),
        in_values(" ", "\t ").encode(),
        in_values("-", "−").encode(),
        ARM.replace("revolute", "Revolute").replace("inertial>", "Inertial>").encode(),
    ],
    ids=[
        "BOM",
        "UTF-16",
        "CRLF",
        "title",
        "decimal commas",
        "list",
        "tight list",
        "tabs",
        "minus",
        "case",
    ],
)
def test_a_file_as_people_save_it_is_the_same_robot(tmp_path, data):
    (tmp_path / "arm.urdf").write_bytes(data)
    assert fingerprint(tmp_path / "arm.urdf") == fingerprint(ROBOTS / "arm.urdf")


def test_a_comma_locale_changes_nothing():
    expected, before = fingerprint(ROBOTS / "arm.urdf"), locale.setlocale(locale.LC_ALL)
    try:
        locale.setlocale(locale.LC_ALL, "de_DE.UTF-8")
    except locale.Error:
        pytest.skip("this machine has no German locale")
    try:
        assert fingerprint(ROBOTS / "arm.urdf") == expected
    finally:
        locale.setlocale(locale.LC_ALL, before)


@pytest.mark.parametrize(
    ("elements", "line", "message"),
    [
        ((A, "<link name='b'>", J), 5, "not well-formed XML: mismatched tag"),
        ((A, B, J, joint("k", "b", "a")), 5, "joint 'k' is in a cycle"),
        ((A, B, link("c"), J, joint("k", "c", "b")), 6, "'k' gives link 'b' a second parent"),
        ((A, B, J, link("c"), joint("k", "c", "c")), 6, "joint 'k' is in a cycle"),
        ((A, B), 3, "links 'a' and 'b' are both roots"),
        ((A, link("bb"), J), 4, "joint 'j' has the child 'b', which is no link. Did you mean 'bb'"),
        ((A, B, joint("j", "a", "b", axis=(0, 0, 0))), 4, "joint 'j' has a zero axis"),
        ((A, link("b", "nan"), J), 3, "link 'b' has <mass value='nan'>. Write a number"),
        ((A, link("b", "1,500"), J), 3, "Write 1.500 or 1500"),
        ((A, link("b", -1), J), 3, "link 'b' .* cannot be negative"),
        ((A, link("b", at='<origin xyz="1 2"/>'), J), 3, "Write 3 numbers"),
        ((A, link("b", 0), J), 4, "singular: joint 'j' moves link 'b', which has no mass"),
        ((A, link("b", 1, (0, 0, 0), origin((0, 1, 0))), J), 4, "singular: joint 'j' can move"),
        ((A, link("b", 0), link("c"), J, joint("k", "b", "c")), 5, "singular: joint 'j'"),
        ((A, A), 3, "link 'a' is also defined at .*:2"),
        ((A, B, joint("j", "a", "b", "revolut")), 4, "Did you mean 'revolute'"),
        (
            (A, B, joint("j", "a", "b", extra='<mimic joint="x"/>')),
            4,
            "mimics 'x', which is no joint",
        ),
        ((A, B, joint("j", "a", "b", extra='<mimic joint="j"/>')), 4, "mimics itself"),
        ((A, B, joint("j", "a", "b", "revolute", extra='<limit lower="1"/>')), 4, "Swap them"),
        (("<a>" * 200,), 2, "deeper than the limit"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, elements, line, message):
    path = write(tmp_path, *elements)
    with pytest.raises(rd.InputError, match=f"{re.escape(str(path))}:{line}: .*{message}"):
        rd.Robot.from_urdf(path)


@pytest.mark.parametrize("included", [False, True])
def test_an_entity_bomb_is_refused(tmp_path, included):
    entities = "".join(f'<!ENTITY e{i} "{f"&e{i - 1};" * 10}">' for i in range(1, 12))
    path = tmp_path / "bomb.xml"
    path.write_text(f'<!DOCTYPE r [<!ENTITY e0 "ha">{entities}]><robot name="&e11;"/>')
    if included:
        (path := tmp_path / "r.xacro").write_text(
            XACRO.format('<xacro:include filename="bomb.xml"/>')
        )
    with pytest.raises(rd.InputError, match=r"bomb.xml:1: the entity 'e0' is refused"):
        read_urdf(path)


def test_a_huge_file_is_refused(tmp_path):
    with (tmp_path / "huge.urdf").open("wb") as file:
        file.truncate(10**9)
    with pytest.raises(rd.InputError, match="larger than the limit of 20 MB"):
        read_urdf(tmp_path / "huge.urdf")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('<link name="$(arg who)"/>', r"r.xacro:2: .*who.*'xacro_args'"),
        ('<link name="a"/>\n<link name="${b}"/>', r"r.xacro:3: .*'b' is not defined"),
        ('<xacro:include filename="$(find nowhere_pkg)/x"/>', "found no package 'nowhere_pkg'"),
        ('<xacro:macro name="m"><xacro:m/></xacro:macro><xacro:m/>', "calls itself"),
        (
            f'<xacro:macro name="m" params="x">\n{link("a", "${x}")}</xacro:macro>\n'
            '<xacro:m x="-2"/>',
            r"r.xacro:3: link 'a' has <mass value='-2'>",
        ),
    ],
)
def test_a_fault_in_xacro_is_named(tmp_path, body, message):
    (tmp_path / "r.xacro").write_text(XACRO.format(body))
    with pytest.raises(rd.InputError, match=message):
        read_urdf(tmp_path / "r.xacro")


def test_a_misspelt_argument_is_named():
    with pytest.raises(rd.InputError, match=r"no argument 'scael'. Did you mean 'scale'"):
        read_urdf(ROBOTS / "ragdoll.urdf.xacro", {"scael": 2})


def test_a_mesh_in_a_package_that_is_not_there_is_only_missing(tmp_path):
    path = write(tmp_path, link("a", shape='<mesh filename="file://$(find nowhere_pkg)/a.stl"/>'))
    assert rd.Robot.from_urdf(path, True).mass == 1


def test_a_folder_that_was_copied_out_of_its_package_keeps_its_meshes(tmp_path):
    import trimesh

    (folder := tmp_path / "cat" / "urdf").mkdir(parents=True)
    trimesh.creation.box((0.2, 0.2, 0.6)).export(tmp_path / "cat" / "paw.stl")
    path = write(folder, link("a", shape='<mesh filename="package://zoo/robots/cat/paw.stl"/>'))
    world, x = world_of(path, ground=Ground())
    assert world.set_down(x)[2] == pytest.approx(0.3, abs=1e-6) and not world.solids.notices


def test_xacro_takes_arguments_and_finds_packages(tmp_path, monkeypatch):
    import trimesh

    own, other = tmp_path / "src" / "checkout", tmp_path / "prefix" / "share" / "parts"
    for folder in (own / "urdf", other):
        folder.mkdir(parents=True)
    (own / "package.xml").write_text("<package><name>mine</name></package>")
    trimesh.creation.box((0.2, 0.2, 0.6)).export(own / "box.dae")
    part = link("a", "$(arg mass)", shape='<mesh filename="package://mine/box.dae"/>')
    (other / "part.xacro").write_text(XACRO.format(part))
    path = own / "urdf" / "r.urdf.xacro"
    path.write_text(
        XACRO.format(
            '<xacro:arg name="mass" default="1"/>'
            '<xacro:include filename="$(find parts)/part.xacro"/>'
        )
    )

    given = rd.Robot.from_urdf(path, True, xacro_args={"mass": 2.5}, packages={"parts": other})
    assert given.mass == 2.5
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "prefix"))
    world, x = world_of(path, ground=Ground())
    assert world.set_down(x)[2] == pytest.approx(0.3, abs=1e-6) and not world.solids.notices
    assert (own / "box.dae").as_uri() in world.tree.description.text


@pytest.mark.parametrize("name", ["missing.stl", "broken.stl"])
def test_without_its_mesh_a_link_is_the_box_of_its_inertia(tmp_path, name):
    (tmp_path / "broken.stl").write_text("solid nothing")
    path = write(tmp_path, link("a", 12, (0.13, 0.1, 0.05), shape=f'<mesh filename="{name}"/>'))
    world, x = world_of(path, ground=Ground())
    assert world.set_down(x)[2] == pytest.approx(0.15, abs=1e-6)
    assert name in world.solids.notices[0]


def test_a_link_without_inertia_weighs_nothing(tmp_path):
    path = write(tmp_path, A, B, J, link("c", 0), joint("k", "b", "c", "fixed"))
    assert rd.Robot.from_urdf(path).mass == 2


def test_mimic_joints_chain_and_lend_their_friction_and_limits(tmp_path):
    def follower(name, parent, leader, extra=""):
        mimic = f'<mimic joint="{leader}" multiplier="-2" offset="0.1"/>{extra}'
        return link(name), joint(f"to_{name}", parent, name, "prismatic", (1, 0, 0), mimic)

    stops = '<limit lower="-1" upper="1.1"/><dynamics damping="1" friction="1"/>'
    path = write(tmp_path, A, B, J, *follower("d", "a", "to_c", stops), *follower("c", "a", "j"))
    robot, model = rd.Robot.from_urdf(path), rd.model("urdf", path=path)
    assert robot.joint_names == ["j"]
    assert robot.forward_kinematics([0.2], "d")[0, 3] == pytest.approx(4 * 0.2 - 0.1)
    np.testing.assert_allclose(robot.position_limits, [[-0.225], [0.3]])
    np.testing.assert_allclose(model.f([0, 1], [0]), [1, -16 / (0.01 + 4 + 16)])
    assert model.dry_friction(np.ones(1)) == 4


def test_inspect_names_each_doubtful_link_with_its_fix(tmp_path, capsys):
    limits = '<limit lower="-1.5" upper="2" effort="7" velocity="3"/>'
    path = write(
        tmp_path, A, link("b", 1.25, (1, 1, 3)), link("frame", 0), link("tip", 0), J,
        joint("k", "b", "frame", "fixed"),
        joint("m", "b", "tip", "revolute", extra=limits),
    )  # fmt: skip
    inspect.main(str(path), False, (), ())
    text = capsys.readouterr().out
    assert "2.25 kg" in text and re.search(r"tip +- +m +revolute +-1.5 to 2 +7 +3", text)
    assert re.search(r":3: link 'b' breaks the triangle inequality .* Make the largest", text)
    assert re.search(r":4: link 'frame' has no inertia.* add an <inertial>", text)
    assert re.search(
        r":5: joint 'm' moves link 'tip', which has no mass.* make the joint fixed", text
    )
    assert "cannot be simulated" in text


def test_inspect_finds_anymals_five_impossible_links(capsys):
    inspect.main(str(public_data("urdf/anymal_c.urdf")), True, (), ())
    text = capsys.readouterr().out
    assert "52.135 kg" in text and text.count("triangle inequality") == 5


def test_inspect_takes_a_deep_chain(tmp_path, capsys):
    inspect.main(str(write(tmp_path, *chain(1500))), False, (), ())
    assert "nv = 1500" in capsys.readouterr().out


def test_inspect_names_links_without_their_meshes_in_one_doubt(capsys):
    inspect.main(str(public_data("urdf/solo12.urdf")), True, (), ())
    text = capsys.readouterr().out
    assert text.count("was not found") == 1 and "'base_link'" in text and "'HR_FOOT'" in text


@pytest.mark.parametrize(
    ("given", "expected"), [("-1", np.inf), ("-1.0", np.inf), ("0", np.inf), ("1", 1)]
)
def test_a_negative_effort_or_velocity_is_no_limit(tmp_path, given, expected):
    limit = f'<limit effort="{given}" velocity="{given}"/>'
    robot = rd.Robot.from_urdf(write(tmp_path, A, B, joint("j", "a", "b", extra=limit)))
    assert robot.effort_limits[0] == robot.velocity_limits[0] == expected


@pytest.mark.parametrize(
    ("soft", "expected"),
    [
        ('soft_lower_limit="-0.5" soft_upper_limit="1.5"', (-0.5, 1.5)),
        ('soft_lower_limit="-5" soft_upper_limit="0"', (-1, 0)),
        ('soft_upper_limit="1"', (-1, 1)),
        ('soft_lower_limit="0" soft_upper_limit="0"', (-1, 2)),
        ("", (-1, 2)),
    ],
)
def test_a_safety_controller_narrows_a_joints_range(tmp_path, soft, expected):
    limits = f'<limit lower="-1" upper="2"/><safety_controller k_velocity="10" {soft}/>'
    path = write(tmp_path, A, B, joint("j", "a", "b", "revolute", extra=limits))
    assert tuple(rd.Robot.from_urdf(path).position_limits[:, 0]) == expected


def test_soft_limits_that_leave_no_room_are_refused(tmp_path):
    limits = '<limit lower="-1" upper="2"/><safety_controller soft_lower_limit="3"/>'
    with pytest.raises(rd.InputError, match="urdf:4: joint 'j' has soft limits from 3"):
        read_urdf(write(tmp_path, A, B, joint("j", "a", "b", "revolute", extra=limits)))


def test_xacro_takes_an_empty_argument_and_ignores_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "xacro.py").write_text("open('was_run', 'w')")
    (tmp_path / "r.xacro").write_text(XACRO.format(link("$(arg prefix)base")))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("")
    assert read_urdf("r.xacro", {"prefix": None}).root == "base"
    assert not (tmp_path / "was_run").exists()
