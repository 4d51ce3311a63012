"""A Go2 on its own sensors: how fast it goes, how well it knows that, and what it costs."""

import numpy as np
import real_time
from helpers import public_data
from quadrupeds import walk

SEEDS = 5
COMMANDS = {"forward_velocity": (2, 2.5, 3), "sideways_velocity": (0.8, 1), "yaw_rate": (4,)}


def envelope():
    for axis, (name, speeds) in enumerate(COMMANDS.items()):
        for speed in speeds:
            vx, vy, turn = speed * np.eye(3)[axis]
            runs = [
                walk("go2", (vx, vy), turn, duration=23, score_after=3, seed=s)
                for s in range(SEEDS)
            ]

            def worst(key, runs=runs):
                return max(log.metrics.get(key, 0.0) for log in runs)

            off = max(abs(log.metrics[name] / speed - 1) for log in runs)
            measured = f"{sum(log.metrics['falls'] for log in runs):g} falls; {100 * off:.1f}% off;"
            measured += f" estimate {worst('estimate_velocity_rmse'):.3f} m/s,"
            measured += f" drift {100 * worst('estimate_drift'):.1f}%"
            yield f"{name} {speed:g} for 20 s, worst of {SEEDS}", measured, "0; 10%; 0.05 m/s, 2%"


def pushes():
    for impulse in (20, 30, 40):
        events = [[{"at": 2 + 0.3 * k / 8, "push": [0, impulse, 0]}] for k in range(8)]
        stood = sum(not walk("go2", (0.5, 0), events=e).metrics["falls"] for e in events)
        yield f"side push of {impulse} N·s, phases survived", f"{stood} of 8", "8 at 20 N·s"


def rows():
    task = "reference={type: velocity, linear: [1.5, 0], angular: 0.5}"
    path = f"model.path={public_data('urdf/go2.urdf')}"
    result, cores, _, _ = real_time.soak("quadruped_trot", path, task)
    late = result["counts"].get("quadruped_mpc", {}).get("late updates", 0)
    yield "60 s: falls, and late MPC updates", f"{result['metrics']['falls']:g}, {late}", "0, 0"
    yield "60 s: all processes [cores]", f"{cores:.2f}", "≤ 1.5"
    yield from envelope()
    yield from pushes()
