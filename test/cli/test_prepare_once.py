from robot_dynamics.cli.compiling import compile_parts
from robot_dynamics.core.compiler.workers import Workers
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load

CONTROLLER = """
import robot_dynamics as rd

class Opener(rd.Controller):
    opened = 0

    def prepare(self):
        super().prepare()
        self.opened += 1

    def command(self, t, x):
        return [0.0]
"""


def test_no_worker_runs_the_prepare_of_a_users_controller(tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(CONTROLLER)
    (scenario := tmp_path / "own.yaml").write_text(
        "version: 1\nduration: 1\nmodel: {type: cart_pole}\nestimator: truth\n"
        "controller: {type: 'own.py:Opener'}\n"
    )
    monkeypatch.setattr(Workers, "offer", lambda _, jobs: [job() for job in jobs])
    monkeypatch.setattr(Workers, "finish", lambda _: None)  # It would load what other tests expect.
    compile_parts(stack := build(load(scenario)))
    assert stack.estimator_and_controllers[-1].opened == 1
