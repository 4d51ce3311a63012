"""The actuators of a compiled MJCF model, as motors on its joints.

An actuator's force is gain u + bias - kp length - kv length', where its length is a sum of joint
positions. That is the law of a joint's motor, with u as its effort or as one of its targets.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.multibody.reading.description import Coupling, Joint, Motor
from robot_dynamics.multibody.reading.mjcf.compiled import Compiled
from robot_dynamics.multibody.reading.mjcf.document import unsupported

Range = tuple[float, float]
_ANY = -math.inf, math.inf
_TRANSMISSIONS = {"slidercrank": "a slider-crank", "site": "a site", "body": "a body, by adhesion"}


class _Actuator(NamedTuple):
    index: int  # type: ignore[assignment]
    levers: dict[int, float]  # How its length grows with each joint.
    kp: float
    kv: float
    forces: Range
    targets: Range  # Of its length; or without `kp`, of its speed.
    lag: float


def add_motors(compiled: Compiled, joints: Sequence[Joint], couplings: Sequence[Coupling]) -> None:
    """Give each joint that an actuator drives a motor, and an effort limit."""
    model, by_joint = compiled.model, dict[int, list[_Actuator]]()
    for index in range(len(model.actuator_trntype)):
        group = int(model.actuator_group[index])
        off = compiled.disabled("actuation") or (
            group >= 0 and model.opt.disableactuator >> group & 1
        )
        levers = _levers(compiled, index, joints)
        _add_rotor(compiled, index, levers, joints)
        if not off and (levers := _without_followers(levers, joints, couplings)):
            actuator = _actuator(compiled, index, levers)
            for joint in levers:
                by_joint.setdefault(joint, []).append(actuator)
    for index, actuators in by_joint.items():
        limits = model.jnt_actfrcrange[index] if model.jnt_actfrclimited[index] else _ANY
        motor = _motor(compiled, index, actuators, by_joint)
        efforts = _clipped(motor.efforts, limits)
        if not efforts[0] <= 0.0 <= efforts[1]:
            what = f"has efforts from {efforts[0]:g} to {efforts[1]:g}, and so is never off"
            raise unsupported(*compiled.about("actuator", actuators[0].index), what, "Include 0.")
        if any(efforts):
            joints[index].effort = max(-efforts[0], efforts[1])
            joints[index].motor = motor._replace(efforts=efforts)


def _levers(compiled: Compiled, index: int, joints: Sequence[Joint]) -> dict[int, float]:
    model = compiled.model
    kind = compiled.kind("mjtTrn", model.actuator_trntype[index])
    target, gear = int(model.actuator_trnid[index, 0]), float(model.actuator_gear[index, 0])
    if kind == "tendon":
        levers = {joint: gear * lever for joint, lever in compiled.levers(target).items()}
    elif kind.startswith("joint"):
        levers = {target: gear}
    else:
        what = f"acts on {_TRANSMISSIONS.get(kind, 'an orientation')}"
        fix = "Remove it, and give a rotor or the like under 'actuators'."
        raise unsupported(*compiled.about("actuator", index), what, fix)
    for joint in levers:
        if joints[joint].kind in ("ball", "floating"):
            what = f"acts on the {joints[joint].kind} joint '{joints[joint].name}'"
            raise unsupported(*compiled.about("actuator", index), what, "Use hinges and slides.")
    return levers


def _add_rotor(
    compiled: Compiled, index: int, levers: dict[int, float], joints: Sequence[Joint]
) -> None:
    """Add an actuator's own armature and damping, which newer versions have, to its joint."""
    for key in ("armature", "damping"):
        values = getattr(compiled.model, f"actuator_{key}", None)
        if values is None or not values[index]:
            continue
        if len(levers) > 1:
            raise unsupported(*compiled.about("actuator", index), f"has {key} on a tendon")
        for joint, lever in levers.items():
            setattr(joints[joint], key, getattr(joints[joint], key) + lever**2 * values[index])


def _without_followers(
    levers: dict[int, float], joints: Sequence[Joint], couplings: Sequence[Coupling]
) -> dict[int, float]:
    """Return a tendon's levers, with one joint for each set that is geared together."""
    names = {joints[joint].name: joint for joint in levers}
    ratios: dict[int, list[tuple[int, float]]] = {joint: [] for joint in levers}
    for coupling in couplings:
        law = coupling.coefficients
        if coupling.joint in names and coupling.other in names and len(law) == 2 and not law[0]:
            own, other = names[coupling.joint], names[coupling.other]
            ratios[other].append((own, law[1]))
            ratios[own].append((other, 1.0 / law[1]))
    found, seen = {}, set()
    for leader in (joint for joint in levers if joint not in seen):
        found[leader], waiting = 0.0, [(leader, 1.0)]
        while waiting:
            joint, ratio = waiting.pop()
            if joint not in seen:
                seen.add(joint)
                found[leader] += ratio * levers[joint]
                waiting += [(other, ratio * k) for other, k in ratios[joint]]
    return {joint: lever for joint, lever in found.items() if lever}


def _actuator(compiled: Compiled, index: int, levers: dict[int, float]) -> _Actuator:
    model, about = compiled.model, compiled.about("actuator", index)
    dynamics = compiled.kind("mjtDyn", model.actuator_dyntype[index])
    bias_type = compiled.kind("mjtBias", model.actuator_biastype[index])
    for key, kind, known in (
        ("dyntype", dynamics, ("none", "filter", "filterexact", "integrator")),
        ("gaintype", compiled.kind("mjtGain", model.actuator_gaintype[index]), ("fixed", "affine")),
        ("biastype", bias_type, ("none", "affine")),
    ):
        if kind not in known:
            raise unsupported(*about, f"has the {key} '{kind}'", "Use a motor or a servo.")
    gain, *varying = model.actuator_gainprm[index, :3].tolist()
    if any(varying) and compiled.kind("mjtGain", model.actuator_gaintype[index]) == "affine":
        raise unsupported(*about, "has a gain that varies, as a damper has")
    bias, kp, kv = (
        model.actuator_biasprm[index, :3] * (1, -1, -1) * (bias_type != "none")
    ).tolist()
    if kp < 0 or kv < 0:
        raise InputError(f"{about[0]}: {about[1]} has positive feedback. Check its gains' signs.")
    if not gain and (bias or kp or kv):
        raise unsupported(*about, "has a bias but no gain", "Give its joint a spring or damping.")
    if dynamics == "integrator" and not kp:
        raise unsupported(*about, "integrates its force")
    if dynamics.startswith("filter") and (kp or kv):
        raise unsupported(*about, "filters a servo's target", "Remove its timeconst or dyntype.")

    inputs, forces = _ANY, _ANY
    if dynamics == "integrator":
        inputs = model.actuator_actrange[index] if model.actuator_actlimited[index] else _ANY
    elif not compiled.disabled("clampctrl"):
        control = model.actuator_ctrladr[index] if hasattr(model, "actuator_ctrladr") else index
        inputs = model.actuator_ctrlrange[control] if model.actuator_ctrllimited[control] else _ANY
    if model.actuator_forcelimited[index]:
        forces = model.actuator_forcerange[index]
    tendon = model.actuator_trnid[index, 0]
    on_tendon = compiled.kind("mjtTrn", model.actuator_trntype[index]) == "tendon"
    if on_tendon and model.tendon_actfrclimited[tendon]:
        forces = _clipped(forces, model.tendon_actfrcrange[tendon])
    low, high = _scaled(inputs, gain)
    demands = low + bias, high + bias
    lag = float(model.actuator_dynprm[index, 0]) if dynamics.startswith("filter") else 0.0
    if kp or kv:
        return _Actuator(index, levers, kp, kv, forces, _scaled(demands, 1.0 / (kp or kv)), lag)
    return _Actuator(index, levers, 0.0, 0.0, _clipped(demands, forces), _ANY, lag)


def _motor(
    compiled: Compiled, joint: int, actuators: list[_Actuator], by_joint: dict[int, list[_Actuator]]
) -> Motor:
    """Return the one motor that stands for a joint's actuators."""
    group = sorted({other for actuator in actuators for other in actuator.levers})
    shared = list({each.index: each for other in group for each in by_joint[other]}.values())
    levers = np.array([[each.levers.get(other, 0.0) for other in group] for each in shared])
    closed, rank = (
        all(set(each.levers) <= set(group) for each in shared),
        np.linalg.matrix_rank(levers),
    )
    servos = [each for each in actuators if each.kp or each.kv]
    # Motors that can give any efforts between them, as in a differential, need no tendon.
    independent = len(group) == 1 or (rank == len(group) and not any(a.kp or a.kv for a in shared))
    if not (closed and (independent or rank == 1)):
        what = f"shares joint '{compiled.name('joint', joint)}' with another actuator's tendon"
        raise unsupported(*compiled.about("actuator", actuators[-1].index), what)

    def reach(actuator: _Actuator) -> float:
        """Return how its length grows if all its joints move as this one does."""
        return math.copysign(sum(map(abs, actuator.levers.values())), actuator.levers[joint])

    ranges = [_scaled(each.forces, each.levers[joint]) for each in actuators]
    motor = Motor(
        efforts=(sum(low for low, _ in ranges), sum(high for _, high in ranges)),
        lag=max(each.lag for each in actuators),
    )
    if servos:
        first = max(servos, key=lambda each: each.kp)
        motor = motor._replace(
            kp=sum(each.kp * each.levers[joint] * reach(each) for each in servos),
            kd=sum(each.kv * each.levers[joint] * reach(each) for each in servos),
            targets=_scaled(first.targets, 1.0 / reach(first)),
        )
    if not independent:
        first = min(shared, key=lambda each: each.index)
        motor = motor._replace(
            tendon=first.index + 1, share=first.levers[joint] / abs(reach(first))
        )
    return motor


def _scaled(values: Sequence[float], factor: float) -> Range:
    low, high = sorted(factor * float(value) if factor else 0.0 for value in values)
    return low, high


def _clipped(values: Sequence[float], limits: Sequence[float]) -> Range:
    low, high = np.clip(values, limits[0], limits[1]).tolist()
    return low, high
