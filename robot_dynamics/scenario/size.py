"""Limits on the size of a run: products of settings that are each within their own bounds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from robot_dynamics.core.errors import InputError, Key
from robot_dynamics.scenario.schema import LARGEST, Scenario

# Each is of all robots together.
MAX_PHYSICS_STEPS, MAX_LOG_ROWS = 1_000_000_000, 5_000_000
MAX_PARTICLES, MAX_HORIZON_STEPS, MAX_EVENTS = 2_000_000, 20_000, 10_000
MAX_LOGGED, MAX_ENTRIES = 100_000_000, 10_000_000  # of states in the log; of a cloud or a horizon
MAX_AVOIDANCES = 200_000  # Obstacles, times the steps of a horizon.


def check_size(scenario: Scenario, duration: float | None, states: int = 1) -> None:
    """Refuse a run of this length [s] that would take days, or more memory than a machine has."""
    for what, count, most, key in _products(scenario, duration or 0.0, states):
        if count > most:
            raise InputError(
                f"{what}{' × robots' * bool(scenario.robots)} is {count:,.0f}, above the limit of"
                f" {most:,}. Ask for less.",
                *key,
            )


def _products(
    scenario: Scenario, duration: float, states: int
) -> Iterator[tuple[str, float, int, Key]]:
    def total(block: str, name: str, usual: float = 0.0) -> float:
        """Add up a setting over the robots, each of which may have its own."""
        shared = _given(getattr(scenario, block), name) or usual
        return sum(_given(own.get(block), name) or shared for own in team)

    team, plant = list(scenario.robots.values()) or [{}], scenario.plant
    ticks, steps = duration * total("plant", "rate", plant.rate), total("controller", "steps")
    yield "duration × plant.rate", ticks, MAX_PHYSICS_STEPS, ("duration",)
    rows = duration * min(plant.truth_rate, plant.rate) * len(team)
    yield "duration × plant.truth_rate", rows, MAX_LOG_ROWS, ("duration",)
    yield "particles", total("estimator", "particles"), MAX_PARTICLES, ("estimator",)
    yield "steps", steps, MAX_HORIZON_STEPS, ("controller",)
    yield "duration × plant.truth_rate × states", rows * states, MAX_LOGGED, ("duration",)
    cloud = total("estimator", "particles") * states
    yield "particles × states", cloud, MAX_ENTRIES, ("estimator",)
    yield "steps × states²", steps * states**2, MAX_ENTRIES, ("controller",)
    avoidances = len(scenario.obstacles) * max(steps, len(team))
    yield "obstacles × controller.steps", avoidances, MAX_AVOIDANCES, ("obstacles",)
    events = (own.get("events", scenario.events) for own in team)
    count = sum(len(given) for given in events if isinstance(given, list | tuple))
    yield "the number of events", count, MAX_EVENTS, ("events",)


def _given(blocks: Any, name: str) -> float:
    """Return a setting of blocks that are not checked yet. Their own check refuses a bad one."""
    if isinstance(blocks, list):
        return sum(_given(block, name) for block in blocks)
    try:
        value = float(blocks[name])
    except (TypeError, ValueError, LookupError):
        return 0.0
    return value if 0 < value <= LARGEST else 0.0
