"""A simple filter. Run it with: robot-dynamics sim examples/estimator/complementary.yaml"""

from scipy.spatial.transform import Rotation

import robot_dynamics as rd


class Complementary(rd.Estimator):
    class Settings(rd.Estimator.Settings):
        gain: float = 0.1  # share of each odometry sample

    def reset(self):
        self.t = None

    def estimate(self, t, measurements, u):
        imu, odom = measurements["imu"], measurements["odom"]
        seen = Rotation.from_quat(odom["orientation"])
        seen_velocity = seen.apply(odom["velocity"])  # from the body's axes to the world's
        if self.t is None:
            self.t, self.p, self.v, self.R = t, odom["position"], seen_velocity, seen

        dt, self.t = t - self.t, t  # Predict with the IMU.
        self.p = self.p + dt * self.v
        self.v = self.v + dt * (self.R.apply(imu["linear_acceleration"]) - (0, 0, 9.81))
        self.R = self.R * Rotation.from_rotvec(dt * imu["angular_velocity"])

        if odom["new"]:  # Correct with the odometry.
            k = self.settings.gain
            self.p = self.p + k * (odom["position"] - self.p)
            self.v = self.v + k * (seen_velocity - self.v)
            self.R = self.R * Rotation.from_rotvec(k * (self.R.inv() * seen).as_rotvec())
        return self.p, self.R.as_quat(), self.v, imu["angular_velocity"]
