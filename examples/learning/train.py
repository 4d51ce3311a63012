"""Learn the cart-pole swing-up by evolution strategies: `python train.py [SEED] [FILE]`."""

import sys
from pathlib import Path

import gymnasium
import numpy as np
from policy import SIZE, act

import robot_dynamics as rd

PAIRS, GENERATIONS, SPREAD, RATE = 256, 300, 0.12, 0.05


def returns(envs, population, seed):
    """Return each candidate's mean reward. The two of a pair meet the same robot and noise."""
    observations, _ = envs.reset(seed=[seed + i % PAIRS for i in range(2 * PAIRS)])
    total, alive = np.zeros(2 * PAIRS), np.ones(2 * PAIRS, dtype=bool)
    while alive.any():
        observations, rewards, terminated, truncated, _ = envs.step(act(population, observations))
        total += alive * rewards
        alive &= ~(terminated | truncated)
    return total * envs.unwrapped.dt / 4


def train(seed):
    rd.register_envs()
    envs = gymnasium.make_vec(
        "robot_dynamics/CartPoleSwingUp-v0",
        2 * PAIRS,
        # Starts at any angle show it early on that the pole can be balanced.
        overrides={"duration": 4, "plant.rate": 250, "plant.initial_std.joint_position": [0.1, 3]},
        randomize={"pole_mass": (0.08, 0.12), "cart_mass": (0.9, 1.1)},
    )
    random = np.random.default_rng(seed)
    weights, momentum = 0.3 * random.standard_normal(SIZE), np.zeros(SIZE)
    for generation in range(GENERATIONS):
        noise = random.standard_normal((PAIRS, SIZE))
        noise = np.vstack((noise, -noise))
        population = (weights + SPREAD * noise).astype(np.float32)
        scores = returns(envs, population, int(random.integers(2**31)))
        slope = (scores.argsort().argsort() / len(scores) - 0.5) @ noise
        momentum = 0.7 * momentum + 0.3 * slope / slope.std()
        weights += RATE * momentum
        if generation % 25 == 24:
            print(f"generation {generation + 1}: mean reward {scores.mean():.2f}", flush=True)
    return weights


if __name__ == "__main__":
    file = sys.argv[2] if sys.argv[2:] else Path(__file__).with_name("weights.npy")
    np.save(file, train(int(sys.argv[1]) if sys.argv[1:] else 0))
    print(f"Wrote {file}")
