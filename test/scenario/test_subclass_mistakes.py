"""The usual mistakes in a user's subclass are refused with their fix, and none of our own files."""

import pytest

import robot_dynamics as rd

WORKING = {
    rd.Controller: {"command": lambda self, t, x: [0.0]},
    rd.Estimator: {"estimate": lambda self, t, measurements, u: [0.0, 0.0]},
    rd.Reference: {"at": lambda self, t: [0.0]},
    rd.Sensor: {"outputs": ("angle",), "measure": lambda self, states: states["joint_position"]},
}


def simulate(base, members, **keys):
    block = {"type": type("Mine", (base,), WORKING[base] | members), **keys}
    key = "sensors.mine" if base is rd.Sensor else base.__name__.lower()
    return rd.simulate({"model": "pendulum", "controller": "none", "duration": 0.05}, {key: block})


@pytest.mark.parametrize(
    ("base", "members", "fix"),
    [
        *((base, {"__init__": lambda self, gain=1: None}, "Remove it") for base in WORKING),
        (rd.Controller, {"command": lambda self, x: 0}, "Write 'def command(self, t, x):'"),
        (rd.Estimator, {"reset": lambda self, x0: 0}, "Write 'def reset(self):'"),
        (rd.Estimator, {"estimate": lambda self, z: 0}, "estimate(self, t, measurements, u)"),
        (rd.Reference, {"at": lambda t: 0}, "Mine.at takes (t). Write 'def at(self, t):'"),
        (rd.Sensor, {"measure": lambda self, states: states[:, 0]}, "states[NAME][:, 0]"),
        (rd.Sensor, {"outputs": ("time [s]",)}, "Rename that output"),
        (rd.Sensor, {"outputs": ("new",)}, "Rename that output"),
    ],
)
def test_a_wrong_member_is_refused(base, members, fix):
    with pytest.raises(rd.InputError) as caught:
        simulate(base, members)
    assert fix in str(caught.value) and ".py" not in str(caught.value)


@pytest.mark.parametrize("base", WORKING)
def test_a_key_must_be_declared(base):
    with pytest.raises(rd.InputError, match=rf"gain: unknown key.*rd\.{base.__name__}\.Settings"):
        simulate(base, {"gain": 1.0}, gain=2)


def test_other_signatures_that_fit_are_taken():
    def constructor(self, *arguments, gain=2):
        rd.Controller.__init__(self, *arguments)

    members = {"__init__": constructor, "command": lambda self, now, state, extra=0: [extra]}
    assert simulate(rd.Controller, members).passed
    assert simulate(rd.Reference, {"at": staticmethod(lambda t: [0.0])}).passed


@pytest.mark.parametrize("name", ["model", "reference", "period", "inputs", "outputs"])
def test_a_controller_that_overwrites_our_attribute_is_told(name):
    def reset(self):
        rd.Controller.reset(self)
        setattr(self, name, 2.0)

    assert f"Mine sets self.{name}," in simulate(rd.Controller, {"reset": reset}).failure


def test_a_controller_may_name_its_gain_p():
    class Pid(rd.Controller):
        def reset(self):
            super().reset()
            self.p, self.i, self.d = 2.0, 0.0, 1.0

        def command(self, t, x):
            return self.wanted(t).u

    model, start = {"type": "quadrotor", "mass": 0.7}, {"initial.position": [0, 0, 1]}
    log = rd.simulate({"model": model, "controller": Pid, "duration": 0.1}, start)
    assert log.passed and log.command["thrust"][-1] == pytest.approx(0.7 * 9.81)
