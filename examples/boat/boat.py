"""A boat with two propellers. Run it with: robot-dynamics sim examples/boat/boat.yaml"""

from math import cos, sin

import robot_dynamics as rd


class Boat(rd.Model):
    states = (
        "position.x [m]",
        "position.y [m]",
        "heading [rad]",
        "surge [m/s]",
        "sway [m/s]",
        "yaw_rate [rad/s]",
    )
    inputs = {"left [N]": (-20, 40), "right [N]": (-20, 40)}
    parameters = {"mass": 25.0, "inertia": 3.0, "arm": 0.35, "drag": (12.0, 60.0, 4.0)}

    def f(x, u, p):
        _, _, heading, surge, sway, r = x
        return (
            surge * cos(heading) - sway * sin(heading),
            surge * sin(heading) + sway * cos(heading),
            r,
            (u[0] + u[1] - p.drag[0] * surge * abs(surge)) / p.mass + sway * r,
            -p.drag[1] * sway / p.mass - surge * r,
            (p.arm * (u[1] - u[0]) - p.drag[2] * r) / p.inertia,
        )
