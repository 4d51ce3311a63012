"""The reference, the footholds, the forces and the predicted motion over the MPC's horizon."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.rotations import heading, quat, wrap
from robot_dynamics.core.geometry.vectors import add, put, scale, sub, vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.fields import Matrices, Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.models.free_body import ORIENTATION, POSITION, VELOCITY
from robot_dynamics.robots.legged.references.walking_motion import AT_ANGLES, AT_YAW_RATE, ROW_SIZE

# A row of a prediction is position, velocity and yaw.
PREDICTED_YAW, PREDICTION_SIZE = 6, 7


class Horizon(Record):
    """The arrays that an update works on, in the world frame and SI units."""

    tick: float  # [s] the length of a stage
    p: Array  # The parameters of the single rigid body, as they are estimated.
    hips: Matrix  # (feet, 3) in the body frame
    reference: Matrix  # (stages + 1, ROW_SIZE): now, and at the end of each stage
    prediction: Matrix  # (stages + 1, PREDICTION_SIZE)
    footholds: Matrices  # (stages, feet, 3)
    shares: Matrix  # (stages, feet): ū, which is zero for a foot that cannot push
    feet: Matrix  # (feet, 3): where each foot stands, or is to land
    landings: Array  # (feet,): the ticks until it lands; zero if it stands
    forces: Matrices  # (stages, feet, 3)

    def __init__(self, stages: int, tick: float, p: Array, hips: Array) -> None:
        self.tick, self.p, self.hips, feet = tick, p, hips, len(hips)
        self.reference = np.zeros((stages + 1, ROW_SIZE))
        self.prediction = np.zeros((stages + 1, PREDICTION_SIZE))
        self.footholds, self.forces = np.zeros((2, stages, feet, 3))
        self.shares = np.zeros((stages, feet))
        self.feet, self.landings = np.zeros((feet, 3)), np.zeros(feet)

    def begin(self, stance: Array) -> None:
        """Start with the feet at these places, and the reference as the prediction."""
        self.feet[:] = stance
        self.prediction[:, :PREDICTED_YAW] = self.reference[:, :AT_ANGLES]
        self.prediction[:, PREDICTED_YAW] = self.reference[:, AT_ANGLES + 2]

    @method
    def shift_prediction(self, ticks: int, x: Array) -> None:
        """Move the prediction on by some ticks, and shift it to start at the body state x."""
        prediction, reference, tick = self.prediction, self.reference, self.tick
        last = len(prediction) - 1
        for k in range(last + 1):
            row, source = prediction[k], prediction[min(k + ticks, last)]
            beyond, v_W = max(k + ticks - last, 0) * tick, vec(source, 3)
            put(row, 0, add(vec(source, 0), scale(beyond, v_W)))
            put(row, 3, v_W)
            row[PREDICTED_YAW] = source[PREDICTED_YAW] + beyond * reference[last, AT_YAW_RATE]

        first, yaw = prediction[0], reference[0, AT_ANGLES + 2]
        moved, faster = sub(vec(x, POSITION), vec(first, 0)), sub(vec(x, VELOCITY), vec(first, 3))
        turned = yaw + wrap(heading(quat(x, ORIENTATION)) - yaw) - first[PREDICTED_YAW]
        for k in range(last + 1):
            row, drift = prediction[k], scale(k * tick, (faster[0], faster[1], 0.0))
            put(row, 0, add(vec(row, 0), add(moved, drift)))
            put(row, 3, add(vec(row, 3), faster))
            row[PREDICTED_YAW] += turned
