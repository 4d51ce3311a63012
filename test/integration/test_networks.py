"""The plant on one host, and the filter and controller on another."""

import contextlib
import os
import re
import time

import numpy as np
import pytest
from helpers import need_namespace
from hosts import Wire
from probe import PATIENCE


@pytest.fixture
def wire():
    need_namespace("--net")
    if not os.access("/dev/net/tun", os.W_OK):
        pytest.skip("there is no /dev/net/tun to join two network namespaces with")
    with contextlib.closing(Wire(loss=0.05, delay=0.01)) as wire:
        yield wire


def split(run, wire, away, scenario, *overrides):
    here = ",".join({"plant", "ekf", "quadrotor_controller", "monitor"} - set(away.split(",")))
    return [
        run(scenario, *overrides, lockstep=False, flags=("--nodes", nodes), **wire.host(index))
        for index, nodes in enumerate((here, away))
    ]


def watch(program, condition):
    """No probe reaches into a namespace, so go by what the runner prints."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline and program.process.poll() is None, program.output
        time.sleep(0.02)


def now(program):
    return float(["0", *re.findall(r"  t = ([\d.]+) s", program.output)][-1])


@pytest.mark.slow
def test_a_partition_trips_the_watchdog_and_commands_return_after_it(run, wire):
    drops = "duration=null", "allow=[crash, lost_reference]"  # Without commands it does both.
    plant, _ = split(run, wire, "ekf,quadrotor_controller", "quadrotor_hover", *drops)
    watch(plant, lambda: now(plant) > 1)
    wire.loss, cut = 1.0, now(plant)
    watch(plant, lambda: now(plant) > cut + 2.5 and "commands stopped" in plant.output)
    wire.loss, healed = 0.05, now(plant)
    watch(plant, lambda: now(plant) > healed + 3)
    plant.process.terminate()
    plant.process.wait(PATIENCE)
    log = plant.log()
    height, thrust = log.truth["position"][:, 2], log.command["thrust"].ravel()
    assert log.counts["plant"]["command timeouts"] >= 1 and not log.failure
    assert height[log.time < cut].max() > 0.1 and height[log.time > cut].min() == 0
    assert np.ptp(thrust[log.time > healed]) > 0


@pytest.mark.slow  # Time waits for no other host, so this needs a machine that keeps up.
@pytest.mark.parametrize("away", ["quadrotor_controller", "ekf,quadrotor_controller"])
@pytest.mark.parametrize("preset", ["hummingbird", "crazyflie"])
def test_the_quadrotor_tracks_through_loss_and_delay(run, wire, away, preset):
    bound = "expect={position_rmse: {max: 0.1}, position_error_max: {max: 0.1}}"
    plant, _ = split(run, wire, away, "quadrotor_figure8", f"model.preset={preset}", bound)
    log = plant.wait().log()
    print(log.metrics)
    assert log.metrics["latency_median"] > 0.02
    assert wire.lost / (wire.lost + wire.carried) == pytest.approx(0.05, abs=0.01)
