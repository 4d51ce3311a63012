"""Gaits with fixed timing: when each foot stands."""

from __future__ import annotations

import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from robot_dynamics.core.settings import REQUIRED, Settings, setting

Phase = Annotated[float, Field(ge=0, le=1)]

_TIME_UNIT = math.sqrt(0.29 / 9.81)  # [s] √(h / g) of the robot for which GAITS is written
_SHORTEST = 0.05  # [s] of stance or swing: two periods of the controller
_SPARE_FORCE = 1.3  # Over a stride the legs must be able to give this many weights.
_LONGEST_TIPPING, _LONGEST_SWING, _LONGEST_PERIOD = 1.3, 1.8, 5.0  # in units of √(h / g)
_SIDES = {
    "foot": [0, 1, 2, 3],
    "front foot": [0, 1],
    "rear foot": [2, 3],
    "left foot": [0, 2],
    "right foot": [1, 3],
}


class Gait(Settings):
    """A gait of your own, under a name in `reference.gaits`."""

    period: float = setting(REQUIRED, "duration of one stride", "s", gt=0, le=5)
    duty: float = setting(
        REQUIRED, "fraction of the stride for which each foot is on the ground", gt=0, le=1
    )
    offsets: tuple[Phase, Phase, Phase, Phase] = setting(
        REQUIRED,
        "touchdown time of each foot as a fraction of the period, in the order front left, front"
        " right, rear left, rear right",
    )
    speed_share: float = setting(
        0.5, "fraction of the robot's top speeds that is allowed in this gait", gt=0, le=1
    )

    def contacts(self, tick: float) -> NDArray[np.bool_]:
        """Return which feet stand in each tick [s] of one stride, shape (ticks, feet).

        The period is rounded to an even number of ticks, so that left and right stay alike.
        """
        ticks = max(4, 2 * round(0.5 * self.period / tick))
        stance = ticks if self.duty == 1 else min(max(round(self.duty * ticks), 1), ticks - 1)
        starts = np.floor(np.array(self.offsets) * ticks + 0.5)
        return (np.arange(ticks)[:, None] - starts) % ticks < stance

    def overload(self, strength: float) -> str:
        """Say why legs of this `strength`, one's force over the weight, cannot use this gait."""
        least = _SPARE_FORCE / (len(self.offsets) * strength)
        if self.duty >= least:
            return ""
        return f"the feet stand too briefly to carry the robot. Use a duty above {least:.2f}."

    def timing_error(self, time_unit: float) -> str:
        """Say what is wrong with this timing for a robot whose √(height / g) is `time_unit` [s]."""
        stance, swing = self.duty * self.period, (1 - self.duty) * self.period
        if min(stance, swing) < _SHORTEST - 1e-9:
            return (
                f"a foot stands for {stance:.3g} s and swings for {swing:.3g} s, but each takes at"
                f" least {_SHORTEST} s. Lengthen the period, or move duty towards 0.5."
            )
        rows = self.contacts(tick := self.period / 200)
        for name, feet in _SIDES.items():
            span = tick * _longest_run(rows[:, feet].sum(axis=1) == 0)
            if span > _LONGEST_TIPPING * time_unit:
                return f"no {name} stands for {span:.2f} s, so it would fall. Shorten the period."
        longest = min(_LONGEST_PERIOD, _LONGEST_SWING / (1 - self.duty)) * time_unit
        if self.period > longest:
            return (
                f"it would topple between such slow steps. Keep the period under {longest:.2f} s."
            )
        return ""


def _longest_run(flags: NDArray[np.bool_]) -> int:
    """Return the length of the longest run of true values in a cycle that has a false one."""
    gaps = np.flatnonzero(~np.tile(flags, 2))
    return int(np.diff(gaps).max()) - 1


GAITS = {
    "stand": Gait(period=0.3, duty=1.0, offsets=(0, 0, 0, 0)),
    "walk": Gait(period=0.6, duty=0.75, offsets=(0.25, 0.75, 0, 0.5), speed_share=0.25),
    "trot": Gait(period=0.3, duty=0.5, offsets=(0, 0.5, 0.5, 0), speed_share=1.0),
    "flying_trot": Gait(period=0.3, duty=0.35, offsets=(0, 0.5, 0.5, 0), speed_share=1.0),
    "pace": Gait(period=0.3, duty=0.5, offsets=(0, 0.5, 0, 0.5)),
    "bound": Gait(period=0.3, duty=0.5, offsets=(0, 0, 0.5, 0.5)),
    "pronk": Gait(period=0.3, duty=0.5, offsets=(0, 0, 0, 0)),
    "gallop": Gait(period=0.3, duty=0.42, offsets=(0.5, 0.67, 0, 0.17)),
}


def gaits_for(time_unit: float) -> dict[str, Gait]:
    """Return the shipped gaits for a robot whose √(standing height / g) is this time [s]."""
    k = time_unit / _TIME_UNIT
    return {
        name: gait.model_copy(update={"period": k * gait.period}) for name, gait in GAITS.items()
    }
