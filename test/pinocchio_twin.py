"""The same file in Pinocchio, with its coordinates turned into ours."""

import tempfile

import numpy as np
import pytest

from robot_dynamics.multibody.reading.urdf import read_urdf

pin = pytest.importorskip("pinocchio")


def urdf_text(path):
    """Return a URDF as it is, or a xacro as the xacro package alone expands it."""
    if path.suffix != ".xacro":
        return path.read_text()
    import xacro

    return xacro.process_file(str(path)).toxml()


def random_states(robot, count, seed=0):
    """Return batches of q, v and a or τ."""
    random = np.random.default_rng(seed)
    q = random.uniform(-2, 2, (count, robot.nq))
    for body in range(robot.nq - robot.nv):
        turn = q[:, 7 * body + 3 : 7 * body + 7]
        turn /= np.linalg.norm(turn, axis=1, keepdims=True)
    return q, *random.uniform(-2, 2, (2, count, robot.nv))


class Twin:
    """Pinocchio gives a mimic joint a coordinate, so its v is G times ours."""

    def __init__(self, path, robot):
        root = [pin.JointModelFreeFlyer()] * robot.floating
        with tempfile.NamedTemporaryFile("w", suffix=".urdf") as file:
            file.write(urdf_text(path))
            file.flush()
            self.model = model = pin.buildModelFromUrdf(file.name, *root)
        self.data, base = model.createData(), 6 * robot.floating
        self.G, self._offsets = np.zeros((model.nv, robot.nv)), np.zeros(model.nv)
        self.G[:base, :base] = np.eye(base)
        joints = read_urdf(path).joints
        self._joints = list(model.joints)[1 + robot.floating :]
        for name, joint in zip(model.names[1 + robot.floating :], self._joints, strict=True):
            mimic = joints[name].mimic
            column = base + robot.joint_names.index(mimic.joint if mimic else name)
            self.G[joint.idx_v, column] = mimic.multiplier if mimic else 1.0
            self._offsets[joint.idx_v] = mimic.offset if mimic else 0.0
        self._floating = robot.floating

    def q(self, ours):
        theirs = np.zeros(self.model.nq)
        theirs[: 7 * self._floating] = ours[: 7 * self._floating]
        values = self.G @ ours[int(self._floating) :] + self._offsets
        for joint in self._joints:
            value = values[joint.idx_v]
            own = (np.cos(value), np.sin(value)) if joint.nq == 2 else value
            theirs[joint.idx_q : joint.idx_q + joint.nq] = own
        return theirs

    def rnea(self, q, v, a):
        return self.G.T @ pin.rnea(self.model, self.data, self.q(q), self.G @ v, self.G @ a)

    def crba(self, q):
        M = np.triu(pin.crba(self.model, self.data, self.q(q)))
        return self.G.T @ (M + np.triu(M, 1).T) @ self.G

    def aba(self, q, v, tau):
        if self.G.shape[0] > self.G.shape[1]:
            return np.linalg.solve(self.crba(q), tau - self.rnea(q, v, 0 * v))
        return self.G.T @ pin.aba(self.model, self.data, self.q(q), self.G @ v, self.G @ tau)

    def rnea_derivatives(self, q, v, a):
        found = pin.computeRNEADerivatives(self.model, self.data, self.q(q), self.G @ v, self.G @ a)
        return self.G.T @ found[0] @ self.G, self.G.T @ found[1] @ self.G, self.crba(q)

    def aba_derivatives(self, q, v, tau):
        G = self.G
        if G.shape[0] > G.shape[1]:
            by_q, by_v, M = self.rnea_derivatives(q, v, self.aba(q, v, tau))
            return -np.linalg.solve(M, by_q), -np.linalg.solve(M, by_v), np.linalg.inv(M)
        by_q, by_v, inverse = pin.computeABADerivatives(
            self.model, self.data, self.q(q), G @ v, G @ tau
        )
        inverse = np.triu(inverse) + np.triu(inverse, 1).T
        return G.T @ by_q @ G, G.T @ by_v @ G, G.T @ inverse @ G

    def frame(self, link):
        return self.model.getFrameId(link, pin.BODY)

    def jacobian(self, q, link, frame):
        kind = pin.LOCAL if frame == "local" else pin.LOCAL_WORLD_ALIGNED
        J = pin.computeFrameJacobian(self.model, self.data, self.q(q), self.frame(link), kind)
        return J.reshape(6, -1) @ self.G
