"""Many short windows of a recording at once, and a model's rollout through them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.analysis.dataset.dataset import Dataset
from robot_dynamics.analysis.dataset.quantities import Quantity, Trajectory
from robot_dynamics.analysis.dataset.smoothing import smoothed
from robot_dynamics.core.geometry.rotations import headings, quat, rotate
from robot_dynamics.core.geometry.vectors import clamp, vec
from robot_dynamics.core.jit import Array, Indices, kernel
from robot_dynamics.core.rows import copy
from robot_dynamics.models import discrete
from robot_dynamics.models.model import Model

SAME_TIME = 1e-7  # [s]
_MAX_AVERAGING_PERIODS = 2.5  # After a longer step, a sample's predecessor is taken to be lost.


@dataclass
class Samples:
    """One quantity's samples in each window. Shorter windows are filled up with NaN."""

    quantity: Quantity
    at: tuple[Any, Any]  # Indexes a Trajectory's arrays.
    ages: Array  # (windows, m) [s] since the window's start
    values: Array  # (windows, m, size)

    def residuals(self, motion: Trajectory) -> Array:
        """Return measured ⊖ predicted, shape (windows, m, axes)."""
        return self.quantity.minus(self.values, self.quantity.predict(motion, self.at))

    @property
    def known(self) -> Any:
        """Which of the residuals have a measurement."""
        return np.isfinite(self.quantity.minus(self.values, self.values))


class Windows:
    """Windows of `length` [s], cut off where a span ends. `times` has their ends and samples."""

    def __init__(self, dataset: Dataset, starts: Array, length: float) -> None:
        self.dataset, self.starts, self.length = dataset, starts, length
        span = np.searchsorted(dataset.spans[:, 0], starts + 10 * SAME_TIME) - 1
        ends, spans = np.clip(dataset.spans[span.clip(0), 1], starts, starts + length), []
        for q in dataset.quantities:
            first, last = np.searchsorted(q.time, np.array((starts, ends)) - SAME_TIME)
            rows = first[:, None] + np.arange(max(1, (last - first).max()))
            inside, rows = rows < last[:, None], rows.clip(max=len(q.time) - 1)
            spans.append((rows, inside, np.where(inside, q.time[rows], ends[:, None])))
        stamps = np.column_stack((starts, ends, *(times for _, _, times in spans)))
        order = np.argsort(stamps, axis=1, kind="stable")
        rising, window = np.take_along_axis(stamps, order, 1), np.arange(len(starts))[:, None]
        nodes = np.empty_like(order)
        nodes[window, order] = np.cumsum(np.diff(rising, prepend=rising[:, :1]) > SAME_TIME, axis=1)
        self.times: Array = np.tile(ends[:, None], nodes.max() + 1)
        self.times[window, nodes] = stamps

        self.samples: list[Samples] = []
        column = 2
        for q, (rows, inside, times) in zip(dataset.quantities, spans, strict=True):
            if q.averaged:
                inside &= np.diff(times, prepend=-np.inf) < _MAX_AVERAGING_PERIODS * q.period
            values = np.where(inside[..., None], q.values[rows], np.nan)
            at = window, nodes[:, column : column + rows.shape[1]]
            self.samples.append(Samples(q, at, times - starts[:, None], values))
            column += rows.shape[1]

    def rollout(self, model: Model, states: Array, max_step: float | None = None) -> Trajectory:
        """Run a model from a state at each window's start, under the recorded commands."""
        dataset, delay = self.dataset, model.parameters.command_delay
        xs = np.empty((*self.times.shape, model.nx))
        xs[:, 0] = states
        us = np.empty((*self.times.shape, model.nu))
        held = np.searchsorted(dataset.command_times, self.starts - delay - SAME_TIME) - 1
        limits = np.outer((-np.inf, np.inf), np.ones(model.nu))  # A free body saturates by itself.
        _rollout(
            model.functions, model.space.layout, model.p,
            limits if model.free_body else model.input_limits, delay,
            0.5 * (max_step or model.max_step), dataset.command_times, dataset.commands,
            held.clip(0), self.times, xs, us, np.empty((discrete.WORK_ROWS, model.nx)),
        )  # fmt: skip
        return Trajectory(model, self.times, xs, us)


def measured_states(model: Model, quantities: list[Quantity], times: Array) -> Array:
    """Return the state at each time as far as it was measured, and else at rest or hovering."""
    xs = np.tile(model.typical_state(), (len(times), 1))
    blocks = model.space.split(xs)
    found = [(q, *smoothed(q, times)) for q in quantities if not (q.bias_std or q.averaged)]
    body = {q.block.name: values for q, values, _ in found if q.link == ""}

    def put(name: str, values: Array) -> None:
        if name in blocks:
            values = values[:, : blocks[name].shape[1]]
            np.copyto(blocks[name], values, where=np.isfinite(values))

    for q, _, rates in found:  # Direct measurements then replace these rates.
        if q.block.name == "joint_position":
            put("joint_velocity", rates)
        elif q.block.name == "position" and model.free_body:
            put("velocity", rates)
        elif q.block.name == "position" and rates.shape[1] > 1 and "heading" in blocks:
            put("heading", np.arctan2(rates[:, 1:2], rates[:, :1]))
        elif q.block.name == "orientation":
            put("angular_velocity", rates)
    for name in {"position", "orientation", "angular_velocity"} & set(body):
        put(name, body[name])
    if "orientation" in body:
        put("heading", headings(body["orientation"])[:, None])
    if "velocity" in body and model.free_body:
        v_W = rotate(quat(blocks["orientation"].T, 0), vec(body["velocity"].T, 0))
        put("velocity", np.column_stack(v_W))
    for q, values, _ in found:
        if q.is_state:
            put(q.block.name, values)
    return xs


@kernel
def _rollout(
    functions: Indices,
    layout: Indices,
    p: Array,
    limits: Array,
    delay: float,
    max_step: float,
    command_times: Array,
    commands: Array,
    first: Indices,
    times: Array,
    xs: Array,
    us: Array,
    work: Array,
) -> None:
    """Fill xs and us from xs[:, 0]. As in a plant, a sample precedes a command at its stamp."""
    for w in range(len(times)):
        held, now = first[w], times[w, 0]
        for k in range(times.shape[1]):
            x, u, due = xs[w, k], us[w, k], True
            copy(xs[w, max(k - 1, 0)], x)
            while due:
                for i in range(len(u)):
                    u[i] = clamp(commands[held, i], limits[0, i], limits[1, i])
                change = command_times[held + 1] + delay if held + 1 < len(commands) else np.inf
                due = change < times[w, k] - SAME_TIME
                until = change if due else times[w, k]
                if until > now + SAME_TIME:
                    dt, now = until - now, until
                    discrete.advance(functions, layout, x, u, p, dt, max_step, discrete.RK4, work)
                held += due
