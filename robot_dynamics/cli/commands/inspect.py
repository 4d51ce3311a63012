"""`inspect`: show what a robot's file holds, and any implausible values in it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from robot_dynamics.core.errors import InputError
from robot_dynamics.multibody import assembling, validation
from robot_dynamics.multibody.entities import separate_objects
from robot_dynamics.multibody.reading.description import Description, Joint
from robot_dynamics.multibody.reading.robot_file import read_robot
from robot_dynamics.multibody.tool import tool_link
from robot_dynamics.multibody.tree import Tree

_LINK_HEADINGS = ("link", "mass [kg]")
_JOINT_HEADINGS = ("joint", "type", "range", "effort", "speed", "damping", "friction")
_MAX_INDENT = 12  # Levels of indentation, beyond which a chain is listed straight down.


def main(file: str, floating: bool, arguments: Sequence[str], packages: Sequence[str]) -> None:
    """Print the tree, then its problems."""
    description = read_robot(file, _pairs(arguments, "--arg"), _pairs(packages, "--package"))
    robot, objects = separate_objects(description)
    tree, links = Tree(robot, floating, 9.81), robot.links.values()
    whole = Tree(description, floating, 9.81) if objects else tree
    kinds = Counter(joint.kind for joint in robot.joints.values())
    joints = ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "none"
    mass = math.fsum(link.mass for link in links)
    listed = {
        "loose objects": [each.name for each in objects if each.loose],
        "fixed objects": [each.name for each in objects if not each.loose],
        "keyframes": [n + " (start)" * (n == robot.keyframe) for n in robot.keyframes if n],
        "loops": [closure.name for closure in tree.closures],
        "sensors": list(robot.sensors),
    }
    lines = [
        f"{description.name}: {mass:.5g} kg in {len(links)} links,"
        f" on a {'floating' if tree.bodies else 'fixed'} base; nq = {tree.nq}, nv = {tree.nv}",
        f"joints: {joints}",
        *([f"tool: {tool_link(robot)}"] if tree.joints and not tree.bodies else []),
        *(f"{what}: {', '.join(names)}" for what, names in listed.items() if names),
        "",
    ]
    rows = [_LINK_HEADINGS + _JOINT_HEADINGS, *_rows(description)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]

    found = sorted(validation.problems(whole), key=lambda problem: not problem.serious)
    lines += ["", f"Problems ({len(found)}):" if found else "No problems found."]
    lines += [f"{'! ' if serious else '- '}{place}: {text}" for place, text, serious in found]
    try:
        validation.require_regular(whole)
        assembling.settle(tree)
    except InputError as error:
        lines += ["", f"It cannot be simulated as it is. {error}"]
    print("\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines))


def _rows(description: Description) -> Iterator[tuple[str, ...]]:
    """A link is indented below its parent only where the tree branches."""
    children = Counter(joint.parent for joint in description.joints.values())
    above = {joint.child: joint for joint in description.joints.values()}
    depths: dict[str, int] = {}
    for name, link in description.links.items():
        joint = above.get(name)
        branches = bool(joint and children[joint.parent] > 1)
        depths[name] = min(depths[joint.parent] + branches, _MAX_INDENT) if joint else 0
        indent = "  " * (depths[name] - 1) + "+ " if branches else "  " * depths[name]
        mass = "-" if link.inertia is None else f"{link.mass:.4g}"
        yield (indent + name, mass, *(_joint_cells(joint) if joint else [""] * 7))


def _joint_cells(joint: Joint) -> list[str]:
    if joint.kind in ("fixed", "floating"):
        return [joint.name, joint.kind, *[""] * 5]
    reach = f"{joint.lower:.4g} to {joint.upper:.4g}" if joint.lower > -math.inf else "any"
    if joint.kind == "ball" and joint.upper < math.inf:
        reach = f"up to {joint.upper:.4g}"
    if mimic := joint.mimic:
        reach = f"mimics {mimic.multiplier:g} × {mimic.joint} {mimic.offset:+g}"
    values = joint.effort, joint.velocity, joint.damping, joint.friction
    effort, *others = (f"{value:g}" if value < math.inf else "any" for value in values)
    return [joint.name, joint.kind, reach, effort if joint.motor else "passive", *others]


def _pairs(texts: Sequence[str], option: str) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, equals, value = text.replace(":=", "=", 1).partition("=")
        if not (name and equals):
            raise InputError(f"cannot read {option} '{text}'. Write NAME=VALUE.")
        pairs[name] = value
    return pairs
