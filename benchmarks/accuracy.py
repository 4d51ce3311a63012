"""The accuracy figures that the tests hold to a bound, as measured."""

import itertools

import numpy as np
import rotorpy_bridge

import robot_dynamics as rd


def rows():
    for model in ("inertial", "vehicle"):
        overrides = {"estimator.model": model}
        runs = [
            rd.simulate("quadrotor_figure8", overrides | {"seed": s}).metrics for s in range(20)
        ]
        worst = max(run["position_rmse"] for run in runs)
        share = max(run["estimate_position_rmse"] / run["sensor_position_rmse"] for run in runs)
        yield f"eight, {model} EKF: worst RMSE of 20 seeds [cm]", f"{100 * worst:.2f}", "≤ 3"
        yield f"eight, {model} EKF: its error over the sensor's, worst", f"{share:.2f}", "< 0.5"
        nees = np.mean([run["nees"] for run in runs])
        yield f"eight, {model} EKF: mean NEES", f"{nees:.2f}", "0.7 to 1.3"
    loss = max(
        rd.simulate("quadrotor_recovery", {"seed": s}).metrics["height_loss"] for s in range(10)
    )
    yield "height lost from 178°, worst of 10 seeds [m]", f"{loss:.2f}", "≤ 1.5"

    for case in itertools.product(("crazyflie", "hummingbird"), ("circle", "figure8"), (1, 2)):
        ours, theirs = (1e3 * rotorpy_bridge.tracking_rmse(*case, ours) for ours in (True, False))
        name = "RotorPy's {}, {}, w = {}: ours, its SE3 [mm]".format(*case)
        yield name, f"{ours:.3f}, {theirs:.1f}", "≤ a tenth"
