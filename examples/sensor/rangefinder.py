"""A laser that points down. Run it with: robot-dynamics sim examples/sensor/rangefinder.yaml"""

import robot_dynamics as rd


class Rangefinder(rd.Sensor):
    outputs = ("range [m]",)

    class Settings(rd.Sensor.Settings):
        floor: float = 0.0  # height of the floor [m]

    def measure(self, states):
        odometry = states.odometry(self.frame)  # one row for each state
        z, qx, qy = odometry[:, 2], odometry[:, 3], odometry[:, 4]
        cos_tilt = 1 - 2 * (qx**2 + qy**2)
        return (z - self.settings.floor) / cos_tilt
