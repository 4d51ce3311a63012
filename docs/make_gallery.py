"""Write gallery.md and its pictures: `python docs/make_gallery.py [SCENARIO…]`."""

import sys
import tempfile
from pathlib import Path

from robot_dynamics.core.files.shipped import shipped_scenarios
from robot_dynamics.core.files.yaml_file import read_yaml
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load
from robot_dynamics.simulation.offline import OfflineDriver
from robot_dynamics.view.film.film import pictures
from robot_dynamics.view.scene.playback import Playback

DOCS = Path(__file__).parent
# The time [s] of each scenario's picture, where that is not 6 s.
MOMENTS = {
    "acrobot_swingup": 10.0,
    "bouncing_ball": 0.9,
    "arm_mpc": 1.0,
    "formation": 3.0,
    "safe_braking": 3.0,
    "obstacle_course": 5.6,
    "pendubot_swingup": 10.0,
    "quadrotor_figure8": 10.0,
    "quadrotor_fixes": 10.0,
    "quadrotor_recovery": 0.8,
    "racing": 12.0,
    "ragdoll": 1.0,
    "spacecraft": 2.0,
}
SCENARIOS = {n: path for n, path in shipped_scenarios().items() if not n.startswith("external_")}
INTRODUCTION = """# Gallery

These [scenarios](concepts.md#scenario) come with the package. To watch one in your browser, run
`robot-dynamics sim NAME --view`. To get a copy that you can edit, run
`robot-dynamics new NAME FILE`.

In the pictures, green is the reference and blue is the path that the robot took. Yellow is the
estimate's 3σ uncertainty ellipsoid, purple is the MPC's prediction, and pink is a contact force.
The script `docs/make_gallery.py` generates this page.
"""


def draw(name):
    moment = MOMENTS.get(name, 6.0)
    with tempfile.TemporaryDirectory() as folder:
        run = OfflineDriver(build(load(name, {"duration": moment})))
        run.stack.source.save(Path(folder))
        run.record(Path(folder))
        run.advance()
        run.log()
        *_, picture = pictures(Playback(Path(folder)), [max(0, moment - 1.5), moment], (384, 240))
    picture.save(DOCS / "gallery" / f"{name}.webp", quality=88)


def page():
    names, rows = list(SCENARIOS), []
    for group in (names[i : i + 3] for i in range(0, len(names), 3)):
        images = [f"![{name}](gallery/{name}.webp)" for name in group]
        captions = [f"`{name}`: {read_yaml(SCENARIOS[name])[0]['description']}." for name in group]
        rows += [f"| {' | '.join([*cells, '', ''][:3])} |" for cells in (images, captions)]
    return "\n".join([INTRODUCTION, "| | | |", "|---|---|---|", *rows, ""])


if __name__ == "__main__":
    (DOCS / "gallery").mkdir(exist_ok=True)
    for scenario in sys.argv[1:] or SCENARIOS:
        draw(scenario)
    (DOCS / "gallery.md").write_text(page(), encoding="utf-8")
