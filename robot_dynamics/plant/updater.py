"""One tick of the plant: step the physics, feed the supervisor, and sample the outputs."""

from __future__ import annotations

from collections.abc import Sequence

from robot_dynamics.core.errors import RunError
from robot_dynamics.core.parts.buffers import Updater
from robot_dynamics.core.records.record import method
from robot_dynamics.core.rows import copy
from robot_dynamics.core.signals import SECOND
from robot_dynamics.models.model import Model
from robot_dynamics.plant.physics import Physics
from robot_dynamics.plant.streams import Stream
from robot_dynamics.plant.supervisor import Supervisor
from robot_dynamics.plant.truth import Truth
from robot_dynamics.references.setpoint import Setpoint


class PlantUpdater(Updater):
    """Runs physics and a supervisor that have just been reset, and starts the streams afresh."""

    physics: Physics
    supervisor: Supervisor
    _setpoint: Setpoint
    _truth: Truth
    _streams: tuple[Stream, ...]
    _can_fail: bool  # Whether the model has a `failure` of its own.

    def __init__(
        self,
        physics: Physics,
        supervisor: Supervisor,
        setpoint: Setpoint,
        streams: Sequence[Stream],
    ) -> None:
        setpoint.fit(physics.model.nx)
        self.physics, self.supervisor, self._setpoint = physics, supervisor, setpoint
        self._truth, self._streams = Truth(physics, setpoint), tuple(streams)
        self._can_fail = type(physics.model).failure is not Model.failure
        physics.observe(self._truth.follow)
        for stream in streams:
            stream.reset(self._truth)
            physics.observe(stream.sampler.follow)
        self.outputs = tuple(stream.output for stream in streams)

    @method
    def update(self, now: int) -> None:
        self.run_to(now // self.physics.period)
        for stream in self._streams:
            stream.update(now)

    @method
    def run_to(self, tick: int) -> None:
        """Step the physics up to a tick, and give the supervisor its samples on the way."""
        physics, supervisor, truth = self.physics, self.supervisor, self._truth
        while True:
            physics.run_to(min(tick, supervisor.due))
            copy(physics.states[physics.tick % len(physics.states)], truth.state)
            if supervisor.due > tick:
                break
            if self._can_fail:
                self._check()
            setpoint = self._setpoint
            copy(truth.x, setpoint.x)
            setpoint.update(physics.tick * physics.period)
            supervisor.sample(setpoint.row)

    def _check(self) -> None:
        physics = self.physics
        if failure := physics.model.failure(physics.x, physics.p):
            raise RunError(f"{failure} at t = {physics.tick * physics.period / SECOND:.3f} s")
