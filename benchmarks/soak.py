"""Half an hour in real time, for the quadrotor and for the quadruped with legs."""

import real_time

DURATION = 1800  # [s]
# On legs alone the heading drifts, and with it the velocity estimate, which is scored in the world.
CIRCLING = (
    "reference={type: velocity, linear: [1.0, 0], angular: 0.5}",
    "expect.estimate_velocity_rmse=null",
)


def rows():
    for scenario, *overrides in (("quadrotor_figure8",), ("quadruped_trot", *CIRCLING)):
        result, cores, early, late = real_time.soak(
            scenario, *overrides, duration=DURATION, bag=True
        )
        metrics, name = result["metrics"], f"{scenario}, 30 min"
        falls = metrics.get("falls", 0) + result["counts"].get("plant", {}).get("failures", 0)
        yield f"{name}: falls and crashes", f"{falls:g}", "0"
        yield f"{name}: growth of each node [MB]", str((late - early).round(1)), "< 5"
        yield f"{name}: time off the clock [%]", f"{100 * metrics['clock_error']:.4f}", "≤ 0.1"
        yield f"{name}: all processes [cores]", f"{cores:.2f}", ""
        yield f"{name}: faults counted", str(result["counts"] or "none"), ""
