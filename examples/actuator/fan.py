"""A reversible fan. Run it with: robot-dynamics sim examples/actuator/fan.yaml"""

import robot_dynamics as rd


class Fan(rd.Actuator):
    inputs = {"command [N]": (-2, 2)}
    states = ("force [N]",)

    class Settings(rd.Actuator.Settings):
        lag: float = 0.05  # time constant [s]

    def wrench(x, u, p, frame):
        force, torque = (0.0, 0.0, x[0]), (0.0, 0.0, 0.0)  # along the frame's z axis
        return (*force, *torque, (u[0] - x[0]) / p.lag)  # The last value is the force's rate.
