"""Maps, height fields, rough ground and stairs: what is read, and what is refused."""

import math
import re

import numpy as np
import pytest
import yaml
from helpers import public_data, simulation
from PIL import Image
from scipy.interpolate import RegularGridInterpolator

import robot_dynamics as rd
from robot_dynamics.core.settings import validate
from robot_dynamics.recording.folder import save_scenario
from robot_dynamics.view.scene.playback import Playback
from robot_dynamics.world.fixed import layout as at
from robot_dynamics.world.fixed.geometry import Fixed, StaticGeometry
from robot_dynamics.world.fixed.occupancy import read_map
from robot_dynamics.world.heights import heights_under
from robot_dynamics.world.settings import WorldSettings
from robot_dynamics.world.terrain import static_geometry

MAP = {
    "image": "map.png", "resolution": 0.5, "origin": [0, 0, 0], "negate": 0,
    "occupied_thresh": 0.65, "free_thresh": 0.196,
}  # fmt: skip


def write_map(folder, pixels, **changes):
    keys = {key: value for key, value in (MAP | changes).items() if value is not None}
    Image.fromarray(np.array(pixels, np.uint8)).save(folder / "map.png")
    (folder / "map.yaml").write_text(yaml.safe_dump(keys, sort_keys=False))
    return folder / "map.yaml"


def heights(world, places):
    world = validate(WorldSettings, world)
    geometry = static_geometry(
        world.ground, [world.map.walls_on(world.ground)] if world.map else []
    )
    return heights_under(geometry.array, np.column_stack((places, np.full(len(places), 99.0))))


@pytest.mark.parametrize(
    ("changes", "cells"),
    [
        ({}, [100, 100, -1, -1, -1, 0, 0]),
        ({"negate": True}, [0, -1, -1, -1, 100, 100, 100]),
        ({"mode": "Scale"}, [100, 100, 99, 91, 0, 0, 0]),
        ({"mode": "raw", "negate": 1}, [0, 89, 90, 100, -1, -1, -1]),
        ({"occupied_thresh": 1, "free_thresh": 0}, [100, -1, -1, -1, -1, -1, 0]),
    ],
)
def test_gray_levels_become_cells_as_in_map_server(tmp_path, changes, cells):
    path = write_map(tmp_path, [[0, 89, 90, 100, 205, 206, 255]], **changes)
    assert read_map(path).cells.tolist() == [cells]


def test_colour_counts_by_its_luma_and_what_is_not_opaque_is_unknown(tmp_path):
    pixels = [[(255, 0, 0, 255), (0, 255, 0, 255), (0, 0, 0, 254), (255, 255, 0, 255)]]
    assert read_map(write_map(tmp_path, pixels)).cells.tolist() == [[100, -1, -1, 0]]


def test_walls_cover_exactly_the_occupied_cells_of_a_turned_map(tmp_path):
    occupied, yaw = np.random.default_rng(0).random((9, 14)) < 0.5, 0.7
    path = write_map(tmp_path, 255 * ~occupied, origin=[3, -2, yaw])
    rows, columns = np.indices(occupied.shape).reshape(2, -1)
    for dx, dy in ((0.01, 0.01), (0.99, 0.99)):
        p = 3 - 2j + 0.5 * np.exp(1j * yaw) * (columns + dx + 1j * (8 - rows + dy))
        world = {"ground": -1, "map": {"path": str(path), "wall_height": 3}}
        assert heights(world, np.c_[p.real, p.imag]) == pytest.approx(3.0 * occupied.ravel() - 1)


@pytest.mark.parametrize("name", ["depot", "tb3_sandbox"])
def test_a_real_map_takes_few_boxes(name):
    grid = read_map(public_data(f"wheeled/maps/{name}.yaml"))
    walls, cells = grid.walls(), (grid.cells == 100).sum()
    assert 4 * walls[:, at.HALF] @ walls[:, at.HALF + 1] == pytest.approx(cells * 0.05**2)
    assert len(walls) < 0.3 * cells


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image": "gone.pgm"}, r"map.yaml:1: image: there is no image \S+gone.pgm"),
        ({"image": "map.yaml"}, "map.yaml:1: image: cannot read .* it is no image"),
        ({"resolution": 0}, "map.yaml:2: resolution: got 0"),
        ({"origin": [0, 0]}, "map.yaml:3: origin: .*too few values"),
        ({"free_thresh": None}, "free_thresh: this key is required"),
        ({"mode": "ternary"}, "mode: got 'ternary'"),
    ],
)
def test_a_bad_map_is_refused_with_its_place(tmp_path, changes, message):
    write_map(tmp_path, [[0]], **changes)
    (tmp_path / "s.yaml").write_text("model: urdf\nworld:\n  map: map.yaml\n")
    with pytest.raises(rd.InputError, match=rf"s.yaml:3: world.map: .*{message}"):
        rd.simulate(tmp_path / "s.yaml")


@pytest.mark.parametrize(
    "kind", ["8.png", "16.png", "16.pgm", ".npy", ".csv", "german.csv", "list"]
)
def test_every_source_gives_the_same_height_field(tmp_path, kind):
    levels, file = np.random.default_rng(1).integers(0, 256, (4, 6)), tmp_path / f"h{kind}"
    z, field = levels / 255, {"size": [5, 6], "center": [1, 2], "scale": 2, "offset": -1.5}
    if kind == "list":
        field["heights"] = z
    elif kind == ".npy":
        np.save(file, z)
    elif kind.endswith("csv"):
        text = "\n".join(",".join(map(repr, row)) for row in z.tolist())
        file.write_text(text.translate({44: ";", 46: ","}) if "german" in kind else text)
    else:
        pixels = levels.astype(np.uint8) if kind == "8.png" else 257 * levels.astype(np.uint16)
        Image.fromarray(pixels[::-1]).save(file)
    field |= {"path": str(file)} if file.exists() else {}
    x, y = np.linspace(-1.5, 3.5, 6), np.linspace(-1, 5, 4)
    # Along the grid's lines, triangles and bilinear patches agree.
    places = np.array([(a, b) for a in np.linspace(-1.49, 3.49, 17) for b in y[1:-1]])
    wanted = 2 * RegularGridInterpolator((y, x), z)(places[:, ::-1]) - 1.5 + 0.1 * places[:, 0]
    ground = {"heightfield": field, "slope": math.atan(0.1)}
    assert heights({"ground": ground}, [*places, (4, 0)]) == pytest.approx([*wanted, 0.4])


@pytest.mark.parametrize(
    ("ground", "message"),
    [
        ({"heights": [[0, 0], [0]]}, "heightfield.heights.1: this row has 1 heights"),
        ({"heights": [[0, 0], [0, math.nan]]}, "heightfield.heights: it has nan at [1, 1]"),
        ({"heights": [[0, 0], [0, "a"]]}, "heightfield.heights.1.1: got 'a'"),
        ({"heights": [[0, 0]]}, "at least 2 rows"),
        ({"heights": [0, 0]}, "each row should be a list"),
        ({"path": "gone.png"}, "heightfield.path: there is no file"),
        ({}, "give it either path"),
        ({"rough": {"spacing": 0.001}}, "ground.rough: this takes 8,100,180,001 points, above"),
        ({"stairs": {"rise": 0}}, "stairs.rise: got 0"),
    ],
)
def test_bad_terrain_is_refused_with_its_place(ground, message):
    if not ground.keys() & {"rough", "stairs"}:
        ground = {"heightfield": ground | {"size": [1, 1]}}
    with pytest.raises(rd.InputError, match=re.escape(message)):
        rd.simulate({"model": "urdf", "plant": {"ground": ground}})


@pytest.mark.parametrize("row", ["#DIV/0!,1", "1", "1,nan", "x,y", ",1"])
def test_a_bad_row_of_a_table_is_refused_with_its_line(tmp_path, row):
    (file := tmp_path / "h.csv").write_text(f"# heights\n0,0\n\n{row}\n0,0\n")
    with pytest.raises(rd.InputError, match=r"h\.csv:4: "):
        heights({"ground": {"heightfield": {"path": str(file), "size": [1, 1]}}}, [(0, 0)])


def test_rough_ground_follows_its_seed_and_not_its_size():
    places = np.random.default_rng(2).uniform(-2, 2, (500, 2))
    z, wider, other = (
        heights({"ground": {"rough": {"height": 0.1, "size": [6, 6]} | changes}}, places)
        for changes in ({}, {"size": [9, 12]}, {"seed": 1})
    )
    assert z == pytest.approx(wider) and abs(np.corrcoef(z, other)[0, 1]) < 0.3
    assert 0.08 < np.ptp(z) <= 0.1 and abs(z.mean()) < 0.01


@pytest.mark.parametrize(
    ("changes", "steps"),
    [
        ({}, [0, 1, 2, 3, 3, 3, 3, 3]),
        ({"landing": 0.5}, [0, 1, 2, 3, 3, 0, 0, 0]),
        ({"landing": 0.5, "descend": True}, [0, 1, 2, 3, 3, 2, 1, 0]),
        ({"rise": -0.2}, [0, -1, -2, -3, -3, -3, -3, -3]),
    ],
)
def test_stairs(changes, steps):
    ground = {"height": 1, "stairs": {"start": 1, "rise": 0.2, "run": 0.5, "count": 3} | changes}
    places = [(0.75 + 0.5 * k, 0.3) for k in range(8)]
    assert heights({"ground": ground}, places) == pytest.approx(1 + 0.2 * np.array(steps))


def test_the_tree_finds_exactly_the_pieces_that_overlap_a_box():
    random = np.random.default_rng(3)
    # Places that spread over many orders of magnitude would make a plain midpoint split deep.
    centers = np.vstack((random.normal(size=(200, 3)), np.outer(2.0 ** -np.arange(99), (9, 0, 0))))
    triangles = centers[:, None] + 0.1 * np.eye(3)
    nodes = StaticGeometry(None, None, [Fixed("", triangles=triangles)]).nodes
    for low in random.normal(size=(20, 3)) - 0.5:
        found, i = [], -1
        while (i := at.next_leaf(nodes, i + 1, low, low + 1)) < len(nodes):
            found.append(nodes[i, at.FIRST] - 1)
        overlap = ((triangles.min(axis=1) <= low + 1) & (triangles.max(axis=1) >= low)).all(axis=1)
        assert sorted(found) == np.flatnonzero(overlap).tolist()
    assert max((nodes[:i, at.NEXT] > i).sum() for i in range(len(nodes))) < at.MAX_DEPTH


def test_a_team_is_stored_with_its_heights_as_a_file(tmp_path):
    plant = {"ground": {"heightfield": {"heights": np.zeros((400, 300)), "size": [3, 4]}}}
    team = {"a": {}, "b": {"plant": {"sleep": False}}}
    source = simulation({"plant": plant}, "bouncing_ball").stack.source
    source.data["robots"] = team
    save_scenario(source, tmp_path)
    assert (tmp_path / "scenario.yaml").stat().st_size < 2000


def test_a_stored_run_keeps_its_map_and_its_heights(tmp_path):
    (maps := tmp_path / "maps").mkdir()
    path = write_map(maps, [[0, 255]], image="../elsewhere.png", origin=[2, 0, 0])
    (maps / "map.png").rename(tmp_path / "elsewhere.png")
    field = {"heights": np.full((400, 300), -0.2), "size": [3, 4]}
    world = {"map": path, "ground": {"heightfield": field}}
    run = simulation({"world": world, "duration": 0.1}, "bouncing_ball")
    (folder := tmp_path / "run").mkdir()
    save_scenario(run.stack.source, folder)
    run.record(folder)
    run.advance()
    log = run.log()
    assert log.scenery["faces"][0].mean(axis=0) == pytest.approx((2.25, 0.25, 2))
    path.unlink()
    (tmp_path / "elsewhere.png").unlink()
    *field, _, wall = Playback(folder).scene.scenery()
    assert sum(len(band.mesh[1]) for band in field) == 2 * 399 * 299
    assert field[0].mesh[0][:, 2] == pytest.approx(-0.2)
    assert wall.position[:2] == pytest.approx((2.25, 0.25))
