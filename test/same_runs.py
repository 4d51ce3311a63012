"""Compare two logs to the last digit."""

import dataclasses

import numpy as np


def assert_same(first, second, where="log"):
    """Compare logs, dicts and arrays. NaN equals NaN."""
    if dataclasses.is_dataclass(first):
        first, second = (
            {field.name: getattr(each, field.name) for field in dataclasses.fields(each)}
            for each in (first, second)
        )
    if isinstance(first, dict):
        assert first.keys() == second.keys(), where
        for key, value in first.items():
            assert_same(value, second[key], f"{where}.{key}")
    elif isinstance(first, np.ndarray | float):
        np.testing.assert_array_equal(first, second, where)
    else:
        assert first == second, where


def readings(sim):
    """Return all that a simulation shows of the present."""
    names = "time", "truth", "estimate", "reference", "measurements", "failure", "finished"
    return {name: getattr(sim, name) for name in names}
