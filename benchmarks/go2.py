"""A Go2 alone on a plane, for `checkouts.py`. Each gives the time of a step over MuJoCo's."""

import dynamics
import offline


def step():
    return 1.0 / dynamics.beside_mujoco()[2]


def loop():
    return 1.0 / offline.beside_mujoco()[2]
