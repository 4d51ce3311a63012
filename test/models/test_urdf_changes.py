"""A link that is changed by a key, against a file that was written that way."""

import numpy as np
import pytest
from helpers import robot

import robot_dynamics as rd
from robot_dynamics.core.errors import InputError


def rods(path, length=0.5, mass=2.0):
    """Two even rods of radius 2 cm, along -z; the cylinder's moments are the textbook's."""
    across, along = mass * (3 * 0.02**2 + length**2) / 12, mass * 0.02**2 / 2
    middle = f'<origin xyz="0 0 {-length / 2}"/>'
    link = f"""<inertial>{middle}<mass value="{mass}"/>
        <inertia ixx="{across}" iyy="{across}" izz="{along}"/></inertial><collision>{middle}
        <geometry><cylinder radius="0.02" length="{length}"/></geometry></collision>"""
    path.write_text(f"""<robot name="rods"><link name="base"/>
        <link name="upper_rod">{link}</link><link name="lower_rod">{link}</link>
        <joint name="a" type="continuous"><parent link="base"/><child link="upper_rod"/></joint>
        <joint name="b" type="continuous"><parent link="upper_rod"/><child link="lower_rod"/>
        <origin xyz="0 0 {-length}"/><axis xyz="0 1 0"/></joint></robot>""")
    return str(path)


def test_changed_links_are_those_of_a_rewritten_file(tmp_path):
    changes = {"link_length": {"*_rod": 0.8}, "link_mass": {"*_rod": 3.0}}
    changed = rd.model("urdf", path=rods(tmp_path / "a.urdf"), **changes)
    written = rd.model("urdf", path=rods(tmp_path / "b.urdf", 0.8, 3.0))
    assert changed.p == pytest.approx(written.p, nan_ok=True)
    ours, theirs = (m.tree.description.links["lower_rod"].collisions[0] for m in (changed, written))
    assert np.allclose(ours.size, theirs.size) and np.allclose(ours.T_LG, theirs.T_LG)
    (tmp_path / "told.urdf").write_text(changed.tree.description.text)
    told = rd.Robot.from_urdf(tmp_path / "told.urdf")
    assert told.forward_kinematics([0, 0], "lower_rod")[2, 3] == pytest.approx(-0.8)


def test_a_change_of_the_plant_leaves_the_nominal_model(tmp_path):
    (tmp_path / "run.yaml").write_text(f"model: {{type: urdf, path: {rods(tmp_path / 'a.urdf')}}}")
    changes = {"link_mass": {"upper_rod": 5, "*_rod": 1}, "max_effort": {"[ab]": 70}}
    made = robot({"plant.parameters": changes}, tmp_path / "run.yaml")
    true = made.plant.physics.models[0]
    assert [link.mass for link in true.tree.description.links.values()] == [0, 5, 1]
    assert [link.mass for link in made.model.tree.description.links.values()] == [0, 2, 2]
    assert list(true.robot.effort_limits) == [70, 70]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"link_mass": {"uper_rod": 1}}, "link_mass.uper_rod: unknown link. Did you mean 'upper"),
        ({"link_mass": {"base": 1}}, "no mass to change"),
        ({"link_length": {"base": 1}}, "no length"),
        ({"link_length": {"upper_rod": 0}}, "greater than 0"),
    ],
)
def test_bad_changes_are_refused(tmp_path, changes, words):
    with pytest.raises(InputError, match=words):
        rd.model("urdf", path=rods(tmp_path / "a.urdf"), **changes)


def test_a_changed_model_reads_only_another_file_and_shares_no_array(tmp_path):
    def write(name, mass):
        (tmp_path / name).write_text(
            f"""<robot name="a"><link name="a"><inertial><mass value="{mass}"/>
            <inertia ixx="1" iyy="1" izz="1"/></inertial>
            <collision><geometry><box size="1 1 1"/></geometry></collision></link></robot>"""
        )
        return str(tmp_path / name)

    nominal = rd.model("urdf", path=write("a.urdf", 2), floating=True, payload={"a": 1})
    (tmp_path / "a.urdf").unlink()
    link = nominal.tree.description.links["a"]
    link.collisions[0].size[:], nominal.p[:] = 5, 0
    same = nominal.with_parameters({})
    assert same.total_mass() == 3
    assert same.tree.description.links["a"].collisions[0].size.tolist() == [1, 1, 1]
    assert same.with_parameters({"payload": {}}).total_mass() == 2
    assert same.with_parameters({"path": write("b.urdf", 4)}).total_mass() == 5
