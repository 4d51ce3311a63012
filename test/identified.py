"""Recordings of robots whose true parameters are known, and how close a fit comes to them."""

import re
from pathlib import Path

import helpers
import numpy as np
from faults import listen

import robot_dynamics as rd
from robot_dynamics.analysis.regression.identify import identify_urdf
from robot_dynamics.analysis.regression.regressor import Regressor
from robot_dynamics.core.signals import JointState
from robot_dynamics.recording.readers.series import Recording, Series, Topic

UR5_JOINTS = {
    "rotor_inertia": [0.8, 0.9, 0.6, 0.15, 0.12, 0.1],
    "joint_damping": [3.0, 3.5, 2.5, 0.8, 0.7, 0.6],
    "joint_friction": [4.0, 5.0, 3.0, 1.0, 0.9, 0.8],
}


def robot_of(path, **parameters):
    return helpers.robot(
        {"model": {"path": str(path), **parameters}, "controller": "none"}, "arm_tracking"
    )


def recording(model, time, **fields):
    topic = Topic("joint_states", JointState, model.joint_names)
    return Recording(Path("log.csv"), {topic.name: Series(topic, time, fields)})


def swings(model, seconds=20.0, rate=250, seed=0, start=0):
    """Return times, positions and efforts of sums of sines, from the model's own RNEA."""
    random, n = np.random.default_rng(seed), model.tree.nv
    time = start + np.arange(round(seconds * rate)) / rate
    q, v, a = np.zeros((3, len(time), n))
    for pace in random.uniform(0.7, 1.3, (3, n)) * [[0.7], [1.7], [4.0]]:
        phase = np.outer(time, pace) + random.uniform(0, 2 * np.pi, n)
        q += 0.7 / pace * np.sin(phase)
        v += 0.7 * np.cos(phase)
        a -= 0.7 * pace * np.sin(phase)
    effort = model.efforts(q, v, a) + model.dry_friction(100 * v)
    random = np.random.default_rng((seed, start))
    effort += 0.01 * effort.std(axis=0) * random.normal(size=q.shape)
    return time, q + 2e-4 * random.normal(size=q.shape), effort


def altered(path, folder, seed=0):
    """Write the URDF with every link's mass, centre and inertia changed, and return its path."""
    random = np.random.default_rng(seed)

    def inertial(match):
        def moved(origin):
            center = np.array(origin[1].split(), float) + random.uniform(-0.03, 0.03, 3)
            return 'xyz="{} {} {}"'.format(*center)

        scale, text = random.uniform(0.8, 1.3), re.sub(r'xyz="(.*?)"', moved, match[0])
        return re.sub(
            r'(value|i[xyz]{2})="(.*?)"', lambda m: f'{m[1]}="{scale * float(m[2])}"', text
        )

    true = folder / "true.urdf"
    true.write_text(re.sub("<inertial>.*?</inertial>", inertial, path.read_text(), flags=re.DOTALL))
    return true


def base_table(findings, model):
    """Return rows of each base parameter's truth, estimate, standard error and written value."""
    regressor = Regressor(model.tree)
    true = dict(zip(regressor.names, regressor.nominal, strict=True))
    return np.array(
        [
            (sum(k * true[n] for n, k in e["terms"].items()), e["estimate"], e["std"], e["written"])
            for e in findings.data["base_parameters"]
        ]
    ).T


def simulated(overrides):
    """Return the joint_states that the plant sends in arm_excitation."""
    simulation, arrivals = listen("arm_excitation", overrides)
    heard = [arrival.signal for arrival in arrivals if arrival.channel == "joint_states"]
    fields = {key: np.array([getattr(s, key) for s in heard]) for key in ("position", "effort")}
    return recording(simulation.stack.model, np.array([s.stamp for s in heard]) / 1e9, **fields)


def ur5_table(folder, seed):
    """Simulate a UR5 that differs from its URDF, with the usual noise; return its `base_table`."""
    path = helpers.public_data("urdf/ur5.urdf")
    true = {"path": str(altered(path, folder, seed)), **UR5_JOINTS}
    nominal = {"path": str(path), "rotor_inertia": 0}
    log = simulated({"model": nominal, "plant.parameters": true, "seed": seed, "duration": 60})
    return base_table(identify_urdf(robot_of(path), [log], []), rd.model("urdf", **true))


def real_pendulum(model, run):
    """Return one of DFKI's recordings, "02" or "03"."""
    path = helpers.public_data(f"identification/design_a0_trajectory_{run}.csv")
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    return recording(model, table[:, 0], position=table[:, 1:3], effort=table[:, 13:15])
