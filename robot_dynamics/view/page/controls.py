"""The page's controls over a live run. Each appears only if the scenario takes its input."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from robot_dynamics.core.geometry.rotations import about_z
from robot_dynamics.core.parts.namespaces import inside
from robot_dynamics.core.parts.part import TRUE_STATE, Channel
from robot_dynamics.core.signals import SECOND, Array, JointState, Pose, Signal, Text
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.simulation.shifts import Shifter
from robot_dynamics.view.page import pushes
from robot_dynamics.view.page.page import Page
from robot_dynamics.view.scene.scene import Scene

_LIVE = ("cmd_vel", "goal_pose", "gait", "push")
_TWIST_PERIOD = SECOND // 20  # between two cmd_vel


class Driver(Protocol):
    """What runs the scenario."""

    paused: bool

    def send(self, channel: str, signal: Signal) -> None: ...
    def pause(self, paused: bool) -> None: ...
    def step(self) -> None: ...
    def reset(self) -> None: ...


def live_channels(stack: Stack) -> tuple[Channel, ...]:
    """Return the channels on which the controls may send."""
    taken = (c for c in stack.plant.inputs if c.name.rpartition("/")[2] in _LIVE)
    return *taken, *Shifter(stack).inputs


def initial_scene(stack: Stack) -> Scene:
    """Return a scene that shows the robots where they will start."""
    scene = Scene(stack, keep=False)
    scene.prepare()
    scene.reset()
    for name, robot in stack.robots.items():
        robot.plant.physics.reset()
        state = JointState(0, robot.model.space.names, robot.plant.physics.x.copy())
        scene.receive(inside(name, TRUE_STATE), state, 0)
    return scene


class Controls:
    """The buttons and sliders of a live run. Call `update` once a frame."""

    def __init__(self, page: Page, stack: Stack, driver: Driver) -> None:
        self._page, self._gui, self._driver, self._model = page, page.gui, driver, stack.model
        self._channels = {channel.name: channel for channel in live_channels(stack)}
        self._sliders: dict[int, Any] = {}  # By the place of their value in a twist.
        self._driving, self._driven = False, 0
        self._gait: Any = None
        self._name = next(iter(stack.robots))

        self._pause = self._button("Pause", lambda: driver.pause(not driver.paused))
        self._row("Time", {"Step": driver.step, "Reset": self._reset})
        if len(stack.robots) > 1:
            self._robot = self._gui.add_dropdown("Robot", list(stack.robots))
            self._robot.on_update(page.queued(self._choose_robot))
        takes = {
            channel.name: robot.reference
            for robot in stack.robots.values()
            for channel in robot.reference.inputs
        }
        self._add_push()
        if "cmd_vel" in takes:
            with self._gui.add_folder("Velocity"):
                self._add_velocity(walks="gait" in takes)
                if "gait" in takes:
                    self._add_gait(takes["gait"])
        if "goal_pose" in takes:
            with self._gui.add_folder("Goal", expand_by_default="cmd_vel" not in takes):
                self._add_goal()

    def update(self) -> None:
        """Update the buttons' labels, and repeat the velocity, which would otherwise time out."""
        if (label := "Resume" if self._driver.paused else "Pause") != self._pause.label:
            self._pause.label = label  # viser's setters are slow, even for an unchanged value.
        if self._driving and abs(self._page.scene.now - self._driven) >= _TWIST_PERIOD:
            self._drive()

    def _button(self, label: str, job: Callable[[], object], **looks: Any) -> Any:
        button = self._gui.add_button(label, **looks)
        button.on_click(self._page.queued(job))
        return button

    def _row(self, label: str, jobs: dict[str, Callable[[], object]]) -> None:
        group = self._gui.add_button_group(label, list(jobs))
        waiting = {name: self._page.queued(job) for name, job in jobs.items()}

        async def clicked(event: Any) -> None:
            await waiting[group.value](event)

        group.on_click(clicked)

    def _send(self, channel: str, signal: Signal) -> None:
        if (name := inside(self._name, channel)) in self._channels:
            signal.stamp = self._page.scene.now
            self._driver.send(name, signal)

    def _state(self) -> Array:
        truth = self._page.scene.loggers[self._name].latest.get(TRUE_STATE)
        return truth.position if truth else self._model.state()

    def _choose_robot(self) -> None:
        self._center_sliders()
        self._name = self._robot.value

    def _reset(self) -> None:
        self._center_sliders()
        if self._gait:
            self._gait.value = self._gait.options[0]
        self._driver.reset()

    def _add_push(self) -> None:
        family = self._page.scene.robot.family

        def push() -> None:
            self._send(*pushes.push(family, self._state(), way.value, strength.value))

        self._button("Push", push, color="orange")
        way = self._gui.add_dropdown("Direction", pushes.directions(self._model))
        strength = self._gui.add_slider("Strength", 0.0, 5.0, 0.1, 1.0, marks=())

    def _add_velocity(self, walks: bool) -> None:
        model, limits = self._model, self._model.envelope
        assert model.body
        top = min(limits.max_speed, (6.0 if limits.min_radius else 2.5) * math.sqrt(model.size))
        turn = min(limits.max_yaw_rate, 2.0, top / (limits.min_radius or 1e-9))
        for place, label, most, offered in (
            (0, "Forward [m/s]", top, not limits.fixed_speed),
            (1, "Left [m/s]", 0.5 * top if walks else top, "heading" not in model.space.blocks),
            (2, "Up [m/s]", 0.5 * top, model.body.dimensions == 3 and not walks),
            (5, "Turn [rad/s]", turn, model.body.turns),
        ):
            if offered:
                step = 10.0 ** math.floor(math.log10(most / 10))
                most = round(step * math.floor(most / step + 1e-9), 9)
                slider = self._gui.add_slider(label, -most, most, step, 0.0, marks=())
                slider.on_update(self._page.queued(self._drive))
                self._sliders[place] = slider
        self._button("Stop", self._stop, color="gray")

    def _drive(self) -> None:
        twist = np.zeros(6)
        twist[list(self._sliders)] = [slider.value for slider in self._sliders.values()]
        self._driving, self._driven = bool(twist.any()), self._page.scene.now
        if channel := self._channels.get(inside(self._name, "cmd_vel")):
            kind: Any = channel.signal
            self._send("cmd_vel", kind(0, twist))

    def _center_sliders(self) -> None:
        self._driving = False
        for slider in self._sliders.values():
            slider.value = 0.0

    def _stop(self) -> None:
        self._center_sliders()
        self._drive()

    def _add_gait(self, walking: Any) -> None:
        """The first entry sends nothing, since a scenario's commands may change the gait too."""

        gaits = walking.limits.gaits

        def choose() -> None:
            if (name := self._gait.value) in gaits:
                self._send("gait", Text(0, name))

        self._gait = self._gui.add_dropdown("Gait", ["(unchanged)", *gaits])
        self._gait.on_update(self._page.queued(choose))

    def _add_goal(self) -> None:
        body = self._model.body
        assert body
        flies = body.dimensions == 3
        start = body.pose(self._state())[: 2 + flies].round(2)
        if flies:
            start[2] = max(start[2], self._page.stage.floor + 1.0)
        add = self._gui.add_vector3 if flies else self._gui.add_vector2
        field = add("x, y, z [m]" if flies else "x, y [m]", start, step=0.01)

        def go() -> None:
            x, y, z = (*field.value, 0.0)[:3]
            here = body.pose(state := self._state())
            ahead = math.atan2(y - here[1], x - here[0])  # A vehicle arrives facing onward.
            yaw = pushes.heading_of(self._model, state) if flies else ahead
            self._center_sliders()
            self._send("goal_pose", Pose(0, np.array((x, y, z, *about_z(yaw)))))

        def picked(point: Array) -> None:
            field.value = (*point[:2].round(2).tolist(), *field.value[2:])
            pick.label = "Pick on the ground"
            go()

        def ask() -> None:
            pick.label = "Now click the ground…"
            self._page.pick(picked)

        self._button("Go there", go)
        pick = self._button("Pick on the ground", ask, color="gray")
