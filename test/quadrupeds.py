"""Quadruped URDFs of many builds, and running one."""

import math

import numpy as np
from helpers import public_data
from urdf_text import joint, link, origin, write

import robot_dynamics as rd


def walk(robot, linear=(0, 0), angular=0, gait="trot", **overrides):
    """Return the log of a constant command. `robot` is a shared file's name, a path, or None."""
    path = public_data(f"urdf/{robot}.urdf") if isinstance(robot, str) else robot
    reference = {"type": "velocity", "linear": linear, "angular": angular, "gait": gait}
    usual = {"model.path": path, "reference": reference, "duration": 5, "score_after": 2.5}
    return rd.simulate("quadruped_trot", usual | overrides)


def froude_speed(path):
    return math.sqrt(0.25 * 9.81 * rd.model("quadruped", path=path).height)


def random_quadruped(folder, seed, change=None):
    """Write one of any size, mass and knee direction, with its axes and zero pose shuffled.

    `change(name, kind, axis)` may give a joint another kind and axis.
    """
    random = np.random.default_rng(seed)
    s, pick = math.exp(random.uniform(-0.5, 0.7)), random.uniform
    mass, thigh, shin = 14 * s**3 * pick(0.6, 1.4), s * pick(0.17, 0.24), s * pick(0.18, 0.25)
    x, y, out, legs = (
        s * pick(0.15, 0.27),
        s * pick(0.04, 0.1),
        s * pick(0.03, 0.08),
        pick(0.3, 0.55),
    )
    shift = s * random.uniform(-0.1, 0.1, 3) * (1, 0.2, 1)  # The base's frame is not in its middle.
    sides = np.array((2 * x, 2 * y + 0.05 * s, 0.1 * s))
    moments = (1 - legs) * mass * (sides @ sides - sides**2) / 12
    box = f'<box size="{" ".join(map(str, sides))}"/>'
    middle = origin(np.add(shift, (s * pick(-0.03, 0.03), 0, 0)))
    elements = [link("trunk", (1 - legs) * mass, moments, middle, box, origin(shift))]
    knees, bent, effort = (
        random.choice((-1, 1), 2),
        pick(-1, 1),
        pick(0.7, 1.3) * mass * 9.81 * thigh,
    )

    def part(name, share, length, width, shape=""):
        m = share * legs * mass / 4
        across = m * (length**2 + width**2) / 12
        return link(
            name, m, (across, across, m * width**2 / 6), origin((0, 0, -0.4 * length)), shape
        )

    def motor(name, parent, child, axis, place, low, high):
        sign, kind = random.choice((-1, 1)), "revolute"
        low, high = sorted((sign * low, sign * high))
        limits = f'<limit lower="{low}" upper="{high}" effort="{effort}" velocity="{25 / s**0.5}"/>'
        kind, axis = (
            change(name, kind, sign * np.array(axis)) if change else (kind, sign * np.array(axis))
        )
        return joint(
            name,
            parent,
            child,
            kind,
            axis,
            place + limits + f'<dynamics friction="{effort / 300}"/>',
        )

    for n, (front, left) in enumerate(random.permutation([(1, 1), (1, -1), (-1, 1), (-1, -1)])):
        knee = knees[int(front < 0)]
        elements += [
            part(f"a{n}", 0.45, 0, 0.08 * s),
            part(f"b{n}", 0.42, thigh, 0.04 * s),
            part(f"c{n}", 0.1, shin, 0.02 * s),
            part(f"d{n}", 0.03, 0, 0.03 * s, f'<sphere radius="{0.02 * s}"/>'),
            motor(
                f"roll{n}",
                "trunk",
                f"a{n}",
                (1, 0, 0),
                origin(np.add(shift, (front * x, left * y, 0))),
                -0.8,
                0.8,
            ),
            motor(
                f"hip{n}",
                f"a{n}",
                f"b{n}",
                (0, 1, 0),
                origin((0, left * out, 0), (0, bent, 0)),
                -2.5 - bent,
                2.5 - bent,
            ),
            motor(
                f"knee{n}",
                f"b{n}",
                f"c{n}",
                (0, 1, 0),
                origin((0, 0, -thigh)),
                0.3 * knee,
                2.7 * knee,
            ),
            joint(f"ankle{n}", f"c{n}", f"d{n}", "fixed", extra=origin((0, 0, -shin))),
        ]
    return write(folder, *elements)
