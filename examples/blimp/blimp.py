"""A blimp with six fans. Run it with: robot-dynamics sim examples/blimp/blimp.yaml"""

import robot_dynamics as rd


class Blimp(rd.FreeBody):
    inputs = {
        **{f"force.{axis} [N]": (-3, 3) for axis in "xyz"},
        **{f"torque.{axis} [N·m]": (-1, 1) for axis in "xyz"},
    }
    parameters = {
        "mass [kg]": 1.5,
        "inertia [kg·m²]": (0.2, 0.5, 0.5),
        "buoyancy [N]": 14.0,
        "keel [m]": 0.2,  # from the centre of mass up to that of buoyancy
        "drag [kg/s]": (0.3, 0.8, 0.8),
    }

    def wrench(x, u, p, frame):
        lift = p.buoyancy * frame.rotation[2]  # The last row points up, in the body's axes.
        fx, fy, fz = u[:3] + lift - p.drag * frame.airspeed
        return fx, fy, fz, u[3] - p.keel * lift[1], u[4] + p.keel * lift[0], u[5]
