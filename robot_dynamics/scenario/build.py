"""Check a scenario, and build its parts."""

from __future__ import annotations

import copy
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from robot_dynamics.core import registry
from robot_dynamics.core.errors import InputError, Key, within
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.namespaces import inside, namespaced
from robot_dynamics.core.settings import validate
from robot_dynamics.core.subclasses import settings_for
from robot_dynamics.models.model import Model, model
from robot_dynamics.models.no_model import NoModel
from robot_dynamics.plant.fleet import SharingFleet
from robot_dynamics.plant.objects import Objects
from robot_dynamics.plant.plant import Plant
from robot_dynamics.plant.settings import PlantSettings
from robot_dynamics.plant.streams import period_of
from robot_dynamics.references.reference import Reference
from robot_dynamics.robots.family import Family, family_of
from robot_dynamics.scenario.blocks import building, split_type
from robot_dynamics.scenario.estimator_and_controllers import add_estimator_and_controllers
from robot_dynamics.scenario.external import check_external, check_unmodelled, wire_external
from robot_dynamics.scenario.schema import Obstacle, Scenario, TruthSettings
from robot_dynamics.scenario.sharing import share_worlds
from robot_dynamics.scenario.size import check_size
from robot_dynamics.scenario.source import Source
from robot_dynamics.scenario.stack import Robot, Stack
from robot_dynamics.scenario.supervision import supervise
from robot_dynamics.scenario.timing import duration_of
from robot_dynamics.world.heights import heights_under
from robot_dynamics.world.settings import Scene
from robot_dynamics.world.terrain import static_geometry

_POSE_BLOCKS = {"position", "heading", "joint_position"}  # In `initial`, these place the robot.
_ABOVE_FLOOR = 1e-3  # [m] from which a start looks down for its floor


def build(source: Source) -> Stack:
    """Check a whole scenario and construct its parts. Nothing large is compiled yet."""
    with source.locating():
        scenario = validate(Scenario, source.data)
        check_size(scenario, scenario.duration)
        robots = _team(source, scenario) or {"": _robot(scenario, "", [""], source.recorded)}
        duration = duration_of(scenario, robots.values())
        if scenario.plant.type == "external":  # A run that ended by itself could drop the robot.
            duration = None
        check_size(scenario, duration, next(iter(robots.values())).plant.physics.space.size)
        groups, notices = share_worlds({name: r.plant.physics for name, r in robots.items()})
        supervise(robots, duration)

    keys: dict[str, Key] = {"plant": ("plant",)}
    keys |= {inside(name, part): key for name, r in robots.items() for part, key in r.keys.items()}
    if alone := robots.get(""):
        return Stack(
            source, scenario, robots, alone.plant, alone.estimator_and_controllers, keys, duration
        )
    # All estimators update before any controller, so that neighbours' estimates are equally fresh.
    parts = [
        namespaced(name, part) for name, r in robots.items() for part in r.estimator_and_controllers
    ]
    parts.sort(key=lambda part: keys[part.name] != ("estimator",))
    fleet = SharingFleet({name: robot.plant for name, robot in robots.items()}, groups, notices)
    return Stack(source, scenario, robots, fleet, parts, keys, duration)


def starting_state(
    nominal: Model, initial: Mapping[str, Any], plant: PlantSettings, objects: Objects
) -> Array:
    """Place the objects as `initial` says, and return the robot's state.

    Without a position, or with only its x and y, a floating robot is set down on the terrain.
    """
    own = objects.place(initial)
    stands, place = nominal.multibody and nominal.free_body and plant.ground, own.get("position")
    if lowered := stands and isinstance(place, list | tuple) and len(place) == 2:
        own["position"] = [*place, plant.ground_height]  # type: ignore[misc]
    x0 = nominal.start(own, plant.ground_height)
    if nominal.multibody and stands and (lowered or "position" not in own):
        tree, ties = nominal.multibody.tree, (e.description.loops for e in nominal.objects)
        if tree.is_anchored or any(tie.second in tree.links for some in ties for tie in some):
            return x0  # Lowering it would open those loops.
        scene = Scene(fixed=objects.supports)
        standing = nominal.multibody.world(1.0 / plant.rate, plant.ground, scene).set_down(x0)
        return x0 if nominal.multibody.placed and not lowered and x0[2] > standing[2] else standing
    if "ground" in nominal.surroundings and nominal.collision_shapes:
        fixed = [each for each in objects.fixed if not each.is_map]
        rounds = objects.supports[len(objects.fixed) :]
        if fixed or rounds or (plant.ground and not plant.ground.is_level):
            g = static_geometry(plant.ground, fixed).array
            floor = float(heights_under(g, x0[None, :3] + (0.0, 0.0, _ABOVE_FLOOR))[0])
            for each in rounds if "position" not in own else ():  # It may be inside one.
                low, high = each.triangles.min(axis=(0, 1)), each.triangles.max(axis=(0, 1))
                p = np.array((x0[0], x0[1], floor + _ABOVE_FLOOR))
                if (low <= p).all() and (p <= high).all():
                    p[2] = high[2] + _ABOVE_FLOOR
                    top = heights_under(static_geometry(None, [each]).array, p[None])[0]
                    floor = max(floor, float(top))
            if "position" not in own or floor <= x0[2] + _ABOVE_FLOOR:
                return nominal.start(own, floor)
    return x0


def _team(source: Source, scenario: Scenario) -> dict[str, Robot]:
    robots: dict[str, Robot] = {}
    team, differ = list(scenario.robots), any("model" in own for own in scenario.robots.values())
    for name, changes in scenario.robots.items():
        try:
            seed = scenario.seed << 32 | zlib.crc32(name.encode())
            data = source.changed({**changes, "seed": seed})
            robots[name] = _robot(validate(Scenario, data), name, team, source.recorded, differ)
            if name == team[0]:  # Before the others take their time.
                check_size(scenario, scenario.duration, robots[name].model.nx)
            if robots[name].model.space.names != robots[team[0]].model.space.names:
                problem = f"{name} and {team[0]} have different states. Give all robots the same."
                raise InputError(problem, "robots")
            if robots[name].scenario.plant.truth_rate != scenario.plant.truth_rate:
                raise InputError(
                    "all robots share one log. Set this for all.", "plant", "truth_rate"
                )
        except InputError as error:
            if error.key[:1] and error.key[0] in changes:
                error.key = ("robots", name, *error.key)
            raise
    return robots


def _robot(
    scenario: Scenario, name: str, team: Sequence[str], recorded: bool, differ: bool = False
) -> Robot:
    """Fixed bases can stand apart, and so touch, only if the team's models `differ`."""
    nominal = _model(scenario)
    family = family_of(nominal)
    world = scenario.world
    if nominal.multibody and nominal.multibody.ground and "ground" not in world.model_fields_set:
        world = world.model_copy(update={"ground": nominal.multibody.ground})
    scenario = scenario.model_copy(update={"world": world, "plant": scenario.plant.in_world(world)})
    objects = Objects(nominal, scenario.plant, scenario.world.objects)
    with building("initial"):
        x0 = starting_state(nominal, scenario.initial, scenario.plant, objects)
    obstacles = _obstacles(scenario.obstacles, nominal)
    with building("reference"):
        reference = _reference(scenario, family)
        reference.obstacles, reference.terrain = obstacles, scenario.world.ground
        reference.fixed = objects.told_fixed
        reference.join(name, team)
        reference.x0 = x0 = reference.begin(x0, not _POSE_BLOCKS.isdisjoint(scenario.initial))
        reference.reset()

    with building("estimator"):
        estimator, given = split_type(scenario.estimator, "ekf", "estimator")
        truth_period = 0
        if estimator == "truth":  # The plant does that job.
            rate = validate(TruthSettings, given).rate
            truth_period = period_of(rate, scenario.plant.rate, "rate")
    in_team = len(team) > 1 and scenario.plant.robots_collide and (nominal.free_body or differ)
    plant = Plant(
        scenario.plant, nominal, x0, objects, scenario.sensors, scenario.events,
        copy.copy(reference), scenario.seed, truth_period, in_team,
    )  # fmt: skip
    if scenario.plant.type == "simulated" and not recorded:
        plant.physics.require_clear_start()

    robot = Robot(name, scenario, nominal, family, reference, plant)
    add_estimator_and_controllers(robot, estimator, given)
    if scenario.plant.type == "external" and robot.estimator_and_controllers:
        wire_external(robot)
    with within("plant"):
        check_external(robot)
    return robot


def _model(scenario: Scenario) -> Model:
    with building("model"):
        name, parameters = split_type(scenario.model, None, "model")
        if name != "none":
            return model(name, **parameters)
        nominal = NoModel(**parameters)
    check_unmodelled(scenario)
    return nominal


def _reference(scenario: Scenario, family: Family) -> Reference:
    nominal, group = family.model, family.references
    name, given = split_type(scenario.reference, family.defaults().reference, "reference", group)
    kind = registry.lookup("reference", name, Reference, group)
    ground = scenario.plant.ground_height
    if kind.at is Reference.at:
        if kind.receive is Reference.receive:  # Each shipped reference has one.
            raise InputError(f"{kind.__name__} needs a method at(self, t).", "type")
        return kind(validate(kind.Settings, given), nominal, ground)
    keys = set(family.follower.shared_keys) - set(kind.Settings.model_fields)
    shared = {key: given.pop(key) for key in keys & set(given)}
    follower = family.follower(validate(family.follower.Settings, shared), nominal, ground)
    follower.user = kind(settings_for(kind, Reference, given), nominal, ground)
    return follower


def _obstacles(given: Sequence[Obstacle], nominal: Model) -> Array:
    axes = nominal.obstacle_axes
    for index, obstacle in enumerate(given):
        if not axes:
            raise InputError("this model has no position, so it meets none.", "obstacles")
        if len(obstacle.center) != len(axes):
            problem = f"got {list(obstacle.center)}; give [{', '.join(axes)}]."
            raise InputError(problem, "obstacles", index, "center")
    return np.array([(*obstacle.center, obstacle.radius) for obstacle in given])
