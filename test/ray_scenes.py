"""A world with every kind of shape, as our scenario and as MuJoCo's model, for comparing rays."""

import numpy as np
from urdf_text import link, words, write

import robot_dynamics as rd

FIELD_SIZE, FIELD_HEIGHT = (6.0, 5.0), 0.6
LIDAR = {
    "std": 0, "beams": 24, "planes": 12, "elevation_min": -1.4, "elevation_max": 1.4,
    "range_min": 0, "range_max": 100,
}  # fmt: skip


def carrier(folder):
    """Return the model block of a free body without shapes, on which to mount a sensor."""
    return {"type": "urdf", "path": str(write(folder, link("body"))), "floating": True}


def _torus(folder):
    """Write a concave mesh whose numbers survive MuJoCo's float32."""
    import trimesh

    mesh = trimesh.creation.torus(0.5, 0.15, 16, 8)
    mesh.vertices = np.round(mesh.vertices * 1024) / 1024
    mesh.export(folder / "torus.stl")
    return folder / "torus.stl"


def _objects(folder, random):
    """Yield a fixed and a loose object of each kind, with MuJoCo's attributes for it."""
    torus = _torus(folder)
    for loose in (False, True):
        a, b, c = random.uniform(0.2, 0.6, 3).tolist()
        for index, (keys, geom) in enumerate((
            ({"box": [2 * a, 2 * b, 2 * c]}, f'type="box" size="{a} {b} {c}"'),
            ({"sphere": a}, f'type="sphere" size="{a}"'),
            ({"cylinder": [b, 2 * c]}, f'type="cylinder" size="{b} {c}"'),
            ({"capsule": [a / 2, 2 * b]}, f'type="capsule" size="{a / 2} {b}"'),
            ({"mesh": str(torus)}, 'type="mesh" mesh="torus"'),
        )):  # fmt: skip
            p, q = [2.2 * index - 4.4, 2.4 * loose - 1.2, 1.8], random.normal(size=4)
            q /= np.linalg.norm(q)
            keys |= {"position": p, "orientation": q.tolist(), "mass": 1 if loose else None}
            yield keys, f'<geom {geom} pos="{words(p)}" quat="{words(np.roll(q, 1))}"/>'


def against_mujoco(folder, copies, seed=0):
    """Return our distances and `mj_ray`'s from random poses, and the index of the geom it met."""
    import mujoco

    random = np.random.default_rng(seed)
    objects, geoms = zip(*_objects(folder, random), strict=True)
    heights = random.integers(0, 257, (11, 13)) / 256
    heights[[0, -1]], heights[:, [0, -1]], heights[5, 5] = 0, 0, 1
    field = {"heights": (FIELD_HEIGHT * heights).tolist(), "size": FIELD_SIZE}
    world = {
        "objects": {f"o{i}": o for i, o in enumerate(objects)},
        "ground": {"heightfield": field},
    }
    scenario = {"model": carrier(folder), "world": world, "initial": {"position": [0, 0, 9]}}
    batch = rd.Batch(scenario | {"sensors": {"lidar": LIDAR}}, copies)
    batch.x[:, :3] = random.uniform((-5, -3, 0.7), (5, 3, 3), (copies, 3))
    turns = random.normal(size=(copies, 4))
    batch.x[:, 3:7] = turns / np.linalg.norm(turns, axis=1, keepdims=True)

    size = f"{words(np.divide(FIELD_SIZE, 2))} {FIELD_HEIGHT} 0.1"
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><asset><mesh file="{folder}/torus.stl"/><hfield name="h" size="{size}" nrow="11"'
        ' ncol="13"/></asset><worldbody><geom type="plane" size="0 0 1"/>'
        f'<geom type="hfield" hfield="h"/>{"".join(geoms)}</worldbody></mujoco>'
    )
    model.hfield_data[:] = heights.ravel()
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    up, around = np.meshgrid(
        np.linspace(-1.4, 1.4, 12), np.arange(-12, 12) * np.pi / 12, indexing="ij"
    )
    ways = np.stack((np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)), -1)
    theirs, met, geom, way = [], [], np.zeros(1, np.int32), np.zeros(3)
    for x in batch.x:
        for own in ways.reshape(-1, 3):
            mujoco.mju_rotVecQuat(way, own, np.roll(x[3:7], 1))
            distance = mujoco.mj_ray(model, data, x[:3].copy(), way, None, 1, -1, geom)
            theirs.append(distance if 0 <= distance <= 100 else np.inf)
            met.append(geom[0])
    return batch.measure("lidar")["ranges"].ravel(), np.array(theirs), np.array(met)
