"""Write gallery.md and its pictures: `python docs/make_gallery.py [SCENARIO…]`."""

import sys
import tempfile
from pathlib import Path

from robot_dynamics.core.files.shipped import shipped_scenarios
from robot_dynamics.core.files.yaml_file import read_yaml
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load
from robot_dynamics.simulation.offline import Simulation
from robot_dynamics.view.film.film import pictures
from robot_dynamics.view.scene.playback import Playback

DOCS = Path(__file__).parent
# When each has most to show [s], if that is not after 6 s.
MOMENTS = {
    "acrobot_swingup": 10.0,
    "bouncing_ball": 0.9,
    "arm_mpc": 1.0,
    "formation": 3.0,
    "safe_braking": 3.0,
    "pendubot_swingup": 10.0,
    "quadrotor_figure8": 10.0,
    "quadrotor_fixes": 10.0,
    "quadrotor_recovery": 0.8,
    "racing": 12.0,
    "ragdoll": 1.0,
    "spacecraft": 2.0,
}
SCENARIOS = {n: path for n, path in shipped_scenarios().items() if not n.startswith("external_")}


def draw(name):
    moment = MOMENTS.get(name, 6.0)
    with tempfile.TemporaryDirectory() as folder:
        run = Simulation(build(load(name, {"duration": moment})))
        run.stack.source.save(Path(folder))
        run.record(Path(folder))
        run.advance()
        run.log()
        *_, picture = pictures(Playback(Path(folder)), [max(0, moment - 1.5), moment], (384, 240))
    picture.save(DOCS / "gallery" / f"{name}.webp", quality=88)


def page():
    cells = [
        f"![{name}](gallery/{name}.webp)<br>`{name}`<br>{read_yaml(path)[0]['description']}"
        for name, path in SCENARIOS.items()
    ]
    rows = [f"| {' | '.join(cells[i : i + 3])} |" for i in range(0, len(cells), 3)]
    about = (
        "Watch any of these with `robot-dynamics sim NAME --view`. Green is the reference, blue the"
        " trail,\nyellow the estimate's 3σ ellipsoid, purple the MPC's prediction, and pink a"
        " contact force.\n`docs/make_gallery.py` draws this page."
    )
    return "\n".join(["# Gallery", "", about, "", "| | | |", "|---|---|---|", *rows, ""])


if __name__ == "__main__":
    (DOCS / "gallery").mkdir(exist_ok=True)
    for scenario in sys.argv[1:] or SCENARIOS:
        draw(scenario)
    (DOCS / "gallery.md").write_text(page(), encoding="utf-8")
