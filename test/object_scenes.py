"""Scenes of many objects beside the shipped arm, and the same scenes for MuJoCo."""

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

X = 3.0  # [m] from the arm
BIN, WALL = 0.5, 0.1  # [m]: the bin's inner side, and the thickness of its walls


def scenario(objects, duration, **blocks):
    own = {"model": "urdf", "controller": "none", "estimator": "truth", "duration": duration}
    return own | {"world": {"objects": objects}} | blocks


def stack(count=10, size=(0.1, 0.1, 0.1), masses=1.0, offset=0.0, turn=0.0, seed=0):
    """Boxes that just touch, each moved by up to `offset` [m] and turned by up to `turn` [rad]."""
    rng, masses = np.random.default_rng(seed), np.broadcast_to(masses, count).tolist()
    return {
        f"o{i}": {
            "box": list(size),
            "mass": masses[i],
            "position": [
                *np.add((X, 0), rng.uniform(-offset, offset, 2)).tolist(),
                (i + 0.5) * size[2],
            ],
            "orientation": [0, 0, rng.uniform(-turn, turn)],
        }
        for i in range(count)
    }


def _rock(rng, path):
    points = rng.normal(size=(20, 3))
    points *= rng.uniform(0.03, 0.05, 3) / np.linalg.norm(points, axis=1)[:, None]
    lines = [f"v {x} {y} {z}" for x, y, z in points]
    for a, b, c in ConvexHull(points).simplices:
        outward = np.linalg.det(points[[a, b, c]] - points.mean(axis=0)) > 0
        lines.append(f"f {a + 1} {(b if outward else c) + 1} {(c if outward else b) + 1}")
    path.write_text("\n".join(lines))
    return str(path)


def pour(folder, count=100, seed=0):
    """Spheres, capsules, cylinders, boxes and convex meshes in a column above a bin."""
    rng, objects, middle = np.random.default_rng(seed), {}, (BIN + WALL) / 2
    for k, (x, y) in enumerate(((middle, 0), (-middle, 0), (0, middle), (0, -middle))):
        sides = [WALL, BIN + 2 * WALL] if x else [BIN, WALL]
        objects[f"wall{k}"] = {"box": [*sides, 2.0], "position": [X + x, y, 1.0]}
    rocks = [_rock(rng, folder / f"rock{k}.obj") for k in range(4)]
    for i in range(count):
        a, b, c = rng.uniform(0.025, 0.04, 3).tolist()
        shapes = {"sphere": a}, {"capsule": [0.7 * a, 1.5 * b]}, {"cylinder": [a, 2 * b]}
        shapes += {"box": [2 * a, 2 * b, 1.5 * c]}, {"mesh": rocks[i % 4]}
        place = 0.15 * np.array((i % 3 - 1, i // 3 % 3 - 1, i // 9 + 1)) + rng.uniform(
            -0.01, 0.01, 3
        )
        objects[f"o{i}"] = shapes[i % 5] | {
            "position": np.add(place, (X, 0, 0)).tolist(),
            "orientation": Rotation.random(random_state=rng).as_quat().tolist(),
            "mass": rng.uniform(0.1, 0.5),
        }
    return objects


def scattered(count, height, layout="grid"):
    """Boxes and spheres that do not touch, this far [m] above the ground."""
    side = int(np.ceil(np.sqrt(count)))
    places = {
        "grid": lambda i: (i % side, i // side, 0),
        "line": lambda i: (0, i, 0),
        "column": lambda i: (0, 0, i),
    }[layout]
    return {
        f"o{i}": ({"sphere": 0.05} if i % 2 else {"box": [0.1] * 3})
        | {"position": (0.3 * np.array(places(i)) + (X, 0, height + 0.05)).tolist(), "mass": 1}
        for i in range(count)
    }


def states(log, objects):
    """Return the states of the loose objects, shape (times, objects, 13)."""
    blocks = "position", "orientation", "velocity", "angular_velocity"
    loose = [name for name, given in objects.items() if "mass" in given]
    return np.stack([np.hstack([log.truth[f"{n}_{b}"] for b in blocks]) for n in loose], axis=1)


def energies_and_overlap(model, rows):
    """Return by MuJoCo each row's energy [J], and the last one's deepest overlap [m]."""
    import mujoco

    data, energies = mujoco.MjData(model), []
    for row in rows:
        data.qpos, data.qvel = row[:, [0, 1, 2, 6, 3, 4, 5]].ravel(), row[:, 7:].ravel()
        mujoco.mj_fwdPosition(model, data)
        mujoco.mj_energyPos(model, data)
        mujoco.mj_energyVel(model, data)
        energies.append(data.energy.sum())
    return np.array(energies), -data.contact.dist.min(initial=0.0)


def mujoco_model(objects):
    """The objects on a plane, at a step of 1 ms and otherwise MuJoCo's defaults."""
    import mujoco

    assets, bodies = {}, []
    for given in objects.values():
        kind = next(k for k in ("box", "sphere", "capsule", "cylinder", "mesh") if k in given)
        if kind == "mesh":
            shape = f'mesh="{assets.setdefault(given[kind], len(assets))}"'
        else:
            size = np.multiply(given[kind], {"box": 0.5, "sphere": [1]}.get(kind, (1, 0.5)))
            shape = f'size="{_text(size)}"'
        turn = given.get("orientation", [0, 0, 0])
        x, y, z, w = turn if len(turn) == 4 else Rotation.from_euler("xyz", turn).as_quat()
        mass = given.get("mass")
        bodies.append(
            f'<body pos="{_text(given["position"])}" quat="{w} {x} {y} {z}">'
            f'{"<freejoint/>" * bool(mass)}<geom type="{kind}" {shape} mass="{mass or 1}"/></body>'
        )
    meshes = "".join(f'<mesh name="{name}" file="{file}"/>' for file, name in assets.items())
    return mujoco.MjModel.from_xml_string(
        f'<mujoco><option timestep="0.001"/><asset>{meshes}</asset><worldbody>'
        f'<geom type="plane" size="0 0 1"/>{"".join(bodies)}</worldbody></mujoco>'
    )


def _text(values):
    return " ".join(map(str, values))
