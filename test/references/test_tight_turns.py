"""Turns at the limit of a car's steering: changes of gear, and kinks in a track's centre line."""

import numpy as np
import pytest
from helpers import public_data, robot
from numpy.testing import assert_allclose
from scipy.spatial import KDTree

import robot_dynamics as rd
from robot_dynamics.models.planar import CURVATURE, HEADING, SPEED
from robot_dynamics.planning.planar.curves import arcs

RACER = {"model.preset": "racer"}


def along_arcs(pieces, spacing):
    """Return points on pieces of (gear, curvature, length), the cusps, and the last heading."""
    pose, points, ends = (0.0, 0.0, 0.0), [np.zeros(2)], []
    for gear, curvature, length in pieces:
        count = max(1, round(length / spacing))
        for _ in range(count):
            travel = (*pose[:2], pose[2] + np.pi * (gear < 0))
            x, y, heading = arcs(travel, [(curvature, length / count)], 1.0).end
            pose = x, y, heading - np.pi * (gear < 0)
            points.append(np.array(pose[:2]))
        ends.append(points[-1])
    return np.array(points), ends, pose[2]


def saved(tmp_path, rows, header="x,y", decimals=9):
    np.savetxt(tmp_path / "path.csv", rows, f"%.{decimals}f", ",", header=header, comments="")
    return tmp_path / "path.csv"


def planned(tmp_path, rows, decimals=9, **overrides):
    path = saved(tmp_path, rows, decimals=decimals)
    reference = robot({"reference.path": path, **overrides}, "bicycle_path").reference
    table = np.vstack(reference.tables(np.zeros(3))[0])
    table[:, HEADING] = np.unwrap(table[:, HEADING])
    # Whatever curvature it reports, it turns no faster than the car can, and hardly at a cusp.
    steps = np.linalg.norm(np.diff(table[:, :2], axis=0), axis=1)
    least = reference.model.envelope.min_radius
    assert (
        np.abs(np.diff(table[:, HEADING])) <= np.where(steps > 1e-9, 1.05 * steps / least, 0.07)
    ).all()
    assert np.abs(table[:, CURVATURE]).max() <= 1.02 / least
    return table


@pytest.mark.parametrize("spacing", [0.01, 0.07, 0.25, 0.38, 0.6, 1.3, 2.5, 9])
@pytest.mark.parametrize(
    ("radius", "decimals", "car"), [(6, 9, {}), (3.8, 9, {}), (4.5, 2, {}), (1, 3, RACER)]
)
def test_a_three_point_turn_is_planned_at_any_spacing(tmp_path, spacing, radius, decimals, car):
    pieces = [(gear, 1 / radius, turn * radius) for gear, turn in ((1, 0.8), (-1, 0.5), (1, 1.0))]
    points, ends, heading = along_arcs(pieces, spacing)
    table = planned(tmp_path, points, decimals, **car)
    moving = table[table[:, SPEED] != 0]
    changes = np.flatnonzero(np.diff(np.sign(moving[:, SPEED])))
    assert_allclose(moving[[*changes, -1], :2], ends, atol=0.06 * radius)
    assert table[-1, HEADING] - table[0, HEADING] == pytest.approx(heading, abs=0.5)


@pytest.mark.parametrize("spacing", [0.02, 0.1, 0.3])
def test_parking_by_short_moves_on_the_least_radius_is_planned(tmp_path, spacing):
    k = 1 / 3.78
    pieces = [(1, 0, 6), (-1, k, 2.5), (-1, -k, 2), (1, -k, 0.6), (-1, 0, 0.5)]
    table = planned(tmp_path, along_arcs(pieces, spacing)[0])
    assert np.count_nonzero(np.diff(np.sign(table[table[:, SPEED] != 0, SPEED]))) == 3


def test_a_circle_that_is_too_small_is_still_refused(tmp_path):
    with pytest.raises(rd.InputError, match=r"path.csv:\d+: .* radius of 3.* R_min of 3.77 m"):
        planned(tmp_path, along_arcs([(1, 1 / 3.3, 2 * np.pi * 3.3)], 0.5)[0])


def stadium(radius, width):
    pieces = [(1, 0, 4), (1, 1 / radius, np.pi * radius), (1, 0, 4)] * 2
    points = along_arcs(pieces, 0.1)[0]
    return np.column_stack((points, np.full(len(points), width)))


def square(width):
    side = [(1, 0, 3), (1, 1e4, np.pi / 2e4), (1, 0, 3)]
    points = along_arcs(side * 4, 0.2)[0]
    return np.column_stack((points, np.full(len(points), width)))


def room_left(rows, widths, points):
    """Return the least distance to an edge, from the straight lines between the file's points."""
    fine = np.linspace(rows, np.roll(rows, -1, axis=0), 40).reshape(-1, 2)
    return widths - KDTree(fine).query(points)[0].max()


@pytest.mark.parametrize("rows", [stadium(0.45, 1.6), square(1.2)], ids=["hairpins", "corners"])
def test_a_kinked_centre_line_is_widened_within_the_track(tmp_path, rows):
    path = saved(tmp_path, rows, "x,y,width")
    track = robot({"reference.path": path, **RACER}, "racing").reference
    points = track.preview(0.0)[::4, :2]
    a, b, c = points[:-2], points[1:-1], points[2:]
    areas = (b - a)[:, 0] * (c - a)[:, 1] - (b - a)[:, 1] * (c - a)[:, 0]
    sides = np.linalg.norm((b - a, c - b, c - a), axis=2).prod(axis=0)
    assert np.abs(2 * areas / sides).max() < 1 / track.model.envelope.min_radius
    assert room_left(rows[:, :2], rows[0, 2] / 2, points) > 0.1
    assert "driven on a wider arc" in track.warnings[0]


def test_a_track_without_room_for_the_turn_is_refused(tmp_path):
    path = saved(tmp_path, stadium(0.45, 0.5), "x,y,width")
    with pytest.raises(rd.InputError, match=r"path.csv:\d+: .* too narrow for a wider arc"):
        robot({"reference.path": path, **RACER}, "racing")


@pytest.mark.slow
def test_monza_is_lapped_inside_its_real_edges():
    path = public_data("tracks/Monza_centerline.csv")
    log = rd.simulate("racing", {"reference.path": path, **RACER})
    room = room_left(np.loadtxt(path, delimiter=",")[:, :2], 1.1, log.truth["position"])
    assert log.passed and log.metrics["laps"] >= 1
    assert log.metrics["track_margin_min"] == pytest.approx(room - 0.104, abs=0.03)


@pytest.mark.parametrize(
    ("scenario", "scale", "lengths"), [("unicycle_path", 1, 0.2), ("bicycle_path", 15, 1.0)]
)
@pytest.mark.parametrize("corners", [4, 5], ids=["open", "closed"])
def test_the_corners_of_a_rectangle_give_a_rectangle(tmp_path, scenario, scale, lengths, corners):
    rows = scale * np.array([(0, 0), (12, 0), (12, 5), (0, 5), (0, 0)], dtype=float)
    reference = robot({"reference.path": saved(tmp_path, rows[:corners])}, scenario).reference
    points = np.vstack(reference.tables(np.zeros(3))[0])[:, :2]
    outside = np.maximum(-points, points - rows[2]).max(axis=1)
    assert np.abs(outside).max() <= lengths * reference.model.size and not reference.warnings
    assert KDTree(points).query(rows)[0].max() < 0.05 * reference.model.size
