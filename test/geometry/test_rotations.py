import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from robot_dynamics.core.geometry import rotations
from robot_dynamics.core.geometry.space import StateSpace, minus, plus
from robot_dynamics.models.free_body import BODY_BLOCKS

vectors = st.tuples(*[st.floats(-1.8, 1.8)] * 3)


@given(vectors, vectors, vectors)
def test_agrees_with_scipy(a, b, v):
    q, r = rotations.multiply(rotations.exp(a), rotations.exp(b)), Rotation.from_rotvec([a, b])
    assert_allclose(rotations.rotate(q, v), (r[0] * r[1]).apply(v), atol=1e-12)
    assert_allclose(rotations.log(q), (r[0] * r[1]).as_rotvec(), atol=1e-12)


@pytest.mark.parametrize("angle", [0, 1e-12, 0.99e-4, 1.01e-4, 1.0, np.pi - 1e-9])
@pytest.mark.parametrize("sign", [1, -1])
def test_log_undoes_exp_on_both_sides_of_the_series(angle, sign):
    v = angle * np.array([2, -3, 6]) / 7
    assert_allclose(rotations.log(sign * np.array(rotations.exp(v))), v, rtol=1e-13, atol=0)


@given(st.integers(0, 1000))
def test_minus_undoes_plus(seed):
    space, random = StateSpace(BODY_BLOCKS), np.random.default_rng(seed)
    x, y, back = space.origin(), np.empty(13), np.empty(12)
    plus(space.layout, x, random.normal(size=12) * 3, x)
    d = random.uniform(-1.5, 1.5, 12)
    plus(space.layout, x, d, y)
    minus(space.layout, y, x, back)
    assert_allclose(back, d, atol=1e-12)
