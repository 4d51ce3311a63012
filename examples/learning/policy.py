"""A small network that swings a cart's pole up, as a controller."""

from pathlib import Path

import numpy as np

import robot_dynamics as rd

INPUTS, HIDDEN = 6, 16
SIZE = (INPUTS + 1) * HIDDEN


def act(weights, states):
    """Return an action within ±1 for each row of weights and of states."""
    cart, pole, speed, rate = states.T
    inputs = np.stack([cart, np.sin(pole), np.cos(pole), speed / 2, rate / 5, 1 + 0 * cart], axis=1)
    layers = weights.reshape(-1, INPUTS + 1, HIDDEN)
    hidden = np.tanh((inputs[:, None] @ layers[:, :INPUTS])[:, 0])
    return np.tanh((hidden * layers[:, INPUTS]).sum(axis=1, keepdims=True))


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
