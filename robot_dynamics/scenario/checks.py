"""Check a built scenario for keys that are valid, but can never take effect in its run."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from robot_dynamics.core.errors import InputError, Key, choices, dotted, within
from robot_dynamics.models.model import Model
from robot_dynamics.multibody.tool import mobility
from robot_dynamics.plant.sensing import declared_sensors
from robot_dynamics.plant.settings import Event
from robot_dynamics.scenario.stack import Robot, Stack
from robot_dynamics.scenario.timing import scheduled

_SIMULATED_ONLY = ("parameters", "wind", "process_noise", "initial_std")  # Keys of `plant`.
_DURATION, _PLANT_TYPE, _MODEL = ("duration",), ("plant", "type"), ("model",)


@dataclass(frozen=True)
class Ineffective:
    """A key that has no effect. `cause` is the other key that makes it so, if there is one."""

    key: Key
    reason: str
    fix: str
    cause: Key = ()
    harmless: bool = False  # Whether it may be meant so, and gets only a warning.


def check_stack(stack: Stack) -> None:
    """Check that each key takes effect, and each reference. This is too slow for every node."""
    with stack.source.locating():
        stack.left_out = _review(stack)
        with within("reference"):
            for robot in stack.robots.values():
                robot.reference.check(stack.duration)


def _review(stack: Stack) -> list[str]:
    """Refuse a key that cannot take effect, or return a warning for each that is excused.

    A key of the file is excused if an override is the cause, as when a run is shortened with
    `--set duration=2`. So is any in a run's saved scenario, which has its overrides merged in.
    """
    source = stack.source
    groups: dict[Key, dict[Key, str]] = {}  # The items of one list share a warning.
    for found in _findings(stack):
        excused = source.is_copy or source.is_overridden(found.cause)
        if not found.harmless and (source.is_overridden(found.key) or not excused):
            raise InputError(f"{found.reason}. {found.fix}", *found.key)
        group = found.key[:-1] if isinstance(found.key[-1], int) else found.key
        groups.setdefault(group, {})[found.key] = found.reason
    warnings = []
    for (key, reason), *others in (reasons.items() for reasons in groups.values()):
        more = f"; the same goes for {len(others)} more of that list" * bool(others)
        warnings.append(f"{dotted(key)} is left out: {reason}{more}")
    return warnings


def _findings(stack: Stack) -> Iterator[Ineffective]:
    scenario, duration = stack.scenario, stack.duration
    # A shortened run is still of use unscored, and the recorder reports that it is.
    shortened = stack.source.is_copy or stack.source.is_overridden(_DURATION)
    if duration and scenario.score_after > duration and not shortened:
        reason = f"the run ends at {duration:g} s, so nothing would be scored"
        yield Ineffective(("score_after",), reason, "Lower this, or raise duration.")
    yield from _needless_nulls(stack)
    for name, robot in stack.robots.items():
        for found in _of_robot(robot, duration, stack.external):
            is_own = found.key[0] in scenario.robots.get(name, ())
            yield replace(found, key=("robots", name, *found.key)) if is_own else found


def _needless_nulls(stack: Stack) -> Iterator[Ineffective]:
    """A null turns a sensor or an object off, so under a wrong name it leaves that one on."""
    source, scenario, usual = stack.source, stack.scenario, (*stack.model.sensors,)
    declared = {name for robot in stack.robots.values() for name in declared_sensors(robot.model)}
    usual += tuple(sorted(declared))
    if source.is_copy:  # An override may have put the null in place of a block.
        return
    for name, block in (scenario.sensors.model_extra or {}).items():
        key = "sensors", name
        if (
            block is not None
            or name in declared
            or (source.is_overridden(key) and key in source.lines)
        ):
            continue
        reason = "null turns a sensor off, and none of this name is on"
        if near := difflib.get_close_matches(name.lower(), usual, n=1):
            yield Ineffective(key, reason, f"Did you mean '{near[0]}'?")
        elif not source.is_overridden(key):
            yield Ineffective(key, f"{reason}; {{}} turns one on", "", harmless=True)
    for name, found in scenario.plant.objects.items():
        place = "plant", "objects", name
        replaced = source.is_overridden(place) and place in source.lines
        if found is None and name not in scenario.world.objects and not replaced:
            reason = "null removes an object of world.objects, which has none of this name"
            yield Ineffective(place, reason, choices(name, scenario.world.objects), ("world",))


def _of_robot(robot: Robot, duration: float | None, external: bool) -> Iterator[Ineffective]:
    scenario = robot.scenario
    if external:
        keys: list[Key] = [("events",)] if scenario.events else []
        keys += [("plant", key) for key in _SIMULATED_ONLY if scenario.plant.differs_in(key)]
        for key in keys:
            reason = "this acts on the simulated plant, and the plant is external"
            yield Ineffective(key, reason, "Remove it.", _PLANT_TYPE)
    for key, at in scheduled(robot):
        # What is due at a step happens just before it, and the last step starts before the end.
        if duration and round(at * scenario.plant.rate) >= round(duration * scenario.plant.rate):
            reason = f"it is due at {at:g} s, and the run ends at {duration:g} s"
            yield Ineffective(key, reason, "Make it earlier, or raise duration.", _DURATION)
    for index, event in enumerate(scenario.events):
        for found in _of_event(event, robot.model):
            yield replace(found, key=("events", index, *found.key))


def _of_event(event: Event, model: Model) -> Iterator[Ineffective]:
    if not (event.push or event.twist):
        reason = "this is for a push or a twist, and the event has neither"
        if event.differs_in("duration"):
            yield Ineffective(("duration",), reason, "To undo a change, add a second event.")
        if event.link:
            yield Ineffective(("link",), reason, "Remove it.")
    if "process_noise" in event.parameters:
        reason = "the process noise cannot change during a run"
        yield Ineffective(("parameters", "process_noise"), reason, "Use plant.process_noise.")
    arm = None if model.free_body else model.multibody
    if arm and (link := event.link or arm.pushed_link) in arm.tree.links:  # It is no loose object.
        fix = "Name another link, or use 'shift'."
        moves, turns = mobility(arm.tree.description, link)
        if event.push and not moves:
            reason = f"it acts at the origin of the link '{link}', which no joint can move"
            yield Ineffective(("push",), reason, fix, _MODEL)
        if event.twist and not turns:
            reason = f"it acts on the link '{link}', which no joint can turn"
            yield Ineffective(("twist",), reason, fix, _MODEL)
