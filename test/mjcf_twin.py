"""An MJCF file in MuJoCo itself, and states and dynamics in its convention and in ours."""

from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import robot_dynamics as rd

mujoco = pytest.importorskip("mujoco")

TEN = (
    "agility_cassie/cassie",
    "anybotics_anymal_c/anymal_c",
    "franka_emika_panda/panda",
    "robotiq_2f85/2f85",
    "shadow_hand/left_hand",
    "unitree_g1/g1",
    "unitree_go1/go1",
    "unitree_go2/go2",
    "unitree_h1/h1",
    "universal_robots_ur5e/ur5e",
)
# Position targets, and the `ctrl` that means the same for the last, which may be a gripper's.
STEPS = {
    "universal_robots_ur5e/ur5e": ([-1.0, -1.0, 1.0, -1.0, -1.0, 0.5], 0.5),
    "franka_emika_panda/panda": ([0.3, 0.3, 0.3, -1.3, 0.3, 1.3, 0.0, 0.0], 0.0),
    "robotiq_2f85/2f85": ([0.4], 127.5),
}
FREE, BALL = 0, 1  # MuJoCo's types of joint


def without_meshes(path):
    """Return MuJoCo's model of a file whose meshes and textures are not there."""
    root = ElementTree.parse(path).getroot()
    for parent in root.iter():
        parent.attrib.pop("texture", None)
        parent[:] = [c for c in parent if c.tag not in ("mesh", "texture") and not c.get("mesh")]
    return mujoco.MjModel.from_xml_string(ElementTree.tostring(root, encoding="unicode"))


def random_state(model, random):
    data = mujoco.MjData(model)
    data.qpos, data.qvel = random.normal(size=model.nq), random.normal(size=model.nv)
    mujoco.mj_normalizeQuat(model, data.qpos)
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    mujoco.mj_comVel(model, data)
    return data


def ours_of(model, data):
    """Return our q, the S with qvel = S v, and the qacc at which v' is zero."""
    bodies, joints, free, others = [], [], [], []
    S, qacc = np.eye(model.nv), np.zeros(model.nv)
    for kind, q, v in zip(model.jnt_type, model.jnt_qposadr, model.jnt_dofadr, strict=True):
        if kind == FREE:  # MuJoCo's linear velocity is in the world's axes.
            xyzw = np.roll(data.qpos[q + 3 : q + 7], -1)
            S[v : v + 3, v : v + 3] = R = Rotation.from_quat(xyzw).as_matrix()
            qacc[v : v + 3] = np.cross(R @ data.qvel[v + 3 : v + 6], data.qvel[v : v + 3])
            bodies += *data.qpos[q : q + 3], *xyzw
            free += range(v, v + 6)
        elif kind == BALL:
            joints += [*Rotation.from_quat(np.roll(data.qpos[q : q + 4], -1)).as_rotvec()]
            others += range(v, v + 3)
        else:
            joints.append(data.qpos[q])
            others.append(v)
    return np.array(bodies + joints), S[:, free + others], qacc


def dynamics_errors(path, model, states=5):
    """Return the largest difference in the mass matrix, the bias forces and the bodies' poses."""
    robot, random, errors = rd.Robot.from_mjcf(path), np.random.default_rng(0), []
    assert robot.nv == model.nv
    for _ in range(states):
        data, bias, M = random_state(model, random), np.zeros(model.nv), np.zeros((model.nv,) * 2)
        q, S, data.qacc = ours_of(model, data)
        mujoco.mj_rne(model, data, 1, bias)
        bias += model.dof_armature * data.qacc
        (getattr(mujoco, "mj_makeM", None) or mujoco.mj_crb)(model, data)
        for column, unit in zip(M, np.eye(model.nv), strict=True):
            mujoco.mj_mulM(model, data, column, unit)
        ours = robot.inverse_dynamics(q, S.T @ data.qvel, np.zeros(model.nv))
        named = [i for i in range(model.nbody) if model.body(i).name]
        poses = np.array([robot.forward_kinematics(q, model.body(i).name)[:3] for i in named])
        theirs = np.dstack((data.xmat.reshape(-1, 3, 3), data.xpos))[named]
        pairs = (robot.mass_matrix(q), S.T @ M @ S), (ours, S.T @ bias), (poses, theirs)
        errors.append([np.abs(a - b).max() for a, b in pairs])
    return np.max(errors, axis=0)


def step_responses(path, model, targets, duration, overrides=None):
    """Return the joints' positions every 10 ms, here and in MuJoCo, after a step in the targets.

    `targets` has our command, by joint, and then MuJoCo's `ctrl`.
    """
    scenario = {"model": {"type": "urdf", "path": str(path)}, "controller": "external"}
    scenario |= {"estimator": "truth", "duration": duration + 1, "plant": {"command_timeout": 1e3}}
    simulation, data = rd.Simulation(scenario, overrides), mujoco.MjData(model)
    model.opt.timestep, model.opt.integrator = 1e-4, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    data.qpos, data.ctrl = simulation.truth["joint_position"], targets[1]
    simulation.command(targets[0])
    ours, theirs = [], []
    for _ in range(round(duration / 0.01)):
        simulation.advance(0.01)
        mujoco.mj_step(model, data, 100)
        ours.append(simulation.truth["joint_position"].copy())
        theirs.append(data.qpos.copy())
    return np.array(ours), np.array(theirs)


def servo_error(path, targets, last_ctrl):
    """Return the largest difference in a step response, as a share of that joint's travel."""
    commands = {"position": targets}, [*targets[:-1], last_ctrl]
    model = without_meshes(path)  # By default its equalities and end stops give way.
    model.eq_solref[:] = model.jnt_solref[:] = 2e-4, 1.0
    model.eq_solimp[:, :2] = model.jnt_solimp[:, :2] = 0.9999
    ours, theirs = step_responses(path, model, commands, 1.0)
    travel = np.ptp(theirs, axis=0)
    return (np.abs(ours - theirs).max(axis=0) / travel)[travel > 0.01].max()
