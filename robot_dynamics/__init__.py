"""A ROS 2 control and simulation stack. The names in `__all__` are the public Python interface."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from robot_dynamics.core.errors import InputError, RobotDynamicsError
from robot_dynamics.core.version import VERSION

if TYPE_CHECKING:
    from robot_dynamics.actuators.actuator import Actuator, JointActuator
    from robot_dynamics.control.controller import Controller
    from robot_dynamics.estimation.user import Estimator
    from robot_dynamics.learning.registration import make_env, make_vector_env, register_envs
    from robot_dynamics.models.actuated.user_body import FreeBody
    from robot_dynamics.models.model import Model, model
    from robot_dynamics.multibody.robot import Robot
    from robot_dynamics.planning.optimal.lqr import lqr
    from robot_dynamics.references.reference import Reference
    from robot_dynamics.results.log import Log
    from robot_dynamics.sensors.sensor import Sensor
    from robot_dynamics.simulation.batch.batch import Batch
    from robot_dynamics.simulation.offline import simulate
    from robot_dynamics.simulation.stepping.simulation import Simulation

__version__ = VERSION
__all__ = [
    "Actuator",
    "Batch",
    "Controller",
    "Estimator",
    "FreeBody",
    "InputError",
    "JointActuator",
    "Log",
    "Model",
    "Reference",
    "Robot",
    "RobotDynamicsError",
    "Sensor",
    "Simulation",
    "lqr",
    "make_env",
    "make_vector_env",
    "model",
    "register_envs",
    "simulate",
]

# Imported on first use, so that the command line starts without NumPy and Numba.
_HOMES = {
    "Actuator": "actuators.actuator",
    "Batch": "simulation.batch.batch",
    "Controller": "control.controller",
    "Estimator": "estimation.user",
    "FreeBody": "models.actuated.user_body",
    "JointActuator": "actuators.actuator",
    "Log": "results.log",
    "Model": "models.model",
    "Reference": "references.reference",
    "Robot": "multibody.robot",
    "Sensor": "sensors.sensor",
    "Simulation": "simulation.stepping.simulation",
    "lqr": "planning.optimal.lqr",
    "make_env": "learning.registration",
    "make_vector_env": "learning.registration",
    "model": "models.model",
    "register_envs": "learning.registration",
    "simulate": "simulation.offline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"robot_dynamics has no '{name}'. It has: {', '.join(__all__)}.")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
