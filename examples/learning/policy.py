"""A learned policy that swings a cart's pole up, as a controller."""

from pathlib import Path

import numpy as np

import robot_dynamics as rd

SIZE = 6 * 4
BALANCING, SWINGING = slice(0, 4), slice(4, SIZE)  # The weights for near the top, and elsewhere.


def act(weights, states):
    """Return an action within ±1 for each row of weights and of states.

    It is a linear feedback whose gains depend on the pole's height and spin, so that a mirrored
    state gets the mirrored action.
    """
    cart, pole, speed, rate = states.T
    height, spin = -np.cos(pole), (rate / 5) ** 2
    top = height > 0.9
    even = np.stack([4 * top, *(~top * [1 + 0 * cart, height, height**2, spin, spin * height])], 1)
    odd = np.stack([cart, 3 * np.sin(pole), speed / 2, rate / 2], axis=1)
    return np.tanh(even[:, None] @ weights.reshape(-1, 6, 4) @ odd[..., None])[:, 0]


class Policy(rd.Controller):
    class Settings(rd.Controller.Settings):
        path: str = "weights.npy"

    def prepare(self):
        super().prepare()
        if not Path(self.settings.path).is_file():
            raise rd.RobotDynamicsError(f"there is no {self.settings.path}. Run train.py first")

    def reset(self):
        super().reset()
        self.weights = np.load(self.settings.path)

    def command(self, t, x):
        return self.model.parameters.max_force * act(self.weights, x[None])[0]
