"""A standing Go2, here and in MuJoCo, held by the same PD in each joint."""

from xml.etree import ElementTree

import numpy as np
import pytest
from urdf_text import DT, world_of

from robot_dynamics.actuators import motor
from robot_dynamics.world.terrain import Ground

mujoco = pytest.importorskip("mujoco")

POSE, KP, KD = np.tile((0.0, 0.9, -1.8), 4), 60.0, 1.0
STRIDE = 400  # steps


def without_visuals(path):
    """Return the URDF without the meshes that are not there."""
    root = ElementTree.parse(path).getroot()
    for link in root.iter("link"):
        for visual in link.findall("visual"):
            link.remove(visual)
    return ElementTree.tostring(root, encoding="unicode")


class Mujoco:
    def __init__(self, path, joints, height):
        spec = mujoco.MjSpec.from_string(without_visuals(path))
        spec.worldbody.first_body().add_freejoint()
        for geom in spec.geoms:
            geom.conaffinity = 0  # No self-collision, as here.
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
        for name in joints:
            actuator = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            actuator.set_to_position(KP, KD)
        spec.option.timestep = DT
        self.model = spec.compile()
        self.data = mujoco.MjData(self.model)
        self.data.qpos[2], self.data.qpos[7:], self.data.ctrl = height, POSE, POSE

    def harden(self):
        """By default its contacts are soft, and feet sink in and creep."""
        self.model.geom_solref[:], self.model.geom_solimp[:, :2] = (2 * DT, 1), 0.999
        self.model.opt.cone, self.model.opt.noslip_iterations = mujoco.mjtCone.mjCONE_ELLIPTIC, 20

    def step(self, count=1):
        mujoco.mj_step(self.model, self.data, count)


def standing_go2(path):
    """Return our World and state, and MuJoCo's."""
    world, x = world_of(path, ground=Ground())
    x[13:25] = world.drives[:, motor.POSITION] = POSE
    world.drives[:, (motor.KP, motor.KD)] = KP, KD
    x = world.set_down(x)
    return world, x, Mujoco(path, world.tree.joint_names, x[2])


def trot_targets():
    """Return the joints' targets for each step of a stride, in which diagonal legs lift in turn.

    Without any feedback, they take it backwards at 0.5 m/s.
    """
    phase = 2 * np.pi * np.arange(STRIDE)[:, None] / STRIDE + np.pi * np.array((0, 1, 1, 0))
    lift, swing = 0.35 * np.maximum(np.sin(phase), 0), -0.15 * np.cos(phase)
    bends = np.stack((0 * lift, lift + swing - 0.2, 0.3 - 2 * lift), axis=-1)
    return POSE + bends.reshape(STRIDE, 12)
