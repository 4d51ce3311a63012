"""Rays beside MuJoCo's, and a depth camera in real time on ROS."""

import tempfile
from pathlib import Path

import mujoco
import numpy as np
from helpers import ROOT
from ray_scenes import against_mujoco
from real_time import soak
from rounds import race
from urdf_text import words

from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load

MAP = ROOT.parent / "shared" / "data" / "wheeled" / "maps" / "depot.yaml"
BEAMS, SCANS = 1080, 20
PLACES = (15.0, 7.5, 0.2), (2.0, 2.0, 0.2), (24.0, 9.0, 0.2)


def scan_times(place):
    """Return the time [s] of a scan of ours and of MuJoCo's, their ratio, and the walls' count.

    Ours is all that the plant does for a sample. MuJoCo's is the one call, with its rays made.
    """
    lidar = {"beams": BEAMS, "position": [0, 0, place[2]]}
    scenario = {"model": "unicycle", "world": {"map": str(MAP)}, "sensors": {"lidar": lidar}}
    plant = build(load(scenario, {"initial.position": place[:2], "controller": "none"})).plant
    plant.prepare()
    plant.reset()
    for now in plant.ticks(10**8):
        plant.update(now)
    stream = next(stream for stream in plant._streams if stream.channel.name == "scan")

    def ours():
        for index in range(SCANS):
            stream.sampler.begin(stream.lag)
            stream.sampler.sample(index * stream.period)

    walls = plant.physics.geometry.boxes
    geoms = (f'<geom type="box" pos="{words(b[9:12])}" size="{words(b[12:15])}"/>' for b in walls)
    model = mujoco.MjModel.from_xml_string(
        f"<mujoco><worldbody>{''.join(geoms)}</worldbody></mujoco>"
    )
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    rays = plant.sensors["lidar"].rays.directions.ravel()
    origin, met, distances = np.array(place), np.zeros(BEAMS, np.int32), np.zeros(BEAMS)

    def theirs():
        for _ in range(SCANS):
            mujoco.mj_multiRay(
                model, data, origin, rays, None, 1, -1, met, distances, None, BEAMS, 30
            )

    own, other, ratio = race(ours, theirs)
    ranges = stream.sampler.buffer.collect().ranges
    assert (
        np.abs(ranges - distances)[(distances > 0) & (distances < 30)].max() < 0.06
    )  # Six times the noise.
    return own / SCANS, other / SCANS, 1 / ratio, len(walls)


def rows():
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs, _ = against_mujoco(Path(folder), 200)
    error = np.abs(ours[ours != theirs] - theirs[ours != theirs]).max()
    yield f"{len(ours):,} rays, largest difference from mj_ray [m]", f"{error:.1e}", "≤ 1e-6"
    if not MAP.is_file():
        return
    own, other, ratio, walls = max(map(scan_times, PLACES), key=lambda times: times[2])
    yield (
        f"scan of the depot's {walls} walls, at the worst of three places [µs]",
        f"{1e6 * own:.0f}",
        "",
    )
    yield "the same by mj_multiRay [µs]", f"{1e6 * other:.0f}", ""
    yield "ours over MuJoCo's", f"{ratio:.3f}", "≤ 0.333"
    sets = f"world.map={MAP}", "sensors.depth_camera={}", "expect={}"
    sets += "initial.position=[15, 7.5, 1]", "reference.position=[15, 7.5, 1]"
    result, cores, _, _ = soak("quadrotor_hover", *sets, duration=20)
    metrics, what = result["metrics"], "160 × 120 depth at 15 Hz on ROS"
    yield f"{what}: time off the clock [%]", f"{100 * metrics['clock_error']:.3f}", "≤ 0.1"
    yield f"{what}: sample to command, p99 [ms]", f"{1e3 * metrics['latency_p99']:.2f}", "≤ 5"
    yield f"{what}: all processes [cores]", f"{cores:.2f}", ""
