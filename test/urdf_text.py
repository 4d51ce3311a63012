"""Writing small URDFs, and running them in the engine."""

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.multibody.reading.urdf import read_urdf
from robot_dynamics.multibody.state import at_rest
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.world.world import World

DT = 1e-3


def words(values):
    return " ".join(repr(float(value)) for value in values)


def origin(xyz=(0, 0, 0), rpy=(0, 0, 0)):
    return f'<origin xyz="{words(xyz)}" rpy="{words(rpy)}"/>'


def link(name, mass=1.0, inertia=(0.01, 0.01, 0.01), at="", shape="", shape_at=""):
    xx, yy, zz = inertia
    moments = f'<inertia ixx="{xx}" iyy="{yy}" izz="{zz}" ixy="0" ixz="0" iyz="0"/>'
    inertial = f'<inertial>{at}<mass value="{mass}"/>{moments}</inertial>' if mass else ""
    collision = f"<collision>{shape_at}<geometry>{shape}</geometry></collision>" if shape else ""
    return f'<link name="{name}">{inertial}{collision}</link>'


def joint(name, parent, child, kind="continuous", axis=(0, 1, 0), extra=""):
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    return f'<joint name="{name}" type="{kind}">{ends}<axis xyz="{words(axis)}"/>{extra}</joint>'


def write(folder, *elements, name="robot.urdf"):
    """Write one element a line, the first on line 2."""
    path = folder / name
    path.write_text("\n".join(('<robot name="test">', *elements, "</robot>")), encoding="utf-8")
    return path


def chain(count):
    """Return the elements of a chain whose axes cycle through x, y and z."""
    elements = [link("l0")]
    for i in range(1, count + 1):
        elements.append(link(f"l{i}", at=origin((0.05, 0, 0))))
        axis, place = np.eye(3)[i % 3], origin((0.1, 0, 0))
        elements.append(joint(f"j{i}", f"l{i - 1}", f"l{i}", axis=axis, extra=place))
    return elements


def limbs(count, length):
    """Return the elements of a body from which `count` joints hang, in chains of this length."""
    ball = '<sphere radius="0.04"/>'
    elements = [link("l0", 2.0 * count, (0.2 * count,) * 3, shape=ball)]
    for i in range(1, count + 1):
        first = (i - 1) % length == 0
        place = origin((0.5 * np.cos(i), 0.5 * np.sin(i), 0) if first else (0, 0, -0.25))
        limits = '<limit lower="-2" upper="2" effort="60" velocity="20"/>'
        elements.append(link(f"l{i}", 1.0, (0.02,) * 3, origin((0, 0, -0.125)), ball))
        parent, axis = f"l{0 if first else i - 1}", np.eye(3)[i % 2]
        elements.append(joint(f"j{i}", parent, f"l{i}", "revolute", axis, place + limits))
    return elements


def random_tree(random, count, mimics=False):
    """Return the elements of a tree with every kind of joint, in a shuffled order."""

    def pose():
        return origin(random.uniform(-0.4, 0.4, 3), random.uniform(-3, 3, 3))

    kinds = ["revolute", "continuous", "prismatic", "fixed", "planar", "floating"]
    elements, simple = [], []
    for i in range(count + 1):
        sides = random.uniform(0.05, 0.3, 3) ** 2
        elements.append(link(f"l{i}", random.uniform(0.2, 3), sides.sum() - sides, pose()))
        if i:
            kind, extra = random.choice(kinds, p=(0.3, 0.2, 0.2, 0.15, 0.1, 0.05)), pose()
            if kind in kinds[:3]:
                if mimics and simple and random.random() < 0.4:
                    k, b = random.uniform(-2, 2, 2)
                    extra += (
                        f'<mimic joint="{random.choice(simple)}" multiplier="{k}" offset="{b}"/>'
                    )
                simple.append(f"j{i}")
            parent, axis = f"l{random.integers(i)}", random.normal(size=3)
            elements.append(joint(f"j{i}", parent, f"l{i}", kind, axis, extra))
    return list(random.permutation(elements))


def world_of(path, floating=True, **options):
    """Return a World, and its state at rest."""
    tree = Tree(read_urdf(path), floating, options.pop("gravity", 9.81))
    return World(tree, DT, **options), at_rest(tree, tree.neutral())


def run(world, x, seconds, efforts=None):
    """Return x and the state after each step."""
    if efforts is not None:
        world.drives[:, motor.FEED_FORWARD] = efforts
    states = np.tile(x, (round(seconds / DT) + 1, 1))
    assert world.run(states, 0, len(states) - 1) == len(states) - 1, "it diverged"
    return states


def four_bar(lengths=(0.1, 0.35, 0.3), tilt=0.0):
    """Return the elements of an open four-bar in the xz plane: crank, coupler and rocker.

    At zero, each rod lies along x. The rocker's pivot is 0.3 m from the crank's. `tilt` [rad] turns
    the coupler's axis out of line, as a rounded π does.
    """
    places = (0, 0, 0), (lengths[0], 0, 0), (0.3, 0, 0)
    elements = [link("base")]
    for name, parent, length, place in zip(
        ("crank", "coupler", "rocker"), ("base", "crank", "base"), lengths, places, strict=True
    ):
        moment, turn = length**3 / 6, (tilt * (name == "coupler"), 0, 0)
        elements.append(link(name, 2 * length, (1e-5, moment, moment), origin((length / 2, 0, 0))))
        elements.append(joint(name, parent, name, extra=origin(place, turn)))
    return elements


def four_bar_model(folder, lengths=(0.1, 0.35, 0.3), tilt=0.0, **more):
    """Return the `model` block of that four-bar, closed, with a motor on its crank."""
    pin = {"link": "coupler", "position": [lengths[1], 0, 0], "to": "rocker"}
    pin |= {"to_position": [lengths[2], 0, 0], **more}
    path = str(write(folder, *four_bar(lengths, tilt)))
    return {"type": "urdf", "path": path, "loops": {"pin": pin}, "passive": ["coupler", "rocker"]}
