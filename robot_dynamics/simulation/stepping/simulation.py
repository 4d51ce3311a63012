"""The Simulation class: a scenario's closed loop, stepped from Python."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NoReturn

from numpy.typing import ArrayLike

from robot_dynamics.core.compiler.workers import on_all_cores
from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.named import Named
from robot_dynamics.core.parts.part import PARAMETER_ESTIMATE, ExternalNode, Health
from robot_dynamics.core.settings import show
from robot_dynamics.core.signals import SECOND
from robot_dynamics.models.model import Model
from robot_dynamics.recording import judging
from robot_dynamics.recording.live_inputs import live_inputs
from robot_dynamics.results.data import INTERRUPTED
from robot_dynamics.results.log import Log
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.schema import MAX_DURATION
from robot_dynamics.scenario.source import ScenarioLike, load
from robot_dynamics.simulation.offline import OfflineDriver
from robot_dynamics.simulation.stepping.checkpoint import Checkpoint, undone
from robot_dynamics.simulation.stepping.commands import HeldCommand
from robot_dynamics.simulation.stepping.messages import message, require_accepted
from robot_dynamics.simulation.stepping.readings import LatestSignals, RobotReadings, of_all

_ONLY_HERE = "To continue a run elsewhere, build the same Simulation there and repeat the calls."


class SavedState(Checkpoint):
    """What `Simulation.save` returns. Only that simulation can restore it.

    `time` is the simulated time [s] at which it was saved.
    """

    def __init__(self, simulation: Simulation) -> None:
        super().__init__(simulation)
        self.simulation, self.time = simulation, simulation.time

    def __repr__(self) -> str:
        return f"<SavedState at t = {self.time:g} s>"

    def __copy__(self) -> SavedState:
        return self  # It never changes.

    def __deepcopy__(self, memo: object) -> SavedState:
        return self

    def __reduce__(self) -> NoReturn:
        raise InputError(f"a saved state cannot be pickled. {_ONLY_HERE}")


class Simulation:
    """A scenario's closed loop, which you advance, read and steer from Python. It needs no ROS.

    `scenario` is the name of a shipped scenario, the path of a file, or a dict. `overrides` gives
    values by dotted key, as `--set` does. Bad input raises `InputError`.

        sim = rd.Simulation("quadrotor_hover", {"seed": 1})
        sim.send("goal_pose", position=[1, 0, 1])
        sim.advance(3.0)
        print(sim.truth["position"], sim.estimate["position"])

    A new simulation is at time zero, and has taken the samples that are due then. `truth`,
    `estimate`, `reference` and `measurements` return copies, under the names that a log has. With
    several `robots`, each array of the first three has a first axis for the robots.
    """

    _remainder: float  # [ns] that `advance` has been asked for, and has rounded off
    _checked: list[int]  # The ticks of the supervisors' samples when `failure` was last read.

    def __init__(self, scenario: ScenarioLike, overrides: Mapping[str, Any] | None = None) -> None:
        with on_all_cores():
            self._stack = stack = build(load(scenario, overrides))
            self._driver = OfflineDriver(stack, watched=True, commanded=True)
            self._driver.attach(latest := LatestSignals(stack))
            self._readings = [RobotReadings(robot, latest) for robot in stack.robots.values()]
            self._inputs = live_inputs(stack)
            for name in [name for name in self._inputs if name.endswith(PARAMETER_ESTIMATE)]:
                del self._inputs[name]  # Controllers listen there in case an estimator sends.
            self._start()

    @property
    def time(self) -> float:
        """The simulated time [s]."""
        return self._driver.now / SECOND

    @property
    def duration(self) -> float | None:
        """The time [s] at which the run ends, or None under `duration: null`."""
        return self._stack.duration

    @property
    def finished(self) -> bool:
        """Whether the run cannot go on, because it has reached its `duration` or has broken down.

        A crash or a fall sets `failure`, but does not finish the run.
        """
        return self._driver.now == self._stack.end or bool(self._driver.failure)

    @property
    def failure(self) -> str:
        """The cause and the time of a crash, a fall, a breakdown or the like. Empty if none."""
        checked = [robot.plant.supervisor.due for robot in self._stack.robots.values()]
        if checked != self._checked:
            self._checked, plant = checked, self._stack.plant
            plant.catch_up()
            with undone(plant):  # Checking steps early would regroup the later checks.
                plant.flush()
                self._plant_failure = plant.health.failure
        others = (part.health for part in self._driver.parts[1:] if hasattr(part, "health"))
        healths = Health(failure=self._plant_failure), *others
        return judging.failure_of(self._driver.failure, healths, "")

    @property
    def model(self) -> Model:
        """The nominal model, as a controller gets it. With several robots, the first robot's."""
        return self._stack.model

    @property
    def robots(self) -> list[str]:
        """The names of the scenario's `robots`. The list is empty for a single robot."""
        return [name for name in self._stack.robots if name]

    @property
    def inputs(self) -> list[str]:
        """The names of the live inputs that `send` takes in this scenario."""
        return sorted(self._inputs)

    @property
    def truth(self) -> dict[str, Any]:
        """The true state at `time`, by block, such as `truth["position"]`, shape (3,) [m].

        It also has the loose objects, and a URDF robot's `joint_effort` and `contact_force`.
        """
        return self._read(RobotReadings.truth)

    @property
    def estimate(self) -> dict[str, Any]:
        """The estimator's latest estimate, by block, with its covariance.

        `estimate["time"]` is its stamp [s]. Until `estimate["known"]` is true, the values are NaN.
        """
        return self._read(RobotReadings.estimate)

    @property
    def reference(self) -> dict[str, Any]:
        """The state that the task asks for, by block, and its stamp `reference["time"]` [s]."""
        return self._read(RobotReadings.reference)

    @property
    def measurements(self) -> dict[str, dict[str, Any]]:
        """Each sensor's latest sample, by field, such as `measurements["imu"]["angular_velocity"]`.

        The field `time` is the sample's stamp [s]. Before a sensor's first sample, all are NaN.
        """
        return Named(item for robot in self._readings for item in robot.measurements().items())

    def advance(self, seconds: float) -> None:
        """Run the loop for this much simulated time [s], but not past the scenario's `duration`.

        Many short advances give exactly the same run as one long advance. If a part breaks down,
        the run stops there, and `failure` says why. A finished run only warns.
        """
        if isinstance(seconds, bool) or not (isinstance(seconds, Real) and 0 <= seconds < math.inf):
            raise InputError(f"got {show(seconds)}; give a time of 0 or more seconds.", "advance")
        end, driver = self._stack.end, self._driver
        if end is None and seconds > MAX_DURATION:
            raise InputError(f"got {show(seconds)}; give at most {MAX_DURATION:g} s.", "advance")
        if self.finished:
            if seconds:
                self._warn_finished("advance")
            return
        # The remainder is carried over, so that three thirds of a second end at one second.
        exact = min(float(seconds), MAX_DURATION) * SECOND + self._remainder
        whole = max(round(exact), 0)
        self._remainder, until = exact - whole, driver.now + whole
        try:
            with contextlib.nullcontext() if driver.now else on_all_cores():
                self._run(until if end is None else min(until, end))
        except BaseException:  # Such as Ctrl-C, which leaves an update half done.
            driver.failure = f"{INTERRUPTED} at t = {self.time:.3f} s"
            raise
        self._warn_if_broken()

    def send(self, name: str, /, **fields: Any) -> None:
        """Send a live input now. `inputs` lists those that this scenario takes.

        | name | fields |
        |---|---|
        | `goal_pose` | `position` [m], and `yaw` [rad] or `orientation` |
        | `cmd_vel` | `linear` [m/s], `angular` [rad/s] |
        | `trajectory` | `positions` [m], `times` [s], `yaws`, `velocities`, `accelerations` |
        | `joint_trajectory` | `positions`, `times`, `joint_names`, `velocities`, `accelerations` |
        | `gait` | `text` |
        | `push` | `force` [N], `torque` [N·m]; they act for 0.1 s |
        | `shift` | an amount to add, by block of the state |

        With several robots, the name starts with a robot's, as in `"a/goal_pose"`. An input that
        the robot would drop raises `InputError`, and changes nothing.
        """
        if not (isinstance(name, str) and name in self._inputs):
            problem = f"this scenario has no live input {show(name)}. {choices(name, self.inputs)}"
            raise InputError(problem, "send")
        owner, _, inner = name.partition("/") if self.robots else ("", "", name)
        robot, channel = self._stack.robots[owner], self._inputs[name]
        with within(name):
            signal = message(channel, robot, fields)
            if not channel.repeated:
                require_accepted(robot, inner, signal, self._driver.now)
        if self.finished:
            self._warn_finished("send")
        else:
            self._driver.send(name, signal)
            self._warn_if_broken()

    def command(self, u: ArrayLike | Mapping[str, ArrayLike], robot: str | None = None) -> None:
        """Set the robot's input from now until the next command. It needs `controller: external`.

        `u` is what `Controller.command` returns: the model's input, shape (nu,), in the order of
        `model.inputs.names`. A URDF robot's motors also take a dict with any of "position",
        "velocity" and "effort". With several robots, `robot` names the one to command.
        """
        if not self._commands:
            fix = 'Pass the override {"controller": "external"}.'
            raise InputError(f"the scenario's own controller commands the robot. {fix}", "command")
        if (name := "" if robot is None else robot) not in list(self._commands):
            problem = f"got {show(robot)}; name a robot whose controller is external."
            raise InputError(f"{problem} {choices(name, filter(None, self._commands))}", "robot")
        with within("command"):
            held = self._commands[name]
            held.set(held.checked(u), self._driver.now)

    def save(self) -> SavedState:
        """Return the whole state of the run, which `restore` takes any number of times.

        It includes the noise, the filters, the controllers, the live inputs and the log. Only this
        simulation can restore it, and it cannot be pickled.
        """
        saved = SavedState(self)
        for iterator in saved.iterators:
            name = saved.name_of(iterator)
            raise InputError(
                f"a part holds a {type(iterator).__name__}{f' in {name!r}' * bool(name)}, whose"
                " position cannot be saved. Keep a list and an index instead.",
                "save",
            )
        return saved

    def restore(self, saved: SavedState) -> None:
        """Go back, or forward, to a state from `save`. The run goes on exactly as from there."""
        if not isinstance(saved, SavedState):
            raise InputError(f"got {show(saved)}; give what save() has returned.", "restore")
        if saved.simulation is not self:
            raise InputError(f"this state was saved by another Simulation. {_ONLY_HERE}", "restore")
        saved.restore()

    def reset(self) -> None:
        """Go back to time zero, with the same seed and an empty log. Saved states stay valid."""
        self._driver.reset()
        self._start()

    def log(self) -> Log:
        """Return the log from time zero to now, as `simulate` does. The run can go on afterwards.

        Before the run's end, the metrics and the verdict are those of the run so far.
        """
        with on_all_cores(), undone(self._stack):
            log = self._driver.log(so_far=True)
        if self.duration and not self.finished:
            reached = f"t = {self.time:g} s of {self.duration:g} s"
            log.warnings.append(f"the run has not ended, so it is judged up to {reached}")
        return log

    def __repr__(self) -> str:
        name, failure = self._stack.source.name, self.failure
        return f"<Simulation of {name} at t = {self.time:g} s{f': {failure}' * bool(failure)}>"

    def __reduce__(self) -> NoReturn:
        raise InputError(f"a Simulation cannot be copied or pickled; use save(). {_ONLY_HERE}")

    def _start(self) -> None:
        self._remainder, self._plant_failure, self._checked = 0.0, "", []
        self._commands = {
            name: HeldCommand(robot, part)
            for name, robot in self._stack.robots.items()
            for part in robot.estimator_and_controllers
            if isinstance(part, ExternalNode)
        }
        self._driver.advance(0.0)

    def _run(self, until: int) -> None:
        """A command goes out just before time moves on, so the last one for a time holds."""
        driver, commands = self._driver, self._commands.values()
        while driver.now < until and not driver.failure:
            stop = until
            for held in commands:
                if held.due <= driver.now:
                    for channel, signal in held.signals(driver.now):
                        driver.send(channel, signal)
                stop = min(stop, held.due)
            driver.run_to(stop)
        driver.step_physics()

    def _read(self, read: Callable[[RobotReadings], Named]) -> Named:
        is_alone = "" in self._stack.robots
        return read(self._readings[0]) if is_alone else of_all(self._readings, read)

    def _warn_if_broken(self) -> None:
        if failure := self._driver.failure:
            warnings.warn(f"the run has stopped: {failure}", RuntimeWarning, stacklevel=3)

    def _warn_finished(self, call: str) -> None:
        ended = f"its duration is {self.duration} s. Raise that, or set it to None"
        problem = (
            f"{call}() does nothing, since the run has finished: {self._driver.failure or ended}"
        )
        warnings.warn(problem, RuntimeWarning, stacklevel=3)
