"""Write docs/reference/python_api.md from the docstrings: `python docs/make_api.py`."""

import ast
import functools
import inspect
import itertools
import re
import textwrap
from pathlib import Path

import robot_dynamics as rd

PAGE = Path(__file__).parent / "reference" / "python_api.md"
INTRODUCTION = """# Python API

This page lists every public name of the package, which the manual imports with
`import robot_dynamics as rd`. `docs/make_api.py` writes it from the docstrings.
"""
# The public members of each class, which test/promises.py also reads. An attribute is described by
# a string below its annotation.
MEMBERS = {
    "Simulation": "advance time duration finished failure truth estimate reference measurements"
    " inputs send command model robots save restore reset log",
    "Batch": "model dt x objects contacts time diverged crashed parameters step measure set reset",
    "Controller": "command wanted reset Settings settings model p",
    "Reference": "at reset Settings settings model x0 end_time",
    "Estimator": "estimate reset Settings settings model sensors dt",
    "Sensor": "outputs measure frame position_axes reads_world Settings settings",
    "Actuator": "wrench inputs states Settings",
    "Log": "load name time truth estimate reference command measurements units axes robots passed"
    " outcome failure metrics expectations warnings counts plot plot_names to_dataframe",
    "Model": "nx nu space parameters input_limits state safe_input f g step rollout linearize"
    " noise_covariance gradient",
    "Robot": "from_urdf from_mjcf joint_names link_names nq nv mass neutral position_limits"
    " velocity_limits effort_limits forward_kinematics jacobian inverse_dynamics"
    " forward_dynamics mass_matrix coriolis_matrix gravity_torque inverse_dynamics_derivatives"
    " forward_dynamics_derivatives integrate assemble loop_equations"
    " kinetic_energy potential_energy energy center_of_mass momentum",
}
# Names that are not listed here come last, under "Other".
SECTIONS = {
    "Running a scenario": "simulate Simulation Log",
    "Models and dynamics": "model Model FreeBody Robot lqr",
    "Your own parts": "Controller Reference Estimator Sensor Actuator JointActuator",
    "Batches and Gymnasium": "Batch make_env make_vector_env register_envs",
    "Errors": "RobotDynamicsError InputError",
}


def signature(function):
    """Return a function's arguments with their defaults, without `self` and the annotations."""
    found = inspect.signature(function)
    kept = (p.replace(annotation=p.empty) for n, p in found.parameters.items() if n != "self")
    return str(inspect.Signature(list(kept)))


@functools.cache
def attribute_docs(cls):
    """Return the strings that follow the annotations in a class's own body, by attribute."""
    body = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0].body
    return {
        above.target.id: inspect.cleandoc(below.value.value)
        for above, below in itertools.pairwise(body)
        if isinstance(above, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def markdown(name, doc):
    """Return a docstring, with each indented example as a block of Python."""
    if not doc:
        raise ValueError(f"{name} is public, so it needs a docstring")

    def fenced(found):
        return f"\n\n```python manual\n{textwrap.dedent(found[0]).strip()}\n```"

    return re.sub(r"\n(\n+    .*)+", fenced, doc) + "\n"


def member(owner, name):
    cls, whole = getattr(rd, owner), f"{owner}.{name}"
    ours = (base for base in cls.__mro__ if base.__module__.startswith("robot_dynamics."))
    doc = next((docs[name] for docs in map(attribute_docs, ours) if name in docs), None)
    found = getattr(cls, name, None)
    call = signature(found) if inspect.isfunction(found) or inspect.ismethod(found) else ""
    yield f"#### `{whole}{call}`\n"
    yield markdown(whole, doc or (found is not None and inspect.getdoc(found)))


def is_called(name):
    """Tell whether users call this name themselves, so that its arguments are public."""
    return inspect.isfunction(getattr(rd, name)) or name in ("Simulation", "Batch")


def entry(name):
    found = getattr(rd, name)
    yield f"### `rd.{name}`\n"
    if is_called(name):
        yield f"```python manual\nrd.{name}{signature(found)}\n```\n"
    yield markdown(name, inspect.getdoc(found))
    for each in MEMBERS.get(name, "").split():
        yield from member(name, each)


def page():
    lines, left = [INTRODUCTION], list(rd.__all__)
    for title, names in (*SECTIONS.items(), ("Other", " ".join(left))):
        if chosen := [name for name in names.split() if name in left]:
            lines += [f"## {title}\n", *(line for name in chosen for line in entry(name))]
            left = [name for name in left if name not in chosen]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
