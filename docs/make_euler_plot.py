"""Write docs/euler.png: `python docs/make_euler_plot.py`."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import robot_dynamics as rd

DT, STEPS, FINE = 0.02, 250, 200
CASES = {
    "Unicycle: 1.5 m/s, 2.5 rad/s": (rd.model("unicycle"), [0, 0, 0], [1.5, 2.5]),
    "Dynamic bicycle: 20 m/s, 0.8 g": (
        rd.model("dynamic_bicycle", tyres="pacejka"),
        [0, 0, 0, 20, 0, 0],
        [0.6, 0.055],
    ),
}

figure = Figure(figsize=(9, 3.2), layout="constrained")
panels = figure.subplots(1, 2, sharey=True)
for axes, (title, (model, x0, u)) in zip(panels, CASES.items(), strict=True):
    exact = model.rollout(x0, [u] * STEPS * FINE, DT / FINE)[::FINE]
    for method, color in (("euler", "#d1495b"), ("rk4", "#30638e")):
        offsets = model.rollout(x0, [u] * STEPS, DT, method) - exact
        errors = np.linalg.norm(offsets[1:, :2], axis=1)
        label = f"{method}: up to {errors.max():.2g} m"
        axes.semilogy(DT * np.arange(1, STEPS + 1), errors, color=color, label=label)
    axes.set(title=title, xlabel="time [s]", ylim=(1e-11, 10))
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="lower right" if model.nx > 3 else "center right")
panels[0].set_ylabel("position error at 50 Hz [m]")
figure.savefig(Path(__file__).with_name("euler.png"), dpi=100)
