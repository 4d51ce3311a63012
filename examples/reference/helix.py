"""A climbing circle. Run it with: robot-dynamics sim examples/reference/helix.yaml"""

from math import cos, sin

import robot_dynamics as rd


class Helix(rd.Reference):
    class Settings(rd.Reference.Settings):
        radius: float = 1.0  # [m]
        climb: float = 0.2  # [m/s]

    def at(self, t):
        r = self.settings.radius
        return {"position": (r * sin(t), r - r * cos(t), 1 + self.settings.climb * t)}
