"""The plants of several robots, some of which share a world and are stepped in lockstep."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from robot_dynamics.core.errors import RunError
from robot_dynamics.core.parts.buffers import Updater
from robot_dynamics.core.parts.namespaces import Fleet
from robot_dynamics.core.records.record import method, methods_of
from robot_dynamics.plant.plant import Plant
from robot_dynamics.plant.shared import SharedContacts, SharedSweeps, SharedWorld
from robot_dynamics.plant.updater import PlantUpdater


class SharingFleet(Fleet):
    """A fleet in which each of some `groups` of robots shares a world. It gives the `notices`."""

    def __init__(
        self, plants: Mapping[str, Plant], groups: Sequence[Sequence[str]], notices: Sequence[str]
    ) -> None:
        super().__init__(plants)
        self._groups = [{name: plants[name] for name in group} for group in groups]
        self._notices, self._worlds = notices, list[SharedWorld]()

    def prepare(self) -> None:
        super().prepare()
        if self._groups:
            self.reset()
            for compiled in methods_of(self):
                compiled.compile()
            for world in self._worlds:
                world.prepare()

    def reset(self) -> None:
        super().reset()
        self.health.notices[:0] = self._notices
        self._worlds, locksteps = [], []
        for group in self._groups:
            members = {name: plant.physics for name, plant in group.items()}
            multibody = next(iter(members.values())).model.multibody
            self._worlds.append(world := (SharedContacts if multibody else SharedSweeps)(members))
            locksteps.append(_Lockstep(world, [plant.updater for plant in group.values()]))
        assert self.updater
        self.updater.before = tuple(locksteps)

    def explain(self, error: RunError) -> str:
        for world in (world for world in self._worlds if world.updating >= 0):
            return f"{world.names[world.updating]}: {error}"
        return super().explain(error)


class _Lockstep(Updater):
    """Brings a shared world up to the present, so that each robot's sensors see all the others."""

    _world: SharedWorld
    _plants: tuple[PlantUpdater, ...]

    def __init__(self, world: SharedWorld, plants: Sequence[PlantUpdater]) -> None:
        self._world, self._plants = world, tuple(plants)

    @method
    def update(self, now: int) -> None:
        world, tick, stop = self._world, now // self._plants[0].physics.period, -1
        while stop < tick:
            stop = tick
            for plant in self._plants:
                stop = min(stop, plant.supervisor.due)
            world.run_to(stop)
            for index in range(len(self._plants)):
                world.updating = index
                self._plants[index].run_to(stop)
            world.updating = -1
