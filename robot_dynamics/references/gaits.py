"""Gaits with fixed timing, as data."""

from __future__ import annotations

import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from robot_dynamics.settings import REQUIRED, Settings, setting

Phase = Annotated[float, Field(ge=0, le=1)]

_TIME_UNIT = math.sqrt(0.29 / 9.81)  # [s] √(h / g) of the robot for which GAITS is written
_SHORTEST = 0.05  # [s] of stance or swing: two periods of the controller


class Gait(Settings):
    """Feet are ordered front left, front right, rear left, rear right."""

    period: float = setting(REQUIRED, "time for one stride", "s", gt=0, le=5)
    duty: float = setting(REQUIRED, "share of it that a foot stands; 1 never steps", gt=0, le=1)
    offsets: tuple[Phase, Phase, Phase, Phase] = setting(
        REQUIRED, "when each foot touches down, as a share of the period"
    )
    speed_share: float = setting(
        1.0, "share of the reference's top speeds that it can hold", gt=0, le=1
    )

    def contacts(self, tick: float) -> NDArray[np.bool_]:
        """Return which feet stand in each tick [s] of one stride, shape (ticks, 4).

        The period is rounded to an even number of ticks, so that left and right stay alike.
        """
        ticks = max(4, 2 * round(0.5 * self.period / tick))
        stance = ticks if self.duty == 1 else min(max(round(self.duty * ticks), 1), ticks - 1)
        starts = np.floor(np.array(self.offsets) * ticks + 0.5)
        return (np.arange(ticks)[:, None] - starts) % ticks < stance

    def flaw(self, time_unit: float, strength: float) -> str:
        """Say why a robot cannot use this gait. `strength` is one leg's force over the weight."""
        stance, swing = self.duty * self.period, (1 - self.duty) * self.period
        landings = np.sort(np.array(self.offsets) % 1)
        flight = self.period * np.diff(landings, append=landings[0] + 1).max() - stance
        if self.duty == 1:
            return ""
        if min(stance, swing) < _SHORTEST - 1e-9:
            return (
                f"a foot stands for {stance:.3g} s and swings for {swing:.3g} s, but each takes at"
                f" least {_SHORTEST} s. Lengthen the period, or move duty towards 0.5."
            )
        if 4 * self.duty * strength < 1.3:
            least = 1.3 / (4 * strength)
            return f"the feet stand too briefly to carry the robot. Raise duty above {least:.2f}."
        if flight > 1.3 * time_unit:
            return (
                f"no foot stands for {flight:.2f} s, so the robot would fall. Shorten the period."
            )
        if self.duty < 0.75 and swing > 2.0 * time_unit:
            return f"the robot would topple during a swing of {swing:.2f} s. Shorten the period."
        return ""


GAITS = {
    "stand": Gait(period=0.3, duty=1.0, offsets=(0, 0, 0, 0)),
    "walk": Gait(period=0.6, duty=0.75, offsets=(0.25, 0.75, 0, 0.5), speed_share=0.25),
    "trot": Gait(period=0.3, duty=0.5, offsets=(0, 0.5, 0.5, 0)),
    "flying_trot": Gait(period=0.3, duty=0.35, offsets=(0, 0.5, 0.5, 0)),
    "pace": Gait(period=0.3, duty=0.5, offsets=(0, 0.5, 0, 0.5), speed_share=0.5),
    "bound": Gait(period=0.3, duty=0.5, offsets=(0, 0, 0.5, 0.5), speed_share=0.5),
    "pronk": Gait(period=0.3, duty=0.5, offsets=(0, 0, 0, 0), speed_share=0.5),
    "gallop": Gait(period=0.3, duty=0.42, offsets=(0.5, 0.67, 0, 0.17), speed_share=0.5),
}


def gaits_for(time_unit: float) -> dict[str, Gait]:
    """Return the shipped gaits for a robot whose √(standing height / g) is this time [s]."""
    k = time_unit / _TIME_UNIT
    return {
        name: gait.model_copy(update={"period": k * gait.period}) for name, gait in GAITS.items()
    }
