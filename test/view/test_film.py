import io
import shutil

import numpy as np
import pytest
import trimesh
from helpers import simulation
from PIL import Image

import robot_dynamics as rd
from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.view.film.camera import Camera
from robot_dynamics.view.film.film import write_gif
from robot_dynamics.view.scene.playback import Playback

ARM = """<robot name="r"><material name="red"><color rgba="1 0 0 1"/></material><link name="a"/>
<link name="b"><inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1"/></inertial>
  <visual><geometry><mesh filename="b.stl" scale="2 2 2"/></geometry><material name="red"/></visual>
  <collision><geometry><sphere radius="0.1"/></geometry></collision></link>
<joint name="j" type="continuous"><parent link="a"/><child link="b"/></joint></robot>"""


def played(folder, scenario, overrides):
    run = simulation(overrides, scenario)
    run.stack.source.save(folder)
    run.record(folder)
    run.advance()
    (log := run.log()).save(folder)
    return Playback(folder), log


def drawn(playback, t, group):
    playback.seek(t)
    return [shape for shape in playback.scene.shapes() if shape.group == group]


@pytest.mark.parametrize("lost", ["nothing", "bag", "log.npz"])
def test_playback_shows_any_time_in_any_order(tmp_path, lost):
    _, log = played(tmp_path, "quadrotor_figure8", {"duration": 2})
    (tmp_path / "log.npz").unlink() if lost == "log.npz" else None
    shutil.rmtree(tmp_path / "bag") if lost == "bag" else None
    playback = Playback(tmp_path)
    assert (playback.start, playback.end) == (0, 2)
    for row in (90, 20, 21, 100):
        t, position = log.time[row], log.truth["position"][row]
        assert drawn(playback, t, "vehicle")[0].position == pytest.approx(position)
        (trail,), (estimate,) = drawn(playback, t, "trail"), drawn(playback, t, "estimate")
        assert trail.points[0] == [0, 0, 0] and trail.points[-1] == pytest.approx(position)
        assert estimate.position == pytest.approx(log.estimate["position"][row], abs=0.01)


def test_a_folder_without_a_run_is_refused(tmp_path):
    with pytest.raises(rd.InputError, match="Give the folder of a run"):
        Playback(tmp_path)


@pytest.mark.parametrize(
    ("mesh", "kind", "warned"), [("sound", "mesh", 0), ("broken", "sphere", 1), ("", "sphere", 0)]
)
def test_a_mesh_is_drawn_or_else_the_collision_shape(tmp_path, mesh, kind, warned):
    (tmp_path / "arm.urdf").write_text(ARM)
    if mesh:
        data = trimesh.creation.box().export(file_type="stl")
        (tmp_path / "b.stl").write_bytes(data if mesh == "sound" else data[:200])
    overrides = {"model.path": str(tmp_path / "arm.urdf"), "duration": 0.1}
    playback, _ = played(tmp_path, "arm_tracking", overrides)
    (shape,) = drawn(playback, 0, "vehicle")
    assert shape.kind == kind and len(playback.scene.warnings) == warned
    assert kind != "mesh" or (shape.color, shape.size) == ((1, 0, 0, 1), [2, 2, 2])


def test_a_ball_has_its_size_and_hides_what_is_behind_it():
    ball = Shape("", "sphere", (1, 1, 1), (1, 0, 0, 1))
    behind = Shape("", "sphere", (1, 1, 1), (0, 0, 1, 1), (-2, 0, 0))
    above_right = Shape("", "box", (0.2, 0.2, 0.2), (0, 1, 0, 1), (0, 1, 0.7))
    picture = Camera((300, 200), 0, 0).picture([ball, behind, above_right], np.zeros(3), 1, None)
    red, green, blue = (np.array(picture).transpose(2, 0, 1) > 60) & (np.min(picture, axis=2) < 60)
    assert red.sum() == pytest.approx(np.pi * 50**2, rel=0.04) and not blue.any()
    assert np.mean(np.nonzero(green), axis=1) == pytest.approx([30, 250], abs=2)


def test_a_gif_plays_in_real_time_and_moves(tmp_path):
    playback, _ = played(tmp_path, "bouncing_ball", {"duration": 0.5})
    write_gif(playback, 0, 0.4, data := io.BytesIO())
    with Image.open(data) as gif:
        heights = []
        for frame in range(gif.n_frames):
            gif.seek(frame)
            red, _, blue = np.array(gif.convert("RGB"), dtype=int).transpose(2, 0, 1)
            heights.append(np.nonzero(red - blue > 80)[0].mean())
        assert gif.n_frames == 8 and gif.info["duration"] == 50 and heights[-1] > heights[0] + 10
