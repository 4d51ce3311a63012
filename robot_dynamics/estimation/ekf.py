"""The extended Kalman filter, with the process that suits the robot and its sensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.estimation.filtering import Filtering
from robot_dynamics.estimation.kinematic.no_model import NoModelProcess
from robot_dynamics.estimation.kinematic.wheeled import WheeledProcess
from robot_dynamics.estimation.processes.efforts import DenseProcess
from robot_dynamics.estimation.processes.inertial import InertialProcess
from robot_dynamics.estimation.processes.jointwise import JointwiseProcess
from robot_dynamics.estimation.processes.model import ModelProcess
from robot_dynamics.estimation.processes.parameters import EstimatedParameters
from robot_dynamics.estimation.processes.process import Process
from robot_dynamics.estimation.settings import EkfSettings, NoModelSettings
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.reports import many_jointed


class Ekf(Filtering):
    """One error-state Kalman filter: a process, a term for each sensor, and any contact points."""

    name = "ekf"
    Settings = EkfSettings
    settings: EkfSettings

    def __init__(self, settings: EkfSettings, model: Model, sensors: Sequence[Channel]) -> None:
        super().__init__(settings, model, sensors)
        kind = _process_for(model, sensors, settings)
        process = kind(model, self.sensors, self.outputs[0], self.settings)
        self.run(process, process.kalman_filter())


def _process_for(
    model: Model, sensors: Sequence[Channel], settings: EkfSettings
) -> Callable[..., Process]:
    """Return the process for a robot and its sensors, or raise an InputError."""
    topics = {channel.name for channel in sensors}
    wheels = any(channel.sensor.kind == "wheels" for channel in sensors)
    parameters = EstimatedParameters(model, settings.parameters).blocks
    if model.filter_process == "kinematic":
        if settings.model == "vehicle":
            raise InputError("this needs a model. Remove this.", "model")
        return NoModelProcess
    for key in sorted(settings.model_fields_set & set(NoModelSettings.model_fields)):
        raise InputError("this is for 'model: none', as in external_ekf. Remove it.", key)
    if wheels and parameters:
        raise InputError("dead reckoning uses no parameters. Remove this.", "parameters")

    if not model.free_body:
        obstacle = "only a free body has an inertial filter. Remove this."
    elif "imu" not in topics:
        obstacle = "this needs an IMU. Turn sensors.imu on, or use 'vehicle'."
    else:
        obstacle = "the inertial filter uses no parameters. Use 'vehicle'." * bool(parameters)
    if settings.model == "inertial" and obstacle:
        raise InputError(obstacle, "model")
    if settings.model != "vehicle" and not obstacle:
        return InertialProcess
    if model.multibody and not model.free_body and "joint_states" in topics and not settings.model:
        # Any other sensor sees several joints at once, so their correlations matter.
        separable = many_jointed(model) and len(topics) == 1 and not model.multibody.tree.closures
        return JointwiseProcess if separable else DenseProcess
    return WheeledProcess if wheels else ModelProcess
