"""Learn the cart-pole swing-up by evolution strategies: `python train.py [SEED] [FILE]`."""

import sys
from pathlib import Path

import gymnasium
import numpy as np
from policy import BALANCING, SIZE, SWINGING, act

import robot_dynamics as rd

PAIRS, SECONDS, NOISE_STD, RATE = 256, 6, 0.12, 0.04
RAIL = 0.8  # [m]: shorter than the real one, so that the policy keeps a margin


def returns(envs, population, seed):
    """Return each candidate's mean reward. The two of a pair meet the same robot and noise."""
    observations, _ = envs.reset(seed=[seed + i % PAIRS for i in range(2 * PAIRS)])
    total, alive = np.zeros(2 * PAIRS), np.ones(2 * PAIRS, dtype=bool)
    while alive.any():
        observations, rewards, terminated, truncated, _ = envs.step(act(population, observations))
        total += alive * rewards
        alive &= ~(terminated | truncated)
    return total * envs.unwrapped.dt / SECONDS


def fallen(state, action, target):
    cart, pole = state["joint_position"].T
    return (np.cos(pole) > -0.9) | (abs(cart) > 1)


def improve(weights, chosen, angle, generations, random, terminated=None):
    """Move the chosen weights uphill, in episodes that start with the pole near this angle."""
    envs = gymnasium.make_vec(
        "robot_dynamics/CartPoleSwingUp-v0",
        2 * PAIRS,
        overrides={
            "duration": SECONDS,
            "model.rail": RAIL,
            "initial.joint_position": [0, angle],
            "plant.initial_std": {"joint_position": [0.1, 0.25], "joint_velocity": 0.3},
        },
        randomize={"pole_mass": (0.08, 0.12), "cart_mass": (0.9, 1.1)},
        terminated=terminated,
    )
    momentum = 0.0
    for generation in range(generations):
        noise = np.zeros((2 * PAIRS, SIZE))
        noise[:PAIRS, chosen] = random.standard_normal((PAIRS, len(weights[chosen])))
        noise[PAIRS:] = -noise[:PAIRS]
        fading = 1 - 0.8 * generation / generations
        scores = returns(envs, weights + fading * NOISE_STD * noise, int(random.integers(2**31)))
        slope = (scores.argsort().argsort() / len(scores) - 0.5) @ noise[:, chosen]
        momentum = 0.7 * momentum + 0.3 * slope / np.sqrt(np.mean(slope**2))
        weights[chosen] += fading * RATE * momentum
        if generation % 20 == 19:
            print(f"generation {generation + 1}: mean reward {scores.mean():.2f}", flush=True)


if __name__ == "__main__":
    rd.register_envs()
    random, weights = np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else 0), np.zeros(SIZE)
    # A pole that has never been caught is best kept spinning, so balancing is learned first.
    print("Balancing")
    improve(weights, BALANCING, np.pi, 60, random, fallen)
    print("Swinging up")
    improve(weights, SWINGING, 0.0, 140, random)
    file = sys.argv[2] if sys.argv[2:] else Path(__file__).with_name("weights.npy")
    np.save(file, weights)
    print(f"Wrote {file}")
