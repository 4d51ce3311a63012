"""Loops and cables: how well they keep their constraints, and what a step costs beside MuJoCo's."""

import time

import mujoco
import numpy as np
from helpers import ROOT, stack
from ropes import ball, off_the_catenary, rope, simulate
from urdf_text import DT, run

import robot_dynamics as rd

FOUR_BAR = str(ROOT / "examples/mechanisms/four_bar.yaml")
ROD = '<joint axis="0 1 0"/><inertial pos="{}" mass="{}" diaginertia="{}"/>'
MJCF = f"""<mujoco><option timestep="{DT}" integrator="RK4"/><worldbody>
<body>{ROD.format("0 0 .05", 0.2, ".00017 .00017 .00002")}
<body name="coupler" pos="0 0 .1">{ROD.format(".175 0 0", 0.7, ".00002 .00715 .00715")}
<site name="a" pos=".35 0 0"/></body></body>
<body pos=".3 0 0">{ROD.format("0 0 .15", 0.6, ".0045 .0045 .00002")}<site name="b" pos="0 0 .3"/>
</body></worldbody><equality><connect site1="a" site2="b"/></equality></mujoco>"""


def gap(model, q):
    return f"{1e3 * np.abs(model.robot.loop_equations(q)[0]).max():.1e}"


def four_bar():
    model = stack(None, FOUR_BAR).model
    x = model.state(joint_position={"crank": 0.0}, joint_velocity={"crank": 10.0})
    run(model.world(DT, None), x, DT)
    began = time.process_time()
    q, v = np.hsplit(run(model.world(DT, None), x, 60.0), 2)
    ours = time.process_time() - began
    energy, most = model.robot.energy(q, v), model.robot.kinetic_energy(q, v).max()

    data = mujoco.MjData(theirs := mujoco.MjModel.from_xml_string(MJCF))
    data.qpos[:], data.qvel[:], states, began = x[:3], x[3:], [], time.process_time()
    for _ in range(6000):
        mujoco.mj_step(theirs, data, 10)
        states.append(np.hstack((data.qpos, data.qvel)))
    peer, (qs, vs) = time.process_time() - began, np.hsplit(np.array(states), 2)
    change = model.robot.energy(qs, vs)[-1] - energy[0]
    yield "a free four-bar's gap in 60 s [mm]", gap(model, q), f"≤ 0.1; MuJoCo {gap(model, qs)}"
    gain = f"{(energy[-1] - energy[0]) / most:.1e}"
    yield (
        "its change of energy, over its peak kinetic energy",
        gain,
        f"0; MuJoCo {change / most:.1e}",
    )
    yield "its step [µs]", f"{ours / 0.06:.1f}", f"MuJoCo's RK4 {peer / 0.06:.1f}"

    turning = {"reference.points": [{"at": 60, "position": {"crank": 1500}}], "duration": 60}
    log = rd.simulate(FOUR_BAR, turning | {"estimator": "truth", "controller.rate": 100})
    speed = np.abs(log.truth["joint_velocity"][:, 0]).max()
    yield (
        f"its gap, driven at up to {speed:.0f} rad/s [mm]",
        gap(model, log.truth["joint_position"]),
        "≤ 0.1",
    )


def cables():
    for name, through, duration in (
        ("from the start", [], 1.0),
        ("15 s after a fall", [[2.35, 0.2, 2.29]], 15.0),
    ):
        log = simulate(duration, rope=rope(links=50, end=[2.7, 0, 2], through=through))
        error = 100 * off_the_catenary(log.truth["rope_points"][-1])
        yield f"50 links off the catenary, {name} [% of the sag]", f"{error:.3f}", "≤ 1"
    began = time.process_time()
    log = simulate(10.0, rope=rope(0.01, links=50, end="load"), load=ball(100.0, [3, 0, 2]))
    speed = 10.0 / (time.process_time() - began)
    p, v = log.truth["load_position"], log.truth["load_velocity"]
    change = p[-1, 2] - 2.0 + 0.5 * v[-1] @ v[-1] / 9.81  # Over m g L, for 1 m.
    yield (
        "100 kg on 10 g of 50 links, swung from level: energy change in 10 s",
        f"{change:.1e}",
        "0",
    )
    yield "that run [× real time]", f"{speed:.1f}", ""


def rows():
    yield from four_bar()
    yield from cables()
