"""A user's sensor, actuator, estimator, reference and controller, on real rclpy and DDS."""

import pytest
from helpers import ROOT
from test_runner import assert_repeats_offline

EXAMPLES = ROOT / "examples"
PREVIEWING = """
import robot_dynamics as rd


class Previewing(rd.Controller):
    def command(self, t, x):
        now, later = self.wanted([t, t + 0.2]).x
        return self.wanted(t).u + 3 * (now[:2] - x[:2]) + 3 * (later[2:] - x[2:])
"""


def repeats(run, scenario, *overrides):
    overrides = (*overrides, "duration=2", "score_after=0", "expect={}")
    assert_repeats_offline(run(str(scenario), *overrides).wait().log(), str(scenario), *overrides)


def test_all_four_examples_together(run):
    repeats(
        run,
        EXAMPLES / "actuator/fan.yaml",
        f"sensors.laser.type={EXAMPLES}/sensor/rangefinder.py:Rangefinder",
        f"estimator.type={EXAMPLES}/estimator/complementary.py:Complementary",
        f"reference.type={EXAMPLES}/reference/helix.py:Helix",
    )


@pytest.mark.slow
@pytest.mark.parametrize("part", ["sensor", "actuator", "estimator", "reference"])
def test_each_example(run, part):
    repeats(run, *(EXAMPLES / part).glob("*.yaml"))


@pytest.mark.slow
def test_a_controller_reads_its_preview(run, tmp_path):
    (tmp_path / "previewing.py").write_text(PREVIEWING)
    (tmp_path / "point.yaml").write_text(
        "{model: double_integrator, reference: circle, controller: 'previewing.py:Previewing'}"
    )
    repeats(run, tmp_path / "point.yaml")
