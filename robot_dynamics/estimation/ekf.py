"""The extended Kalman filter, with the process that suits the robot and its sensors."""

from __future__ import annotations

from collections.abc import Sequence

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.estimation.arm import ArmProcess
from robot_dynamics.estimation.dead_reckoning import WheelProcess
from robot_dynamics.estimation.filtering import Filtering
from robot_dynamics.estimation.fixes import POSITION_AXES, FixProcess, measured_axes
from robot_dynamics.estimation.floating import FloatingProcess
from robot_dynamics.estimation.free_body import InertialProcess, VehicleProcess
from robot_dynamics.estimation.legged import LeggedProcess, late_joints
from robot_dynamics.estimation.model_process import ModelProcess
from robot_dynamics.estimation.odom_imu.odom_imu_fusion import ForeignProcess
from robot_dynamics.estimation.parameters import Unknowns
from robot_dynamics.estimation.process import Process
from robot_dynamics.estimation.settings import EkfSettings, ForeignSettings
from robot_dynamics.models.model import Model
from robot_dynamics.models.no_model import Unmodelled
from robot_dynamics.models.urdf.model import Urdf
from robot_dynamics.robots.legged.models.quadruped import Quadruped


class Ekf(Filtering):
    name = "ekf"
    Settings = EkfSettings
    settings: EkfSettings

    def __init__(self, settings: EkfSettings, model: Model, sensors: Sequence[Channel]) -> None:
        super().__init__(settings, model, sensors)
        process = self._choose(sensors, self.outputs[0])
        self.run(process, process.kalman, sensors)

    def _choose(self, sensors: Sequence[Channel], estimate: Channel) -> Process:
        settings, model = self.settings, self.model
        names = {channel.name for channel in sensors}
        unknowns = Unknowns(model, settings.parameters)
        if isinstance(model, Unmodelled):
            if settings.model == "vehicle":
                raise InputError("this needs a model. Remove this.", "model")
            return ForeignProcess(model, sensors, estimate, settings)
        for key in sorted(settings.model_fields_set & set(ForeignSettings.model_fields)):
            raise InputError("this is for 'model: none', as in external_ekf. Remove it.", key)
        if not model.free_body:
            if settings.model == "inertial":
                raise InputError("only a free body has an inertial filter. Remove this.", "model")
            if isinstance(model, Urdf) and "joint_states" in names and not settings.model:
                return ArmProcess(model, sensors, estimate, settings)
            if not any(channel.sensor.kind == "wheels" for channel in sensors):
                return ModelProcess(model, sensors, estimate, settings, unknowns)
            if unknowns.blocks:
                raise InputError("dead reckoning uses no parameters. Remove this.", "parameters")
            return WheelProcess(model, sensors, estimate, settings)

        if isinstance(model, Quadruped) and {"imu", "joint_states"} <= names:
            if settings.model == "vehicle" or unknowns.blocks:
                raise InputError(
                    "a quadruped is filtered by its IMU and legs. Remove this.", "model"
                )
            self.warnings = late_joints(sensors)
            return LeggedProcess(model, sensors, estimate, settings)
        if "odom" not in names:
            inertial = "imu" in names and settings.model != "vehicle" and not unknowns.blocks
            if inertial and measured_axes(sensors) == POSITION_AXES and not model.jointed:
                return FixProcess(model, sensors, estimate, settings)
            raise InputError(
                "the EKF needs odometry, or an IMU and sensors that between them measure"
                " position.x, .y and .z. Turn sensors.odom on, or use 'truth'."
            )
        if settings.initial:
            raise InputError("a free body's filter starts from odometry. Remove this.", "initial")
        if settings.model == "inertial" and "imu" not in names:
            raise InputError("this needs an IMU. Turn sensors.imu on, or use 'vehicle'.", "model")
        if settings.model == "inertial" and unknowns.blocks:
            raise InputError("the inertial filter uses no parameters. Use 'vehicle'.", "model")
        if settings.model != "vehicle" and "imu" in names and not unknowns.blocks:
            if isinstance(model, Urdf):
                return FloatingProcess(model, sensors, estimate, settings)
            return InertialProcess(model, sensors, estimate, settings)
        if not model.smooth:
            raise InputError(
                "this robot's own model cannot be filtered. Use 'inertial', with an IMU.", "model"
            )
        return VehicleProcess(model, sensors, estimate, settings, unknowns)
