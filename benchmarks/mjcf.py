"""MJCF robots beside MuJoCo: their dynamics, their servos, and how they run at default settings."""

import numpy as np
from helpers import ROOT
from mjcf_twin import STEPS, TEN, dynamics_errors, servo_error, without_meshes

import robot_dynamics as rd

FOLDER = ROOT.parent / "shared" / "data" / "mjcf"


def rows():
    if not FOLDER.is_dir():
        return
    paths = {name: FOLDER / f"{name}.xml" for name in TEN}
    errors = np.array([dynamics_errors(path, without_meshes(path), 20) for path in paths.values()])
    yield "MJCF robots that load", f"{len(errors)}", "10"
    for what, error in zip(("mass matrix", "bias forces"), errors.max(axis=0), strict=False):
        yield f"their {what}, from MuJoCo's at 20 random states", f"{error:.1e}", "≤ 1e-9"
    for path in paths.values():
        model = {"type": "urdf", "path": str(path)}
        if not rd.model("urdf", path=str(path)).free_body:
            joints = rd.simulate({"model": model, "duration": 5}).truth["joint_position"]
            drift = np.abs(joints - joints[0]).max()
            yield f"{path.stem} holds its starting pose for 5 s", f"{drift:.1e} rad", "≤ 0.005"
        elif path.stem in ("go1", "go2", "anymal_c"):
            log = rd.simulate("quadruped_trot", {"model.path": str(path)})
            found = f"{'passed' if log.passed else 'failed'}, {log.metrics['speed_error']:.3f} m/s"
            yield f"{path.stem} in quadruped_trot, and its speed error", found, "passed"
    for name in STEPS:
        error = servo_error(paths[name], *STEPS[name])
        yield (
            f"step response of {paths[name].stem}, from MuJoCo's",
            f"{error:.1%} of the step",
            "≤ 2%",
        )
